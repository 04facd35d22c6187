"""Runs that fail, are cancelled, overlap, or meet new rows."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_sqb import Plan
from airflow_provider_sqb.execution.results import Listener
from support.behaviour import (
    VIEW,
    assert_settled,
    create,
    day,
    eventually,
    insert,
    is_writing,
    noon,
    relations,
    statuses,
    write_endless,
)
from support.site import cursored, partitioned


def test_a_failure_keeps_the_old_tables_and_blocks_their_readers(site):
    create(site, "raw.texts", "day, x", (day(1), "1"))
    query = "select day, cast(x as integer) as x from raw.texts"
    site.build(whole=query, days=partitioned(query))
    insert(site, "raw.texts", (day(1), "2"), (day(2), "none"))
    site.write(total="select sum(x) as x from whole")
    result = site.attempt()
    assert statuses(result) == {"whole": "failed", "days": "failed", "total": "blocked"}
    assert all("models/" in str(error) and not error.retryable for error in result.errors)
    assert site.rows("select * from analytics.whole") == site.rows("select * from analytics.days") == [(day(1), 1)]
    assert set(relations(site)) == {"whole", "days"}

    site.sql("delete from raw.texts where x = 'none'")
    site.run()
    assert_settled(site)


def test_a_cancelled_run_stops_its_statement_and_keeps_the_old_table(site):
    site.build(slow="select 1 as x")
    mark, began = write_endless(site, "slow"), threading.Event()

    class Watcher(Listener):
        def statement(self, step, sql):
            if mark in sql:
                began.set()

    workspace = site.workspace
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(workspace.run, workspace.prepare(), listener=Watcher())
        try:
            assert began.wait(60)
            assert not (site.is_trino or site.is_postgres) or eventually(lambda: is_writing(site, mark))
        finally:
            assert eventually(lambda: workspace.cancel() or run.done())
    assert statuses(run.result()) == {"slow": "failed"}
    assert eventually(lambda: not is_writing(site, mark))
    assert site.rows("select * from analytics.slow") == [(1,)]
    site.build(slow="select 2 as x")
    assert_settled(site)


def test_two_runs_at_once_build_each_model_once(site):
    create(site, "raw.events", "id, changed", (1, noon(1)))
    site.build(appended=cursored("select id, changed from raw.events", "append"))
    insert(site, "raw.events", (2, noon(2)))
    site.write(total="select count(*) as n from appended")
    plans = [site.workspace.prepare(), site.workspace.prepare()]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda plan: site.workspace.run(plan), plans))
    assert [result.errors for result in results] == [[], []]
    built = [outcome.name for result in results for outcome in result.outcomes if outcome.status == "built"]
    assert sorted(built) == ["appended", "total"]
    assert_settled(site)


@pytest.mark.thorough
def test_a_run_on_iceberg_reads_its_sources_as_they_were_when_it_was_planned(lake):
    create(lake, "raw.events", "id, day", (1, day(1)))
    lake.write(
        direct="select raw.events.id from raw.events",
        lens=VIEW + "select id, day from raw.events",
        through="select e.id from lens e",
        days=partitioned("select id, day from lens"),
    )
    plan = Plan.from_dict(lake.workspace.prepare().to_dict())
    insert(lake, "raw.events", (2, day(1)))
    assert not lake.workspace.run(plan).errors
    found = {name: lake.rows(f"select id from analytics.{name}") for name in lake.models}
    assert found == {"direct": [(1,)], "through": [(1,)], "days": [(1,)], "lens": [(1,), (2,)]}
    assert lake.run() == {"direct", "through", "days"}
    assert_settled(lake)
