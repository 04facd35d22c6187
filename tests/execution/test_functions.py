import pytest

from airflow_provider_sqb import SqbError

BUMP = "FUNCTION (arguments (x {0}), returns {0});\n{1}"
VIEW = "MODEL (materialized view); "


def reasons(site):
    return {name: step.reason for name, step in site.steps().items()}


def test_a_change_is_its_direct_callers_and_reaches_only_its_columns(site):
    site.file("functions/bump.sql", BUMP.format("integer", "x + 1; -- one more"))
    site.file("functions/twice.sql", BUMP.format("integer", '__udf("bump")(bump(x))'))
    site.build(
        caller="select city, analytics.bump(level) as x from raw.shoppers",
        indirect='select __udf("twice")(level) as x from raw.shoppers',
        lens=VIEW + 'select city, __udf("bump")(level) as x from raw.shoppers',
        through="select sum(x) as x from lens",
        cities="select city from caller union all select city from lens",
    )
    site.file("functions/bump.sql", BUMP.format("integer", "X  +  1"))
    assert site.planned() == set()
    site.file("functions/bump.sql", BUMP.format("integer", "x + 2"))
    assert reasons(site) == {
        "bump": "query_changed",
        "twice": "function_changed",
        "caller": "function_changed",
        "lens": "function_changed",
        "indirect": "upstream_changed",
        "through": "upstream_changed",
    }
    assert site.steps()["caller"].changed_functions == ("bump",)
    site.run()
    assert site.rows("select t.x, sum(i.x) from analytics.through t, analytics.indirect i group by 1") == [(12, 18)]
    assert site.planned() == set()


def test_a_table_function_passes_on_what_it_reads(site):
    header = "FUNCTION (arguments (least_level integer), returns table (town text, n bigint));"
    site.file(
        "functions/towns.sql", f"{header}\nselect city, count(*) from people where level >= least_level group by 1"
    )
    site.build(people="select * from raw.shoppers", best='select t.town, n from __udf("towns")(2) as t')
    assert site.rows("select * from analytics.best") == [("lima", 1), ("oslo", 1)]
    site.sql("update raw.shoppers set level = 2")
    assert site.run() == {"people", "best"}
    assert site.rows("select * from analytics.best") == [("lima", 1), ("oslo", 2)]
    assert site.build(people="select shopper + 1 as shopper, city, level from raw.shoppers") == {"people"}


def test_a_signature_changes_under_a_view(site):
    site.file("functions/bump.sql", BUMP.format("integer", "x + 1"))
    site.build(lens=VIEW + "select bump(level) as x from raw.shoppers", top="select max(x) as x from lens")
    for text, value in [
        (BUMP.format("bigint", "x + 5000000000"), 5000000003),
        ("FUNCTION (arguments (y bigint), returns text); 'it''s $$ 100% ' || y", "it's $$ 100% 3"),
    ]:
        site.file("functions/bump.sql", text)
        site.run()
        assert site.value("select x from analytics.top") == value
        assert site.planned() == set()


def test_a_function_dropped_by_hand_is_deployed_again(site):
    site.file("functions/bump.sql", BUMP.format("integer", "x + 1"))
    site.build(caller="select bump(1) as x")
    site.sql("drop function analytics.bump")
    assert site.run() == {"bump"}
    assert site.value("select analytics.bump(2)") == 3


def test_mistakes_in_functions(sketch):
    sketch.file("functions/bare.sql", "x + 1")
    sketch.file("functions/bump.sql", "FUNCTION (\n  argument (x integer), returns integer); x")
    sketch.write(caller='select __udf("bumb")(1)')
    with pytest.raises(SqbError) as caught:
        sketch.plan()
    assert [(m.path, m.line, m.message.split(". ")[-1][:26]) for m in caught.value.diagnostics] == [
        ("functions/bare.sql", 1, "Start with `FUNCTION (argu"),
        ("functions/bump.sql", 2, "Did you mean `arguments`?"),
        ("models/caller.sql", 1, "Did you mean `bump`?"),
    ]
