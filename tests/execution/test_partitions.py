"""Partitioned models. A marked row shows what a step left alone."""

import json
from datetime import date

import pytest

from airflow_provider_sqb import Plan, Request, SqbError
from airflow_provider_sqb.plan.request import Restatement
from support.site import partitioned

BASE = partitioned("select day, shopper, pages, seen_at from raw.visits")
VIEW = "MODEL (materialized view); "
DAY = "2026-03-02"
SAME, FULL = [DAY], "full_model"

EDGES = {
    "same": (partitioned("select day, sum(pages) as x from base group by day"), SAME),
    "through_view": (partitioned("select d as day, pages from lens"), SAME),
    "through_table": (partitioned("select day, x from summed"), SAME),
    "weekly": (
        partitioned("select cast(date_trunc('week', day) as date) as day, pages from base", "week"),
        ["2026-W10"],
    ),
    "monthly": (
        partitioned("select date_trunc('month', day) as day, sum(pages) as x from base group by 1", "month"),
        ["2026-03"],
    ),
    "and_back": (
        partitioned("select b.day, w.x from base b join weeks w on date_trunc('week', b.day) = w.week"),
        [f"2026-03-0{day}" for day in range(2, 9)],
    ),
    "as_text": (partitioned("select cast(day as text) as day, pages from base"), SAME),
    "matched": (partitioned("select a.day, b.pages from base a left join base b on a.day = b.day"), SAME),
    "by_comma": (partitioned("select a.day, s.x from base a, summed s where s.day = a.day"), SAME),
    "full_using": (partitioned("select day, pages, x from base full join summed using (day)"), SAME),
    "unioned": (partitioned("select day, pages from base union all select day, x from summed"), SAME),
    "local_window": (partitioned("select day, sum(pages) over (partition by day) as x from base"), SAME),
    "declared": (
        partitioned(
            "select a.day, b.pages from base a join base b on b.day between a.day - 1 and a.day",
            extra="window (base 2)",
        ),
        [DAY, "2026-03-03"],
    ),
    "running": (partitioned("select day, sum(pages) over (order by day) as x from base"), "window function"),
    "lagged": (
        partitioned("select day, lag(sum(pages)) over (order by day) as x from base group by day"),
        "window function",
    ),
    "shifted": (partitioned("select day + 1 as day, pages from base"), "do not follow `base.day`"),
    "self_joined": (partitioned("select a.day, b.pages from base a join base b using (shopper)"), "join"),
    "outer_side": (
        partitioned("select b.day, s.city from raw.shoppers s left join base b on b.pages = s.level"),
        "join",
    ),
    "limited": (partitioned("select day, pages from base order by pages, day limit 3"), "LIMIT"),
    "relative": (partitioned("select day from base where pages > (select avg(pages) from base)"), "subquery"),
    "rolled_up": (partitioned("select day, sum(pages) as x from base group by rollup (day)"), "grand total"),
    "latest": (
        partitioned("select distinct on (shopper) day from base order by shopper, pages desc, day"),
        "DISTINCT ON",
    ),
}


def restate(site, *models, **scope):
    return site.workspace.restating(Restatement(models=models, **scope))


def run(site, request):
    workspace = site.workspace
    result = workspace.run(workspace.prepare(request))
    assert not result.errors, result.errors


def units(site, request=None):
    steps = site.workspace.plan(request).models
    return {step.name: step.unit if step.unit == FULL else step.unit["partitions"] for step in steps}


def test_keys_cross_an_edge_only_where_that_is_proven_or_declared(site):
    site.build(
        base=BASE,
        lens=VIEW + "select day as d, pages from base",
        summed="select day, sum(pages) as x from base group by day",
        weeks="select date_trunc('week', day) as week, sum(pages) as x from base group by 1",
        **{name: text for name, (text, _) in EDGES.items()},
    )
    site.sql(f"update analytics.base set pages = 90 where day = '{DAY}'")
    site.run(force=True, select=("base+",), exclude=("base",), full_refresh=True)
    request = restate(site, "base", partitions=DAY)
    steps, planned = {step.name: step for step in site.workspace.plan(request).models}, units(site, request)
    for name, (_, wanted) in EDGES.items():
        assert planned[name] == (FULL if isinstance(wanted, str) else wanted), name
        assert isinstance(wanted, list) or wanted in " ".join(steps[name].notes), name
    run(site, request)
    assert site.wrong() == {}
    assert site.planned() == set()


@pytest.mark.parametrize(
    ("column", "grain", "zone", "key", "rows"),
    [
        ("at", "hour", "UTC", "2026-03-29T05", 2),
        ("at", "day", "Europe/Berlin", "2026-03-29", 46),
        ("at", "day", "Europe/Berlin", "2026-10-25", 50),
        ("at", "hour", "Europe/Berlin", "2026-10-25T02", 4),
        ("at", "hour", "Asia/Kolkata", "2026-03-29T05", 2),
        ("cast(at as timestamp)", "day", "Europe/Berlin", "2026-03-29", 46),
        ("cast(at as date)", "week", "Europe/Berlin", "2026-W13", 96),
        ("cast(at as date)", "month", "UTC", "2026-10", 144),
        ("cast(cast(at as date) as text)", "day", "UTC", "2026-03-29", 48),
        ("left(cast(at as text), 7)", "month", "UTC", "2026-03", 144),
        ("cast(replace(cast(cast(at as date) as text), '-', '') as integer)", "day", "UTC", "2026-03-29", 48),
        ("n - 50", "20", "UTC", "-15", 40),
        ("at", "day", "UTC", "null", 1),
        ("at", "day", "UTC", "2026-03-28..2026-03-29, null", 97),
    ],
)
def test_a_key_stands_for_exactly_its_rows(site, column, grain, zone, key, rows):
    site.sql(
        "create table raw.ticks as select first + n * interval '30 minutes' as \"at\", n"
        " from generate_series(0, 143) g(n),"
        " (values (timestamptz '2026-03-28 00:00:00+00'), (timestamptz '2026-10-24 00:00:00+00')) v(first);"
        "insert into raw.ticks values (null, null)"
    )
    column = column.replace("at ", '"at" ') if column != "at" else '"at"'
    site.build(ticks=partitioned(f"select {column} as day, 1 as mark from raw.ticks", grain, f'timezone "{zone}"'))
    site.sql("update analytics.ticks set mark = 0")
    run(site, restate(site, "ticks", partitions=key))
    assert site.rows("select count(*), sum(mark) from analytics.ticks") == [(289, rows)]


@pytest.mark.parametrize("strategy", ["delete_insert", "insert_overwrite", "replace_where", "merge", "append"])
def test_every_strategy_replaces_its_partition_and_no_other(site, strategy):
    site.build(
        base=partitioned(
            "select day, shopper, pages from raw.visits", extra="unique_key [day, shopper]", strategy=strategy
        )
    )
    site.sql(f"update analytics.base set pages = 0; insert into analytics.base values ('{DAY}', 9, 9)")
    run(site, restate(site, "base", partitions=DAY))
    assert site.rows("select count(*), sum(pages) from analytics.base") == [(7, 3)]


def test_a_key_that_moved_to_the_partition_is_not_doubled_and_a_true_duplicate_fails(site):
    site.build(
        base=BASE,
        keyed=partitioned("select day, pages from base", extra="unique_key [pages]", strategy="merge"),
        reader=partitioned("select day, pages from keyed"),
    )
    site.sql(f"update analytics.base set day = '{DAY}' where pages = 8")
    run(site, restate(site, "keyed", partitions=DAY))
    site.run()
    assert site.rows("select day from analytics.reader where pages = 8") == [(date(2026, 3, 2),)]
    site.sql(f"insert into analytics.base values ('{DAY}', 1, 7, null)")
    workspace = site.workspace
    (error,) = workspace.run(workspace.prepare(restate(site, "keyed", partitions=DAY))).errors
    assert "duplicates, such as 7" in str(error)


def test_bounds_inside_sql(site):
    site.file(
        "models/typed.sql",
        partitioned("select day, pages from raw.visits where day >= __cursor_start() - 0 and day < __cursor_end()"),
    )
    site.file(
        "models/dated.sql",
        partitioned("select day, @end_ds as last from raw.visits where day between @start_ds and @end_ds"),
    )
    site.run()
    assert site.rows("select count(*) from analytics.typed union all select count(*) from analytics.dated") == [
        (7,),
        (7,),
    ]
    run(site, restate(site, "*ed", start="2026-03-01", end=DAY))
    assert site.value(f"select count(*) from analytics.dated where last = '{DAY}'") == 3
    assert site.value("select sum(pages) from analytics.typed") == 30


@pytest.mark.any_engine
@pytest.mark.parametrize(
    ("keys", "request_", "first"),
    [
        ("", {}, "2026-02-27"),
        ("replay_on_change forward", {}, "2026-03-04"),
        ("replay_on_change forward, lookback 1d", {}, "2026-03-03"),
        ("replay_on_change bounded-2d", {}, DAY),
        ("full_refresh false", {}, "2026-03-04"),
        ("", {"forward_only": True}, "2026-03-04"),
        ("", {"forward_only": True, "min_intervals": 4}, "2026-03-01"),
    ],
)
def test_replay_keys_cap_an_edit_and_its_readers_follow_as_far(site, keys, request_, first):
    query = "select day, pages + {} as pages from raw.visits"
    site.build(base=partitioned(query.format(0), extra=keys), reader=partitioned("select day, pages from base"))
    site.write(base=partitioned(query.format(100), extra=keys))
    site.run(**request_, **({"select": ("base",)} if request_ else {}))
    site.run()
    for name in ("base", "reader"):
        assert site.rows(f"select min(day) from analytics.{name} where pages > 100") == [(date.fromisoformat(first),)]
    (status, _) = site.workspace.status()
    assert bool(status.outdated) == (first != "2026-02-27")
    assert not status.outdated or status.outdated[0].startswith("day 2026-02-27..")
    site.run(start="2026-02-01", end="2026-03-31")
    assert site.wrong() == {}
    assert [status.outdated for status in site.workspace.status()] == [(), ()]


@pytest.mark.any_engine
def test_history_that_catches_up_tells_its_readers(site):
    query = "select day, shopper, pages + {} as pages from base"
    site.build(
        base=BASE,
        kept=partitioned(query.format(0), extra="replay_on_change forward"),
        reader=partitioned("select day, pages from kept"),
    )
    site.build(kept=partitioned(query.format(100), extra="replay_on_change forward"))
    site.write(base=BASE.replace("shopper,", "shopper + 1 as shopper,"))
    site.settle()


@pytest.mark.any_engine
def test_a_protected_model_refuses_a_full_rebuild(site):
    text = partitioned("select day, pages from base", extra="full_refresh false, replay_on_upstream_change full")
    site.build(base=BASE, kept=text)
    site.sql("update analytics.kept set pages = 0")
    assert site.run(full_refresh=True, select=("kept",)) == set()
    for request in (Request(recreate=("kept",)), restate(site, "kept")):
        with pytest.raises(SqbError, match="S203: `kept`"):
            site.workspace.prepare(request)
    site.write(base=BASE.replace("pages,", "pages + 1 as pages,"))
    with pytest.raises(SqbError, match=r"S203: `kept` .* because `base` changed"):
        site.run()
    assert site.value("select sum(pages) from analytics.kept") == 0


@pytest.mark.any_engine
def test_a_restatement_is_owed_until_done_and_spares_a_model_that_refuses_it(site):
    site.build(base=BASE, ledger=partitioned("select day, pages from base", extra="disable_restatement true"))
    request = restate(site, "raw.visits", partitions=DAY, token="once")
    site.workspace.prepare(request)
    site.workspace.prepare(restate(site, "base", partitions="2026-03-04"))
    assert units(site) == {"base": [DAY, "2026-03-04"]}
    assert "disable_restatement" in site.plan().warnings[0]
    site.run()
    assert units(site, request) == {}


@pytest.mark.parametrize(
    "keys", ["2026-02-30", "2026-W60", "2026-03-04..2026-03-01", "7", "2026-03-01..", "x') or ('1"]
)
def test_bad_keys_are_refused_before_any_write(duck, keys):
    duck.build(base=BASE)
    version = duck.plan().state_version
    with pytest.raises(SqbError) as caught:
        duck.workspace.prepare(restate(duck, "base", partitions=keys))
    assert keys.partition("..")[0].partition(" ")[0] in str(caught.value)
    assert duck.plan().state_version == version


def test_ten_years_of_hours_stay_small(duck):
    duck.build(
        hours=partitioned("select seen_at as day from raw.visits", "hour"),
        reader=partitioned("select day from hours", "hour"),
    )
    plan = duck.workspace.prepare(restate(duck, "hours", start="2016-01-01", end="2025-12-31"))
    assert plan.models[1].unit == {"partitions": ["2016-01-01T00..2025-12-31T23"]}
    assert plan.models[1].partition_count == 87672
    assert len(json.dumps(plan.to_dict())) < 10_000
    assert duck.value("select max(length(body)) from _sqb.node_states") < 2000


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (partitioned("select 1 as x"), "`partition_column` names `day`, which the query lacks"),
        (partitioned("select day from raw.visits", strategy="merge"), "needs a `unique_key`"),
        (partitioned("select day from raw.visits", "dialy"), "hour, day, week, month"),
        (partitioned("select day from raw.visits", extra='timezone "Europe/Berln"'), "Europe/Berlin"),
        (partitioned("select day from raw.visits", extra="window (vists 2)"), "not one of its inputs"),
        (partitioned("select day from raw.visits", extra="lookback 3"), "Add a unit"),
        (partitioned("select day from raw.visits", extra="cursor day"), "Keep one kind"),
        (partitioned("select day from raw.visits", "hour"), "`grain hour` does not fit `day`"),
        (partitioned("select city as day from raw.shoppers"), "no key of `grain day`"),
        ("MODEL (materialized incremental, cursor day); select 1 as day", "needs an `incremental_strategy`"),
        ("MODEL (grain day); select 1 as day", "Add `materialized incremental`"),
        ("select @start_ds as x", "Only an incremental model has bounds"),
    ],
)
def test_bad_settings_are_clear_errors_and_write_nothing(site, text, words):
    site.write(bad=text)
    try:
        (error,) = site.attempt().errors
    except SqbError as raised:
        error = raised
    assert words in str(error) and "models/bad.sql:1" in str(error)
    assert site.rows("select 1 from information_schema.tables where table_schema = 'analytics'") == []


def test_the_plans_own_sql_can_be_run_elsewhere_and_committed(site):
    site.write(base=BASE, daily=EDGES["same"][0], total="select sum(x) as x from daily")
    site.sql("create schema analytics")
    for request in (Request(), restate(site, "base", partitions=DAY)):
        plan = site.workspace.plan(request)
        for step in plan.models:
            site.sql(f"begin; {'; '.join(step.sql.statements)}; commit")
        with pytest.raises(SqbError, match="State moved"):
            site.workspace.commit(request, expect_version=plan.state_version + 1)
        site.workspace.commit(request, expect_version=plan.state_version, expect_inputs=plan.inputs_version)
        assert (site.wrong(), site.planned()) == ({}, set())
        site.sql(f"update analytics.base set pages = 0 where day = '{DAY}'")


@pytest.mark.any_engine
def test_a_step_planned_again_still_does_the_interval_that_it_was_asked_for(site):
    site.build(base=BASE)
    site.sql("update analytics.base set pages = 0")
    plan = Plan.from_dict(site.workspace.prepare(Request(start=DAY, end=DAY)).to_dict())
    run(site, restate(site, "base", partitions="2026-03-04"))
    assert site.workspace.run(plan).exit_code == 3
    site.workspace.run(site.workspace.replan(plan.only("base")))
    assert site.value("select sum(pages) from analytics.base") == 10


@pytest.mark.any_engine
def test_a_window_never_follows_another_column_than_its_own(site):
    site.build(
        base=BASE,
        mid=VIEW + "select day + 5 as day, day as origin, pages from base",
        reader=partitioned("select day + 1 as day, pages from mid", extra="window (mid 2)"),
    )
    site.sql(f"update raw.visits set pages = 90 where day = '{DAY}'")
    site.settle()


@pytest.mark.any_engine
def test_readers_hear_of_all_that_a_restatement_rewrites(site):
    site.build(
        base=BASE,
        monthly=partitioned("select day, pages from base", "month"),
        reader=partitioned("select day, pages from monthly"),
    )
    site.sql("update analytics.monthly set pages = 0 where day = '2026-03-04'")
    site.run(full_refresh=True, select=("reader",))
    run(site, restate(site, "base", partitions=DAY))
    assert site.wrong() == {}
