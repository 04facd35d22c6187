"""A step is atomic, happens once, and never overwrites newer work."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_sqb import Plan
from airflow_provider_sqb.errors import StateMovedError
from airflow_provider_sqb.execution.results import Listener
from support.site import CHAIN, Site


def statuses(result):
    return {outcome.name: outcome.status for outcome in result.outcomes}


def test_a_failure_keeps_the_old_table_blocks_readers_and_spares_other_branches(site):
    site.build(**CHAIN)
    site.sql("update raw.visits set pages = 1; delete from raw.shoppers where shopper = 1")
    site.write(daily="select day, cast('x' || cast(pages as text) as integer) as pages from visits")
    result = site.attempt()
    assert statuses(result) == {"visits": "built", "daily": "failed", "total": "blocked", "shoppers": "built"}
    assert "models/daily.sql:1" in str(result.errors[0]) and not result.errors[0].retryable
    assert site.value("select sum(pages) from analytics.daily") == 30
    site.write(daily=CHAIN["daily"])
    assert site.planned() == {"daily", "total"}
    site.settle()


def test_a_plan_run_again_writes_nothing_even_after_newer_builds(site):
    site.write(**CHAIN)
    plan = Plan.from_dict(site.workspace.prepare().to_dict())
    assert len(site.workspace.unfinished(plan)) == 4
    site.workspace.run(plan)
    site.build(total="select 7 as pages")
    assert set(statuses(site.workspace.run(plan)).values()) == {"already_done"}
    assert site.workspace.unfinished(plan) == []
    assert site.value("select pages from analytics.total") == 7


def test_an_old_plan_never_overwrites_a_newer_build(site):
    site.write(one="select 1 as x")
    old = site.workspace.prepare()
    site.build(one="select 2 as x")
    result = site.workspace.run(old)
    assert result.exit_code == 3
    assert site.value("select x from analytics.one") == 2
    with pytest.raises(StateMovedError, match="has changed since"):
        site.workspace.replan(old)


@pytest.mark.parametrize("moves_again", [False, True])
def test_a_step_whose_state_moved_can_be_planned_again(site, moves_again):
    site.build(**CHAIN)
    site.sql("update raw.visits set pages = 1")
    plan = site.workspace.prepare()
    site.sql("update raw.visits set pages = 2")
    site.run(select=("visits",))
    if moves_again:
        site.sql("update raw.visits set pages = 3")
    assert site.workspace.run(plan.only("visits")).exit_code == 3
    assert site.workspace.run(site.workspace.replan(plan.only("visits"))).exit_code == 0
    assert site.workspace.run(plan).exit_code == 0
    assert site.workspace.unfinished(plan) == []
    assert site.wrong() == {}


def test_a_step_refuses_to_run_before_its_parent(site):
    site.build(**CHAIN)
    site.sql("update raw.visits set pages = 1")
    (error,) = site.workspace.run(site.workspace.prepare().only("daily")).errors
    assert "must follow visits" in str(error)


def test_a_parent_moved_by_another_run_is_not_taken_as_seen(site):
    site.build(**CHAIN)
    site.write(daily=CHAIN["daily"] + " having count(*) > 0")
    plan = site.workspace.prepare()
    site.sql("update raw.visits set pages = 1")
    site.run(select=("visits",))
    site.workspace.run(plan)
    assert site.planned() == {"daily", "total"}


def test_a_source_that_goes_back_to_its_planned_snapshot_is_caught(site):
    site.write(lens="MODEL (materialized view); select * from raw.shoppers", copied="select * from lens")
    plan = site.workspace.prepare()
    site.sql("insert into raw.shoppers values (9, 'ghost', 0)")
    site.workspace.run(plan)
    site.sql("delete from raw.shoppers where shopper = 9")
    assert site.planned() == {"copied"}
    site.settle()


def test_runs_at_once_build_each_model_once(site):
    site.write(**CHAIN)
    plan = site.plan()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: site.workspace.run(plan), range(4)))
    assert [result.errors for result in results] == [[]] * 4
    assert sorted(o.name for result in results for o in result.outcomes if o.status == "built") == sorted(CHAIN)
    assert site.wrong() == {}


def test_an_interruption_cancels_the_statement_and_keeps_the_old_table(site):
    site.build(slow="select 1 as x")
    site.write(slow="select sum(i % j) as x from generate_series(1, 100000) a(i), generate_series(1, 900000) b(j)")

    class Alarm(Listener):
        def statement(self, step, sql):
            signal.setitimer(signal.ITIMER_REAL, 0.2)

    def ring(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, ring)
    try:
        with pytest.raises(TimeoutError):
            site.attempt(listener=Alarm())
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert site.value("select x from analytics.slow") == 1
    assert site.build(slow="select 2 as x") == {"slow"}


def test_text_in_sql_stays_text(site):
    site.write(**{"100% odd": "select '5%' as \"a%s\", ':x' as b, '{{ y }}' as c, '%(k)s ?' as d, 'e;' -- end"})
    site.write(reader='select "a%s" from "100% odd"')
    site.settle()


def test_a_duckdb_file_may_share_its_name_with_the_schema(tmp_path):
    site = Site(tmp_path, "duckdb:///analytics.duckdb")
    site.build(one="select 1 as x", two="select x + 1 as x from analytics.one")
    assert site.value("select x from analytics.analytics.two") == 2
    assert site.planned() == set()


def test_a_project_is_translated_for_a_target_of_another_dialect(pg):
    pg.config(top='dialect = "duckdb"')
    pg.build(one="from raw.shoppers select shopper, if(level > 1, 'high', 'low') as band", two="from one select band")
    assert pg.rows("select * from analytics.two") == [("high",), ("high",), ("low",)]
