"""Each case edits one column of `base`, and names the readers that must rebuild. Rows are checked too."""

from datetime import timedelta

import pytest

from airflow_provider_sqb import SqbError
from support.site import CHAIN

BASE = "select day, shopper, pages, seen_at from raw.visits"
EDITED = "select day, shopper, 9 - pages as pages, seen_at from raw.visits"
VIEW = "MODEL (materialized view); "

REACHED = {
    "value": "select sum(pages) as x from base",
    "filtered": "select shopper from base where pages > 4",
    "joined": "select s.city from raw.shoppers s join base b on b.pages = s.level",
    "grouped": "select count(*) as x from base group by pages",
    "had": "select shopper from base group by 1 having max(pages) > 6",
    "distinct_rows": "select count(*) as x from (select distinct pages / 4, shopper from base) t",
    "unioned": "select count(*) as x from (select pages from base union select level from raw.shoppers) t",
    "excepted": "select level from raw.shoppers except all select pages from base",
    "top": "select seen_at from base order by pages desc limit 1",
    "top_by_position": "select seen_at from (select seen_at, pages from base order by 2 limit 1) t",
    "correlated": "select (select max(pages) from base b where b.shopper = s.shopper) as x from raw.shoppers s",
    "within": "select city from raw.shoppers where level in (select pages from base)",
    "sideways": "select city from raw.shoppers s, lateral (select 1 from base where pages = s.level) l",
    "windowed": "select rank() over w as x, seen_at from base window w as (order by pages)",
    "with_using": "select city from base join (select level as pages, city from raw.shoppers) s using (pages)",
    "natural_join": "select city from base natural join (select level as pages, city from raw.shoppers) s",
    "starred": "with a as (select * from base) select b.* from a as b",
    "aliased": "select c from base as t(a, b, c)",
    "row_value": "select cast(b as text) as x from base b",
    "multiplied": "select shopper from (select shopper, unnest(array[1, pages]) from base) t",
    "recursive": "with recursive r(n) as (select max(pages) from base where shopper = 1 union all"
    " select n - 1 from r where n > 0) select count(*) as x from r",
    "self_joined": "select a.day from base a join base b on a.shopper = b.pages",
    "unnamed": "select max(pages) from base",
}
SPARED = {
    "counted": "select count(*) as x from base",
    "other_columns": "select day, max(seen_at) as x from base group by 1",
    "unused_in_cte": "with a as (select *, pages + 1 as more from base) select day from a",
    "unused_aggregate": "select day from (select day, sum(pages) as x from base group by day) t",
    "existing": "select city from raw.shoppers s where exists (select * from base b where b.shopper = s.shopper)",
    "union_all": "select day from (select day, pages from base union all select day, 1 from base) t",
    "merely_sorted": "select day from base order by pages",
    "shadowed": "select pages from (select shopper as pages from base) t where pages > 1",
    "other_using": "select city from base join raw.shoppers using (shopper)",
    "same_name": "select v.pages from raw.visits v join base b on b.seen_at = v.seen_at",
    "other_window": "select count(*) over (partition by day) as x from base",
    "known_function": "select age(seen_at, day) as x from (select *, age(day, day + pages) as a from base) t",
    "through_view": "select day from lens",
}


def test_an_edit_rebuilds_exactly_the_readers_of_its_column(site):
    site.build(base=BASE, lens=VIEW + "select * from base", **REACHED, **SPARED)
    site.write(base=EDITED)
    steps = site.steps()
    assert set(steps) == {"base", *REACHED}
    assert (steps["base"].category, steps["base"].changed_columns) == ("breaking", ("pages",))
    assert {steps[name].via for name in REACHED} == {("pages",)}
    site.settle()


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ("select shopper, city from raw.shoppers", "select shopper, city, 1 as x from raw.shoppers", ("x",)),
        ("select s.shopper from raw.shoppers s", "select t.shopper from raw.shoppers t", ()),
        ("select 1 as shopper from raw.shoppers", "select 1 as shopper, count(*) as x from raw.shoppers", None),
        ("select distinct city from raw.shoppers", "select distinct city, level from raw.shoppers", None),
        ("select shopper from raw.shoppers", "select shopper, unnest(array[1, 2]) as x from raw.shoppers", None),
        (
            "select level from raw.shoppers",
            "select level, regexp_split_to_table(city, 'l') as x from raw.shoppers",
            None,
        ),
        (
            "select a.level, a.city from raw.shoppers a join raw.shoppers b on a.level < b.level",
            "select b.level, a.city from raw.shoppers a join raw.shoppers b on a.level < b.level",
            ("level",),
        ),
    ],
)
def test_an_edit_is_told_apart_from_one_that_changes_rows(site, before, after, changed):
    site.build(base=before, counted="select count(*) as x from base")
    site.write(base=after)
    steps = site.steps()
    assert ("counted" in steps) == (changed is None)
    assert changed is None or steps["base"].changed_columns == changed
    site.settle()


def test_an_added_column_reaches_stars_and_names_that_it_captures(site):
    site.build(
        base=BASE,
        lens=VIEW + "select * from base",
        starred="select * from lens",
        counted="select count(*) as x from starred",
        natural_join="select city from base natural join raw.shoppers",
        outer_name="select city from raw.shoppers where exists (select 1 from base where level = 1)",
    )
    site.write(base="select day, shopper, pages, seen_at, 1 as level from raw.visits")
    steps = site.steps()
    assert set(steps) == {"base", "lens", "starred", "natural_join", "outer_name"}
    assert (steps["base"].category, steps["starred"].via) == ("non_breaking", ("level",))
    site.settle()


def test_a_source_that_gains_a_column_reaches_only_its_stars(pg):
    pg.build(starred="select * from raw.shoppers", named="select city from raw.shoppers")
    pg.sql("alter table raw.shoppers add column vip boolean default true")
    assert pg.planned() == {"starred"}
    pg.settle()


@pytest.mark.any_engine
def test_a_removed_column_fails_the_plan_at_its_reader(site):
    site.build(base=BASE, lens=VIEW + "select * from base", reader="select day,\n  pages from lens")
    site.write(base="select day from raw.visits")
    with pytest.raises(SqbError, match=r"reader.sql:2: `reader` reads `lens.pages`"):
        site.run()
    assert site.value("select sum(pages) from analytics.base") == 30
    site.write(reader="select day from lens")
    site.settle()


def test_a_removed_column_is_no_error_where_the_warehouse_does_not_need_it(duck):
    duck.build(
        base=BASE,
        unused="with w as (select pages from base), v as (select * from w) select day from base",
        renaming="select * rename (pages as p) from base",
    )
    duck.write(base="select day from raw.visits")
    duck.settle()


def test_a_name_that_analysis_cannot_resolve_is_no_error(site):
    hidden = "ctid" if site.is_postgres else "rowid"
    site.build(base=BASE, reader=f"select count({hidden}) as x from base")
    site.write(base="select day from raw.visits")
    assert site.run() == {"base", "reader"}


def test_what_is_not_understood_counts_as_changed_and_is_named(duck):
    duck.build(base=BASE, odd="select columns('^p') from base", reader="select count(*) as x from odd")
    duck.write(base="select day, shopper, pages, seen_at, 1 as plus from raw.visits")
    steps = duck.steps()
    assert set(steps) == {"base", "odd", "reader"}
    assert "COLUMNS()" in steps["odd"].notes[0]
    duck.settle()


@pytest.mark.parametrize(
    "draw", ["random()", "gen_random_uuid()", "now()", "row_number() over (order by day)", "array_agg(day) over ()"]
)
def test_a_column_that_differs_on_every_run_changes_with_every_build(site, draw):
    site.build(
        base=f"select day, pages, {draw} as x from raw.visits",
        lens=VIEW + f"select day, pages, {draw} as x from base",
        copied="select * from lens",
        draws="select x from base",
        draws_again="select x from copied",
        days="select day from base",
    )
    site.write(base=f"select day, pages + 1 as pages, {draw} as x from raw.visits")
    assert site.run() == {"base", "copied", "draws", "draws_again"}
    assert site.rows("select x from analytics.draws") == site.rows("select x from analytics.base")


@pytest.mark.parametrize(("order", "planned"), [("day", {"base"}), ("count(*)", {"base", "numbers"})])
def test_a_number_is_drawn_again_unless_it_is_over_unique_keys(sketch, order, planned):
    query = "select day, {} as pages, row_number() over (order by {}) as x from raw.visits group by 1"
    sketch.assume_built(base=query.format("sum(pages)", order), numbers="select x from base")
    sketch.write(base=query.format("max(pages)", order))
    assert sketch.planned() == planned


@pytest.mark.parametrize(
    ("header", "column", "later", "planned"),
    [
        ("", "current_date", timedelta(0), set()),
        ("", "current_date", timedelta(days=1), {"base", "reads_it"}),
        ("MODEL (rebuild never);", "current_date", timedelta(days=1), set()),
        ("MODEL (rebuild hourly);", "now()", timedelta(hours=1), {"base", "reads_it"}),
        ("MODEL (rebuild always);", "1", timedelta(0), {"base", "reads_it", "ignores_it"}),
        (VIEW, "now()", timedelta(days=1), {"base", "reads_it"}),
    ],
)
def test_the_rebuild_policy(duck, clock, header, column, later, planned):
    duck.build(
        base=f"{header} select city, {column} as x from raw.shoppers",
        reads_it="select x from base",
        ignores_it="select city from base",
    )
    clock.advance(later)
    steps = duck.steps()
    assert set(steps) == planned
    assert not planned or steps["base"].reason == "run_despite_unchanged"


@pytest.mark.any_engine
def test_cost_and_budget(site):
    site.build(**CHAIN, days="select day from visits")
    site.write(visits=EDITED)
    cost = site.plan(budget=3).cost
    assert (cost.planned, cost.avoided) == (3, 1)
    assert cost.seconds == pytest.approx(sum(r.seconds for n in site.planned() for r in site.workspace.history(n)))
    version = site.plan().state_version
    site.sql("delete from raw.shoppers")
    with pytest.raises(SqbError, match="over the budget of 3") as caught:
        site.run(budget=3)
    assert len(caught.value.plan.models) == 4
    assert site.plan().state_version == version


def test_strict_refs(duck):
    duck.config('[sources."raw.visits"]', top="strict_refs = true")
    duck.build(base='select pages from __source("visits")')
    assert duck.value("select sum(pages) from analytics.base") == 30
    duck.write(other="select 1 as x\nfrom raw.shoppers")
    with pytest.raises(SqbError, match=r"other.sql:2: `raw.shoppers` is neither a model nor a declared source"):
        duck.plan()
