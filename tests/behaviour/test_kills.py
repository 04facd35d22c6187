"""A worker is killed between a write and its checkpoint.

Where state is outside the warehouse the write stays, with no record of it. Elsewhere it is rolled back.
"""

import signal
import subprocess
import sys

import msgspec
import pytest

from support.behaviour import assert_settled, create, day, eventually, insert, is_writing, noon, write_endless
from support.processes import run_script
from support.site import cursored, partitioned

DIES_AT_ITS_CHECKPOINT = """
import os, signal, sys, msgspec
from airflow_provider_sqb import Plan, Workspace
from airflow_provider_sqb.execution.checkpoint.checkpoint import Checkpoint

Checkpoint.record = lambda *args, **options: os.kill(os.getpid(), signal.SIGKILL)
print(Workspace().run(Plan.from_dict(msgspec.json.decode(sys.stdin.read()))))
"""
WRITERS = ("whole", "days", "appended")
READERS = {f"{name}_total": f"select sum(x) as x from {name}" for name in WRITERS}


def writers(x="x"):
    return {
        "whole": f"select id, {x} as x from raw.events",
        "days": partitioned(f"select id, day, {x} as x from raw.events"),
        "appended": cursored(f"select id, changed, {x} as x from raw.feed", "append"),
    }


def land(site, n):
    insert(site, "raw.events", (n, day(n), 1))
    insert(site, "raw.feed", (n, noon(n), 1))


def kill_each_writer(site, written):
    """Returns the plan. `written` is the sum that each write leaves in its table."""
    plan = site.workspace.prepare()
    before = totals(site)
    for name in WRITERS:
        document = msgspec.json.encode(plan.only(name).to_dict())
        assert run_script(DIES_AT_ITS_CHECKPOINT, site.root, document) == -signal.SIGKILL
    assert totals(site) == (written if site.is_trino or site.state else before)
    return plan


def totals(site):
    (row,) = site.rows("select " + ", ".join(f"(select sum(x) from analytics.{name})" for name in WRITERS))
    return row


def test_after_a_kill_no_row_is_doubled_and_readers_rebuild(site):
    create(site, "raw.events", "id, day, x", (1, day(1), 1))
    create(site, "raw.feed", "id, changed, x", (1, noon(1), 1))
    site.build(**writers(), **READERS)

    # The same plan again.
    land(site, 2)
    plan = kill_each_writer(site, written=(2, 2, 2))
    assert not site.workspace.run(plan).errors
    assert_settled(site)

    # A new plan.
    land(site, 3)
    kill_each_writer(site, written=(3, 3, 3))
    assert site.run() == set(site.models)
    assert_settled(site)

    # A new plan, after the edit that was being built has been taken back.
    insert(site, "raw.feed", (4, noon(4), 1))
    site.write(**writers("x * 10"))
    kill_each_writer(site, written=(30, 30, 13))
    site.write(**writers())
    assert site.run() >= (set(site.models) if site.is_trino or site.state else {"appended", "appended_total"})
    assert_settled(site)


@pytest.mark.thorough
def test_the_statement_of_a_killed_worker_is_stopped_before_the_model_is_written_again(lake):
    mark = write_endless(lake, "slow")
    with subprocess.Popen([sys.executable, "-m", "airflow_provider_sqb", "run"], cwd=lake.root) as worker:
        try:
            assert eventually(lambda: is_writing(lake, mark))
        finally:
            worker.kill()
    assert is_writing(lake, mark)
    lake.build(slow="select 2 as x")
    assert not is_writing(lake, mark)
    assert_settled(lake)
