"""Snapshots: what moves a source, where, and what its readers keep."""

from datetime import timedelta

import pytest

from airflow_provider_sqb import Request, SqbError
from airflow_provider_sqb.plan.request import Restatement
from support.site import cursored, partitioned

VIEW = "MODEL (materialized view); "
CHAIN = {
    "lens": VIEW + "select day, shopper, pages, seen_at from raw.visits",
    "base": partitioned("select day, pages from lens"),
    "daily": partitioned("select day, sum(pages) as pages from base group by day"),
}
LATE = "insert into raw.visits values ('{0}', 1, 9, '{0} 12:00:00')"


def units(site, **request):
    return {n: s.unit if isinstance(s.unit, str) else s.unit["partitions"] for n, s in site.steps(**request).items()}


def days(site, name="daily"):
    return [str(day) for (day,) in site.rows(f"select distinct day from analytics.{name}")]


def source(site, keys, name="raw.visits"):
    site.config(f'[sources."{name}"]\n{keys}')


@pytest.mark.parametrize(
    ("statement", "keys"),
    [
        (LATE.format("2026-03-01"), ["2026-03-01"]),
        (LATE.format("2020-01-01"), ["2020-01-01"]),
        ("update raw.visits set pages = 0 where day = '2026-03-02'", ["2026-03-02"]),
        ("delete from raw.visits where day = '2026-03-04'", ["2026-03-04"]),
        ("update raw.visits set day = '2026-03-09' where pages = 8", ["2026-03-03", "2026-03-09"]),
        ("insert into raw.visits values (null, 1, 1, null)", ["null"]),
    ],
)
def test_a_write_restates_its_own_days(site, statement, keys):
    site.build(**CHAIN)
    site.sql(statement)
    assert units(site, scope="refresh") == {"base": keys, "daily": keys}
    site.settle()


@pytest.mark.parametrize("day", ["0001-01-01", "9999-12-31", "infinity"])
def test_dates_at_the_ends_of_time_are_not_lost(site, day):
    site.build(**CHAIN)
    for statement in (
        f"insert into raw.visits values ('{day}', 1, 100, null)",
        "update raw.visits set pages = 200 where pages = 100",
    ):
        site.sql(statement)
        site.run()
        assert site.value("select sum(pages) from analytics.daily") == site.value("select sum(pages) from raw.visits")
    assert site.planned() == set()


def test_the_partition_column_is_inferred_through_tables_casts_and_zones(site):
    site.build(
        copied="select seen_at as moment, pages from raw.visits",
        local=partitioned(
            "select cast(moment at time zone 'UTC' at time zone 'Europe/Berlin' as date) as day, pages from copied"
        ),
        hourly=partitioned("select date_trunc('hour', moment) as day, pages from copied", "hour"),
    )
    site.sql("update raw.visits set pages = 0 where seen_at = '2026-03-01 23:30:00'")
    assert units(site) == {"copied": "full_model", "local": ["2026-03-02"], "hourly": ["2026-03-01T23"]}
    site.settle()


def test_a_new_partitioned_reader_does_not_make_the_source_look_moved(site):
    site.build(total="select sum(pages) as pages from raw.visits")
    assert site.build(**CHAIN) == set(CHAIN)


def test_rows_that_land_during_a_run_cost_only_their_own_partitions(site):
    site.write(**CHAIN)
    plan = site.workspace.prepare()
    site.sql(LATE.format("2026-03-02"))
    site.workspace.run(plan)
    site.sql("delete from raw.visits where pages = 9")
    assert units(site) == {"base": ["2026-03-02"], "daily": ["2026-03-02"]}
    site.settle()


def test_a_step_notices_rows_that_came_and_went_anywhere_in_its_window(site):
    query = "select a.day, b.pages from raw.visits a join raw.visits b on b.day between a.day - 2 and a.day"
    site.build(rolling=partitioned(query, extra="window (visits 3)"))
    site.sql(LATE.format("2026-03-04"))
    plan = site.workspace.prepare()
    site.sql("insert into raw.visits values ('2026-03-02', 1, 77, null)")
    site.workspace.run(plan)
    site.sql("delete from raw.visits where pages = 77")
    site.settle()


def test_a_window_scans_only_the_latest_days_and_skips_none_after_a_pause(site):
    source(site, 'snapshot_window = "1d"')
    site.build(**CHAIN)
    site.sql("update raw.visits set pages = 0 where day = '2026-03-01'")
    assert site.planned() == set()
    site.sql(";".join(LATE.format(day) for day in ("2026-03-03", "2026-03-10", "2026-03-20")))
    assert units(site)["daily"] == ["2026-03-03", "2026-03-10", "2026-03-20"]
    site.run()
    assert site.planned() == set()


def test_a_column_snapshot_gives_the_partitions_of_new_and_tied_rows(site):
    source(site, 'snapshot = "column"\ncolumn = "seen_at"')
    site.build(**CHAIN)
    site.sql("insert into raw.visits values ('2026-03-01', 1, 9, '2026-03-05 00:00:00')")
    assert units(site)["daily"] == ["2026-03-01"]
    site.settle()
    site.sql("insert into raw.visits values ('2026-03-02', 1, 9, '2026-03-05 00:00:00')")
    assert units(site)["daily"] == ["2026-03-01", "2026-03-02"]
    site.settle()
    site.sql("delete from raw.visits where pages = 9")
    site.settle()


@pytest.mark.any_engine
@pytest.mark.parametrize("first_seen_by", ["run", "sensor"])
def test_a_move_inside_the_tolerance_counts_once_that_long_has_passed(site, clock, first_seen_by):
    source(site, 'snapshot = "column"\ncolumn = "seen_at"\nlag_tolerance = "15m"')
    site.build(**CHAIN)
    site.sql("insert into raw.visits values ('2026-03-01', 1, 9, '2026-03-04 10:05:00')")
    if first_seen_by == "run":
        assert site.run() == set()
    assert site.workspace.freshness(remember=first_seen_by == "sensor")[0].state == "waiting"
    clock.advance(timedelta(minutes=14))
    assert site.run() == set()
    clock.advance(timedelta(minutes=1))
    assert units(site)["daily"] == ["2026-03-01"]
    site.settle()


def test_a_query_or_nothing_as_the_snapshot(site):
    source(
        site,
        'snapshot = "sql"\nquery = "select count(*), \'100%\' from raw.shoppers"\n'
        '[sources."raw.shoppers"]\nsnapshot = "none"',
    )
    site.build(total="select sum(pages) as x from raw.visits", cities="select city from raw.shoppers")
    site.sql("update raw.visits set pages = 0")
    assert site.planned() == {"cities"}
    site.sql("delete from raw.shoppers where level = 1")
    assert site.run() == {"cities", "total"}
    assert site.wrong() == {}


def test_local_files(duck):
    duck.file("landing/a.csv", "x\n1\n")
    duck.build(one="select x from 'landing/a.csv'", many="select sum(x) as x from read_csv('landing/*.csv')")
    assert duck.planned() == set()
    duck.file("landing/b.csv", "x\n5\n")
    assert duck.run() == {"many"}
    duck.file("landing/a.csv", "x\n2\n")
    assert duck.run() == {"one", "many"}
    assert duck.rows("select * from analytics.one, analytics.many") == [(2, 7)]


@pytest.mark.parametrize("retention", ["", 'retention = "3d"'])
def test_readers_keep_what_expired_until_it_is_restated(site, retention):
    source(site, retention)
    through = partitioned("select day, pages from copied")
    site.build(
        **CHAIN,
        copied="select day, pages from raw.visits",
        through=through,
        kept=cursored("select day as changed, pages from raw.visits", "append"),
    )
    site.sql("delete from raw.visits where day < '2026-03-01'")
    plan = site.plan()
    assert [step.name for step in plan.models] == ["copied"]
    assert any("retention" in error for error in plan.errors) == (not retention)
    run = site.run if retention else site.run_past_vanished
    run()
    run(full_refresh=True)
    assert site.value("select sum(pages) from analytics.kept") == 30
    site.write(base=partitioned("select day, pages + 1 as pages, 1 as extra from lens"))
    run()
    assert "2026-02-27" not in days(site, "copied")
    assert all("2026-02-27" in days(site, name) for name in ("base", "daily", "through"))
    assert site.rows("select pages from analytics.daily where day < '2026-03-02'") == [(2,), (7,)]
    site.write(kept=None)
    site.workspace.prepare(Request(restate=Restatement(models=("raw.visits",), partitions="2026-02-27")))
    site.settle()


def test_what_expires_during_a_run_is_kept_too(site):
    site.build(copied="select day, pages from raw.visits", daily=partitioned("select day, pages from copied"))
    site.sql(LATE.format("2026-03-04"))
    plan = site.workspace.prepare()
    site.sql("delete from raw.visits where day < '2026-03-01'")
    site.workspace.run(plan)
    site.run_past_vanished()
    assert days(site)[0] == "2026-02-27"


def test_a_deletion_inside_the_retention_is_a_real_one(site):
    source(site, 'retention = "30d"')
    site.build(**CHAIN)
    site.sql("delete from raw.visits where day < '2026-03-01'")
    site.settle()


def test_a_source_that_is_emptied_and_reloaded_loses_nothing(site):
    site.build(**CHAIN)
    site.sql("create table raw.saved as select * from raw.visits; truncate raw.visits")
    site.run_past_vanished()
    assert len(days(site)) == 5
    site.sql("insert into raw.visits select day, shopper, pages + 1, seen_at from raw.saved")
    site.settle()


@pytest.mark.any_engine
def test_freshness_follows_what_the_readers_consumed(site):
    def look(**request):
        return {each.name: each for each in site.workspace.freshness((), Request(**request))}

    site.write(**CHAIN, cities="select city from raw.shoppers")
    assert {each.state for each in look().values()} == {"moved"}
    site.run()
    tokens = [look()["raw.visits"].token]
    for statement in (LATE.format("2026-03-02"), "delete from raw.visits where pages = 9"):
        site.sql(statement)
        seen = look()["raw.visits"]
        assert (seen.state, seen.partitions, seen.readers) == ("moved", ("2026-03-02",), ("base",))
        plan = site.workspace.prepare()
        assert look()["raw.visits"].state == "moved"
        site.workspace.run(plan)
        assert (look()["raw.visits"].state, look()["raw.visits"].token) == ("current", seen.token)
        tokens.append(seen.token)
    assert len(set(tokens)) == 3
    assert list(look(select=("cities",))) == ["raw.shoppers"]


def test_one_source_that_cannot_be_observed_hides_no_other(site):
    site.build(**CHAIN, cities="select city from raw.shoppers")
    source(site, 'snapshot = "sql"\nquery = "select nothing from nowhere"', "raw.shoppers")
    site.sql(LATE.format("2026-03-02"))
    assert [each.state for each in site.workspace.freshness()] == ["failed", "moved"]
    assert "nowhere" in site.plan().warnings[0]
    assert site.plan(select=("+daily",)).warnings == ()
    assert site.run() == {"base", "daily", "cities"}


def test_a_slow_scan_names_the_cheaper_settings(duck, monkeypatch):
    monkeypatch.setattr("airflow_provider_sqb.planning.validation.warnings.SLOW_SECONDS", -1)
    duck.write(**CHAIN)
    assert "snapshot_window" in duck.plan().warnings[0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('snapshot = "column"', "needs a `column`"),
        ('lag_tolerance = "5m"', 'goes with `snapshot = "column"`'),
        ('snapshot = "column"\ncolumn = "seen"', "Did you mean `seen_at`"),
        ('partition_column = "dy"', "Did you mean `day`"),
        ("retention = 90", "Add a unit"),
    ],
)
def test_bad_settings_of_a_source(duck, keys, words):
    source(duck, keys)
    duck.write(**CHAIN)
    with pytest.raises(SqbError, match=words):
        duck.plan()
