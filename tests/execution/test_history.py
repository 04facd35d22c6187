"""History survives what is not meant to delete it, and no row is left stale or doubled on the way."""

from datetime import date, timedelta

import pytest

from airflow_provider_sqb import SqbError
from support.site import cursored, partitioned

DAILY = partitioned("select day, sum(pages) as pages from raw.visits group by day")
ROWS = "select pages as id, shopper, seen_at as changed from raw.visits"
KEYED = partitioned("select pages as id, day from raw.visits", strategy="merge", extra="unique_key [id]")
EXPIRE = "delete from raw.visits where day < '2026-03-01'"
OLDEST = date(2026, 2, 27)


def source(site, keys):
    site.config(f'[sources."raw.visits"]\n{keys}')


@pytest.mark.any_engine
def test_a_window_is_not_applied_to_the_sources_other_time_column(site):
    source(site, 'partition_column = "seen_at"')
    query = "select a.day, b.pages from raw.visits a join raw.visits b on b.day between a.day - 1 and a.day"
    site.build(rolling=partitioned(query, extra="window (visits 2)"))
    site.sql("insert into raw.visits values ('2026-03-01', 1, 9, '2026-03-08 00:00:00')")
    site.settle()


def test_one_run_carries_a_key_that_left_a_partition_unseen_to_every_reader(site):
    source(site, 'snapshot = "column"\ncolumn = "seen_at"')
    site.build(
        keyed=KEYED,
        daily=partitioned("select day, sum(id) as x from keyed group by day"),
        copied=partitioned("select day, x from daily"),
    )
    site.sql("update raw.visits set day = '2026-03-11', seen_at = '2026-03-11 00:00:00' where pages = 3")
    site.settle()


@pytest.mark.any_engine
@pytest.mark.parametrize("kind", ["view", "table"])
def test_a_dimension_joined_upstream_is_still_a_dimension(site, kind):
    site.build(
        joined=f"MODEL (materialized {kind}); select pages as id, city, seen_at as changed"
        " from raw.visits join raw.shoppers using (shopper)",
        kept=cursored("select id, city, changed from joined", extra="replay_on_data_change full"),
    )
    site.sql("insert into raw.visits values ('2026-03-09', 1, 9, '2026-03-09 00:00:00')")
    assert site.steps()["kept"].action == "merge"
    site.sql("update raw.shoppers set city = 'pune'")
    site.settle()


def test_a_new_key_is_checked_against_the_rows_that_are_there(site):
    query = "select shopper as id, seen_at as changed from raw.visits"
    site.build(kept=cursored(query, "append"))
    site.write(kept=cursored(query))
    assert "has duplicates" in str(site.attempt().errors[0])


@pytest.mark.any_engine
def test_a_cursor_that_the_table_lacks_needs_consent_to_drop_history(site):
    site.build(kept=cursored(ROWS))
    site.write(kept=cursored(ROWS.replace("as changed", "as moved")).replace("cursor changed", "cursor moved"))
    with pytest.raises(SqbError, match="--full-refresh"):
        site.run()
    site.run(full_refresh=True)
    assert site.wrong() == {}


@pytest.mark.parametrize("keys", ['snapshot_window = "14d"', 'retention = "90d"'])
def test_a_date_in_the_far_future_is_not_the_latest_partition(site, keys):
    source(site, keys)
    site.sql("insert into raw.visits values ('2199-01-01', 1, 9, null)")
    site.build(daily=DAILY.replace("grain day", "grain day, batch_size 10"))
    assert site.steps(start="2026-03-01")["daily"].batches == 1
    site.sql("delete from raw.visits where pages = 8")
    site.settle()


@pytest.mark.parametrize(
    ("strategy", "extra"), [("delete_insert", "lookback 10d"), ("merge", "replay_on_change bounded-30d")]
)
def test_a_cursor_model_keeps_what_expired_inside_its_range(site, strategy, extra):
    source(site, 'retention = "3d"\npartition_column = "seen_at"')
    site.build(kept=cursored(ROWS, strategy, extra))
    site.sql(EXPIRE)
    site.build(kept=cursored(ROWS.replace("shopper", "shopper + 1 as shopper"), strategy, extra))
    assert site.rows("select count(*), sum(shopper) from analytics.kept") == [(7, 19)]


@pytest.mark.any_engine
@pytest.mark.parametrize(
    "models",
    [
        {"hourly": partitioned("select cast(day as timestamp) as day from raw.visits", "hour")},
        {name: partitioned("select seen_at as day from raw.visits") for name in ("one", "two")},
    ],
)
def test_new_readers_do_not_turn_an_expiry_into_a_deletion(site, models):
    site.build(daily=DAILY)
    site.sql(EXPIRE)
    site.write(**models)
    site.run_past_vanished()
    site.run_past_vanished(full_refresh=True)
    assert site.value("select min(day) from analytics.daily") == OLDEST


def test_a_value_that_is_no_key_does_not_turn_an_expiry_into_a_deletion(site):
    site.sql("create table raw.texts as select cast(day as text) as day from raw.visits")
    site.build(daily=partitioned("select day from raw.texts where day <> ''"))
    site.sql("delete from raw.texts where day < '2026-03-01'; insert into raw.texts values (''), ('2026-03-09')")
    site.run_past_vanished()
    assert site.rows("select min(day), max(day) from analytics.daily") == [("2026-02-27", "2026-03-09")]
    assert site.planned() == set()


@pytest.mark.any_engine
@pytest.mark.parametrize(
    "keys", ['retention = "3d"', 'snapshot = "sql"\nquery = "select count(*) from raw.visits"\nretention = "3d"']
)
def test_a_reader_that_shifts_its_dates_keeps_what_expired(site, keys):
    source(site, f'partition_column = "day"\n{keys}')
    site.build(shifted=partitioned("select day + 1 as day, pages from raw.visits"))
    site.sql(EXPIRE)
    site.run(full_refresh=True)
    assert site.rows("select min(day), sum(pages) from analytics.shifted") == [(OLDEST + timedelta(1), 30)]


def test_the_plans_own_sql_keeps_an_expiry_that_it_cannot_place(site):
    source(site, 'partition_column = "day"')
    site.build(shifted=partitioned("select day + 1 as day, pages from raw.visits"))
    site.sql(EXPIRE)
    site.sql(f"begin; {'; '.join(site.steps(full_refresh=True)['shifted'].sql.statements)}; commit")
    assert site.rows("select min(day), sum(pages) from analytics.shifted") == [(OLDEST + timedelta(1), 30)]


def test_a_key_that_returns_leaves_the_rest_of_its_expired_partition(site):
    source(site, 'retention = "2d"')
    site.build(keyed=KEYED)
    site.sql("delete from raw.visits where day < '2026-03-02'")
    site.run()
    site.sql("insert into raw.visits values ('2026-03-10', 1, 1, null)")
    site.run()
    assert site.rows("select id, day from analytics.keyed where id in (1, 4)") == [
        (1, date(2026, 3, 10)),
        (4, date(2026, 3, 1)),
    ]


@pytest.mark.any_engine
def test_another_sources_change_does_not_wipe_an_expired_partition(site):
    site.sql("create table raw.calls as select day, 100 as pages from raw.visits")
    site.build(both_of=partitioned("select day, pages from raw.visits union all select day, pages from raw.calls"))
    site.sql(f"{EXPIRE}; update raw.calls set pages = 200 where day < '2026-03-02'")
    assert "expired (2026-02-27)" in " ".join(site.steps()["both_of"].notes)
    site.run_past_vanished()
    assert site.rows("select pages from analytics.both_of where day = '2026-02-27'") == [(100,), (2,)]


@pytest.mark.any_engine
def test_rows_that_return_to_a_vanished_partition_are_warned_of(site):
    site.build(daily=DAILY)
    site.sql(EXPIRE)
    site.run_past_vanished()
    site.sql("insert into raw.visits values ('2026-02-27', 1, 9, null)")
    assert "in place of what they kept" in site.plan().warnings[0]


def test_history_built_at_an_earlier_time_of_the_clock_is_named(duck, clock):
    duck.build(aged=partitioned("select day, current_date - day as age from raw.visits"))
    clock.advance(timedelta(days=1))
    assert "Earlier history" in " ".join(duck.steps()["aged"].notes)
    duck.run()
    assert duck.workspace.status()[0].outdated == (
        "day 2026-02-27..2026-03-03: built from an earlier reading of the clock",
    )
