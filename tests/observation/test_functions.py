"""A warehouse function moves when anything that decides its result does."""

import pytest

from airflow_provider_sqb.warehouses.registry import open_url

MODEL = "select shopper, scaled(level) as level from raw.shoppers"
MACRO = "create or replace macro"
IMMUTABLE = "returns int language sql immutable"
RATE = f"create or replace function rate() {IMMUTABLE} as 'select {{n}}'"
TIMES = f"create or replace function times(a int, b int) {IMMUTABLE} as 'select a * b * {{n}}'"
SCALED = f"create function scaled(x int) {IMMUTABLE}"

# What is made again with another number, and what is made once after it.
MACROS = {
    "default": (f"{MACRO} scaled(x, rate := {{n}}) as x * rate", ""),
    "callee's default": (f"{MACRO} times(x, rate := {{n}}) as x * rate", f"{MACRO} scaled(x) as times(x)"),
    "quoted callee": (f'{MACRO} "the rate"() as {{n}}', f'{MACRO} scaled(x) as x * "the rate"()'),
    "overload": (f"{MACRO} scaled(x) as x * {{n}}, (x, y) as x", ""),
}
FUNCTIONS = {
    "depth": (RATE, f'create function "A b"() {IMMUTABLE} return rate(); {SCALED} as \'select x * "A b" /**/ ()\''),
    "default": (RATE, f"create function scaled(x int, y int default rate()) {IMMUTABLE} as 'select x * y'"),
    "operator": (
        TIMES,
        f"create operator ### (leftarg = int, rightarg = int, function = times); {SCALED} as 'select x ### 2'",
    ),
    "aggregate": (
        TIMES,
        f"create aggregate product(int) (sfunc = times, stype = int, initcond = 1); {SCALED} as 'select product(x)'",
    ),
}


def check_follows(site, changing, fixed, model=MODEL):
    site.sql(f"{changing.format(n=2)}; {fixed}")
    site.build(levels=model)
    assert site.planned() == set()
    site.sql(changing.format(n=3))
    site.settle()


@pytest.mark.parametrize("case", MACROS)
def test_a_macro_is_followed(duck, case):
    check_follows(duck, *MACROS[case])


@pytest.mark.parametrize("case", FUNCTIONS)
def test_a_function_is_followed(pg, case):
    check_follows(pg, *FUNCTIONS[case])


def test_a_function_that_a_source_view_calls_is_followed(site):
    rate = RATE if site.is_postgres else f"{MACRO} rate() as {{n}}"
    check_follows(site, rate, "create view raw.rated as select rate() as rate", "select rate from raw.rated")


def test_a_function_that_the_projects_function_calls_is_followed(site):
    rate = RATE if site.is_postgres else f"{MACRO} rate() as {{n}}"
    site.sql(f"{rate.format(n=2)}")
    site.file("functions/scaled.sql", "FUNCTION (arguments (x integer), returns integer);\nx * rate()")
    site.build(levels=MODEL)
    assert site.planned() == set()
    site.sql(rate.format(n=3))
    site.run()
    assert site.rows("select level from analytics.levels") == [(3,), (6,), (9,)]


def test_a_function_with_the_name_of_a_model_is_followed(duck):
    duck.write(scaled="select shopper, level from raw.shoppers")
    duck.sql(f"{MACRO} scaled(x) as x * 2")
    duck.build(levels="select shopper, scaled(level) as level from scaled")
    duck.sql(f"{MACRO} scaled(x) as x * 3")
    duck.settle()


def test_an_immutable_function_that_reads_a_table_is_followed(pg):
    pg.sql(f"create function top() {IMMUTABLE} as 'select max(pages) from raw.visits'")
    pg.sql(f"{SCALED} as 'select x * top()'")
    pg.build(levels=MODEL)
    pg.sql("update raw.visits set pages = 100")
    pg.run()
    assert pg.rows("select level from analytics.levels") == [(100,), (200,), (300,)]


@pytest.mark.parametrize(
    ("expression", "observable"),
    [("random()", False), ("extract(day from current_date)", False), ("extract(day from date '2026-03-01')", True)],
)
def test_a_volatile_callee_cannot_be_observed(site, expression, observable):
    if site.is_postgres:
        site.sql(f"create function rate() {IMMUTABLE} as $$select {expression}$$; {SCALED} as 'select x * rate()'")
    else:
        site.sql(f"{MACRO} rate() as {expression}; {MACRO} scaled(x) as x * rate()")
    warehouse = open_url(site.url, site.root)
    function = warehouse.atomically(lambda tx: warehouse.functions(tx, ["scaled"]))["scaled"]
    assert (function.body is not None) == observable
    assert function.behaviour == ("scalar" if observable else "volatile")


def test_a_plain_macro_is_described_by_its_text_alone(duck):
    duck.sql(f"{MACRO} scaled(x, y) as x * y; {MACRO} rows_of(n := 2) as table select n")
    warehouse = open_url(duck.url, duck.root)
    functions = warehouse.atomically(lambda tx: warehouse.functions(tx, ["scaled", "rows_of"]))
    assert {name: each.body for name, each in functions.items()} == {"scaled": "[x, y](x * y)", "rows_of": None}
