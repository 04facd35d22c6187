"""A backfill commits batch by batch, and resumes where it died."""

import signal

import msgspec
import pytest

from airflow_provider_sqb import Plan, Request
from airflow_provider_sqb.execution.results import Listener
from airflow_provider_sqb.plan.request import Restatement
from support.processes import run_script
from support.site import partitioned

DIES_IN_BATCH_7 = """
import os, signal, sys, msgspec
from airflow_provider_sqb import Plan, Workspace
from airflow_provider_sqb.execution.results import Listener

class Killer(Listener):
    done = 0
    def batch(self, step, done, total):
        self.done = done
    def statement(self, step, sql):
        if self.done == 6 and sql.startswith("INSERT"):
            os.kill(os.getpid(), signal.SIGKILL)

Workspace().run(Plan.from_dict(msgspec.json.decode(sys.stdin.read())), listener=Killer())
"""


class Batches(Listener):
    def __init__(self):
        self.seen = []

    def batch(self, step, done, total):
        self.seen.append((done, total))


@pytest.fixture
def days(site):
    site.sql(
        "create table raw.days as select date '2026-01-01' + cast(n as integer) as day, 1 as x"
        " from generate_series(0, 49) g(n)"
    )
    site.build(
        fed=partitioned("select day, x from raw.days"),
        days=partitioned("select day, x from fed", extra="batch_size 1"),
        total="select sum(x) as x from days",
    )
    site.sql("update analytics.days set x = 0")
    return site


def kill(site, request):
    plan = site.workspace.prepare(request)
    document = msgspec.json.encode(plan.to_dict())
    assert run_script(DIES_IN_BATCH_7, site.root, document) == -signal.SIGKILL
    return Plan.from_dict(plan.to_dict())


@pytest.mark.parametrize("again", ["retry", "new run"])
@pytest.mark.parametrize(
    ("request_", "visible"),
    [
        (Request(restate=Restatement(models=("days",), start="2026-01-01", end="2026-02-19")), 6),
        (Request(full_refresh=True, select=("days+",)), 0),
    ],
)
def test_a_backfill_killed_in_batch_7_of_50_resumes_there(days, request_, visible, again):
    plan = kill(days, request_)
    assert days.rows("select count(*), sum(x) from analytics.days") == [(50, visible)]
    batches = Batches()
    result = days.workspace.run(plan if again == "retry" else days.workspace.prepare(), listener=batches)
    assert not result.errors
    assert batches.seen == [(done, 44) for done in range(1, 45)]
    assert (days.wrong(), days.planned()) == ({}, set())
    assert days.value("select count(*) from information_schema.tables where table_schema = 'analytics'") == 3


def test_a_resumed_rebuild_does_again_what_changed_meanwhile(days):
    kill(days, Request(full_refresh=True, select=("days",)))
    days.sql("update analytics.fed set x = 5 where day = '2026-01-02'")
    days.workspace.prepare(Request(restate=Restatement(models=("days",), partitions="2026-01-02")))
    assert days.steps()["days"].batches == 45
    days.run()
    assert days.value("select x from analytics.total") == 54


def test_an_edit_abandons_an_unfinished_rebuild(days):
    kill(days, Request(full_refresh=True, select=("days",)))
    days.write(days=partitioned("select day, x + 1 as x, 2 as y from fed", extra="batch_size 20"))
    days.settle()
    assert days.value("select count(*) from information_schema.tables where table_schema = 'analytics'") == 3
