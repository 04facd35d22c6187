"""Partitioned models. Rows marked by hand show what a step left alone."""

from datetime import date, timedelta

import pytest

from airflow_provider_sqb.execution.results import Listener
from airflow_provider_sqb.plan.request import Restatement
from support.behaviour import assert_settled, create, day, insert, relations, statuses
from support.site import partitioned

QUERY = "select id, day, x from raw.events"


def restate(site, *models, **scope):
    workspace = site.workspace
    result = workspace.run(workspace.prepare(workspace.restating(Restatement(models=models, **scope))))
    assert not result.errors, result.errors


def test_every_strategy_replaces_the_changed_partitions_and_no_other(site):
    rows = (1, day(1), 1), (2, day(2), 1), (None, day(2), 1), (3, day(3), 1), (4, day(4), 1), (5, None, 1)
    create(site, "raw.events", "id, day, x", *rows)
    site.config('[sources."raw.events"]\npartition_column = "day"')
    if site.is_trino:  # Iceberg's metadata tells partitions apart only where files do.
        site.sql("create or replace table raw.events with (partitioning = array['day']) as select * from raw.events")
    keys = {"merge": "unique_key [id]", "delete_insert": "", "append": "", "insert_overwrite": "", "replace_where": ""}
    site.build(**{f"by_{name}": partitioned(QUERY, extra=key, strategy=name) for name, key in keys.items()})

    site.sql("delete from raw.events where day = date '2026-03-03'")
    site.sql("update raw.events set x = 2 where id is null or day is null")
    insert(site, "raw.events", (6, day(6), 1))
    for step in site.plan().models:
        assert set(step.unit["partitions"]) == {"2026-03-02", "2026-03-03", "2026-03-06", "null"}
    assert [outcome.rows for outcome in site.attempt().outcomes] == [4] * len(keys)
    assert_settled(site)


def test_a_key_that_moves_is_not_doubled_and_a_duplicate_publishes_nothing(site):
    create(site, "raw.events", "id, day, x", (1, day(1), 1), (2, day(1), 1), (None, day(2), 1), (3, day(3), 1))
    site.config('[sources."raw.events"]\nsnapshot = "sql"\nquery = "select 1"')  # Only a restatement shows a change.
    keyed = partitioned(QUERY, strategy="merge", extra="unique_key [id]")
    site.build(keyed=keyed)
    site.sql("update raw.events set day = date '2026-03-05' where id = 1 or id is null")
    restate(site, "keyed", partitions="2026-03-05")
    assert site.wrong() == {}

    before = site.rows("select * from analytics.keyed")
    insert(site, "raw.events", (None, day(5), 2), (7, day(5), 2))
    site.write(first_build=keyed)
    result = site.attempt(start="2026-03-05", end="2026-03-05")
    assert statuses(result) == {"keyed": "failed", "first_build": "failed"}
    assert all("duplicate" in str(error) for error in result.errors)
    assert site.rows("select * from analytics.keyed") == before
    assert relations(site) == {"keyed": "table"}


@pytest.mark.parametrize(
    ("column", "grain", "zone", "key", "marked"),
    [
        ("zoned", "day", "Europe/Berlin", "2026-03-29", [2, 3, 4]),
        ("plain", "hour", "Asia/Kolkata", "2026-03-29T04", [1, 2]),
        ("cast(plain as date)", "week", "UTC", "2026-W13", [1, 2, 3, 4, 5]),
        ("cast(cast(plain as date) as varchar)", "month", "UTC", "2026-04", [6]),
        ("n - 3", "2", "UTC", "-2, null", [1, 2, None]),
    ],
    ids=["day", "hour", "week", "month", "integer"],
)
def test_a_restated_key_stands_for_exactly_its_rows(site, column, grain, zone, key, marked):
    moments = ["03-28 22:59:59.999999", "03-28 23:00", "03-29 12:00", "03-29 21:59", "03-29 22:00", "04-01 00:00"]
    texts = [f"'2026-{moment}{':00' * (len(moment) == 11)}" for moment in moments]
    zoned = "timestamp(6) with time zone" if site.is_trino else "timestamptz"
    rows = [f"({n}, cast({text}' as timestamp(6)), cast({text}+00:00' as {zoned}))" for n, text in enumerate(texts, 1)]
    site.sql(
        f"create table raw.ticks as select * from (values {', '.join(rows)}, (null, null, null)) t(n, plain, zoned)"
    )
    site.build(ticks=partitioned(f"select {column} as day, n, 1 as mark from raw.ticks", grain, f'timezone "{zone}"'))
    site.sql("update analytics.ticks set mark = 0")
    restate(site, "ticks", partitions=key)
    assert site.rows("select n, mark from analytics.ticks") == [(n, int(n in marked)) for n in [*range(1, 7), None]]


def test_a_backfill_resumes_at_the_batch_that_failed_and_shows_the_old_rows_until_its_end(site):
    class Batches(Listener):
        def __init__(self, stop=None):
            self.seen, self.stop = [], stop

        def batch(self, step, done, total):
            self.seen.append((done, total))
            if done == self.stop:
                raise KeyboardInterrupt

    create(site, "raw.events", "id, day, x", *[(n, day(n), 1) for n in (1, 2, 3)])
    site.build(days=partitioned(QUERY, extra="batch_size 3"))
    site.write(days=partitioned("select id, day, x + 1 as x from raw.events", extra="batch_size 1"))
    with pytest.raises(KeyboardInterrupt):
        site.attempt(Batches(stop=1), full_refresh=True)
    assert site.rows("select x from analytics.days") == [(1,)] * 3

    rest = Batches()
    assert not site.attempt(rest).errors
    assert rest.seen == [(1, 2), (2, 2)]
    assert_settled(site)


def test_more_than_a_hundred_partitions_in_a_first_build_and_in_one_later_write(site):
    create(site, "raw.events", "id, day, x", *[(n, date(2025, 1, 1) + timedelta(n), 1) for n in range(104)])
    site.build(days=partitioned(QUERY))
    assert site.wrong() == {}
    site.sql("update analytics.days set x = 0 where id in (0, 1, 102, 103)")
    restate(site, "days", partitions="2025-01-02..2025-04-13")
    assert site.rows("select id from analytics.days where x = 0") == [(0,), (103,)]
    assert site.rows("select count(*), count(distinct id) from analytics.days") == [(104, 104)]
    assert relations(site) == {"days": "table"}


@pytest.mark.thorough
def test_an_iceberg_table_is_partitioned_and_a_step_leaves_the_other_files_alone(lake):
    def files():
        return set(lake.rows('select day, "$path" from analytics.days'))

    create(lake, "raw.events", "id, day, x", (1, day(1), 1), (2, day(2), 1), (3, day(2), 1))
    lake.build(days=partitioned(QUERY))
    assert lake.rows('select record_count from analytics."days$partitions"') == [(1,), (2,)]
    before = files()
    restate(lake, "days", partitions="2026-03-02")
    assert [kept for kept, _ in before & files()] == [day(1)]
    assert_settled(lake)
