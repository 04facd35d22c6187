"""A change is built beside prod, compared, promoted, taken back, and cleared away."""

import signal
from datetime import timedelta

import pytest

from airflow_provider_sqb.errors import StateMovedError
from support.behaviour import VIEW, create, day, insert, noon, relations
from support.environments import Environment
from support.processes import run_script
from support.site import cursored, partitioned

DIES_AT_ITS_SECOND_CHECKPOINT = """
import os, signal
from airflow_provider_sqb import Workspace
from airflow_provider_sqb.execution.checkpoint.checkpoint import Checkpoint

record = Checkpoint.record

def last(*args):
    record(*args)
    Checkpoint.record = lambda *args: os.kill(os.getpid(), signal.SIGKILL)

Checkpoint.record = last
workspace = Workspace(environment="dev")
print(workspace.run(workspace.promotion(), threads=1))
"""


def test_each_kind_of_model_is_built_compared_and_promoted(site):
    def models(x):
        return {
            "days": partitioned(f"select id, day, {x} as x from raw.events"),
            "appended": cursored(f"select id, changed, {x} as x from raw.feed", "append"),
            "shown": f"{VIEW}select id, x from days",
            "total": "select sum(x) as x from shown",
        }

    create(site, "raw.events", "id, day, x", (1, day(1), 1), (2, day(2), 2))
    create(site, "raw.feed", "id, changed, x", (1, noon(1), 1))
    site.build(**models("x"))
    site.sql("delete from raw.feed")
    insert(site, "raw.feed", (2, noon(2), 2))
    site.write(**models("x * 10"))
    dev, history = Environment(site, "dev"), [(1, 1), (2, 20)]

    assert dev.run() == set(site.models)
    assert site.rows("select id, x from analytics__dev.appended") == history
    assert site.rows("select t.x, a.x from analytics.total t, analytics.appended a") == [(3, 1)]
    differences = {model.name: (model.rows.added, model.rows.removed) for model in dev.workspace.diff().models}
    assert differences == {"days": (2, 2), "appended": (1, 0), "shown": (2, 2), "total": (1, 1)}

    assert dev.promote() >= {"days", "appended", "total"}
    assert site.rows("select id, x from analytics.appended") == history
    assert site.wrong().keys() == {"appended"}
    assert site.planned() == set() == dev.planned()

    assert site.workspace.gc(ttl=timedelta(0)).environments == ("dev",)
    assert relations(site) == {"days": "table", "appended": "table", "shown": "view", "total": "table"}


def test_a_virtual_prod_goes_back_until_the_old_version_is_collected(site):
    first, second = (f"select x * {n} as x, random() as drawn from raw.events" for n in (1, 10))
    site.config("virtual = true")
    create(site, "raw.events", "x", (1,))
    site.build(whole=first)
    rows = site.rows("select * from analytics.whole")
    site.build(whole=second)
    assert site.value("select x from analytics.whole") == 10

    site.build(whole=first)
    assert len(site.workspace.gc(ttl=timedelta(0)).relations) == 1
    assert site.rows("select * from analytics.whole") == rows
    assert sorted(relations(site).values()) == ["table", "view"]
    site.write(whole=second)
    assert site.steps()["whole"].action == "create_table"


def test_a_killed_promotion_is_undone_or_resumed(site):
    def totals():
        return site.rows("select a.x, b.x from analytics.appended a, analytics.total b")

    create(site, "raw.feed", "changed, x", (noon(1), 1))
    appended = cursored("select changed, {} as x from raw.feed", "append", "replay_on_change full")
    site.build(appended=appended.format("x"), total="select sum(x) as x from appended")
    site.write(appended=appended.format("x * 10"))
    dev = Environment(site, "dev")
    dev.run()

    assert run_script(DIES_AT_ITS_SECOND_CHECKPOINT, site.root) == -signal.SIGKILL
    apart = site.is_trino or site.state
    assert totals() == [(10, 10) if apart else (1, 1)]
    assert dev.promote() == ({"total"} if apart else {"appended", "total"})
    assert totals() == [(10, 10)]
    assert site.planned() == set() == dev.planned()


@pytest.mark.thorough
def test_an_environment_stays_on_its_snapshots_until_it_is_refreshed(lake):
    create(lake, "raw.events", "x", (1,))
    lake.write(total="select sum(x) as x from raw.events")
    dev = Environment(lake, "dev")
    dev.run()
    insert(lake, "raw.events", (2,))
    assert dev.planned() == set()

    lake.write(total="select sum(x) * 10 as x from raw.events")
    dev.run()
    assert lake.value("select x from analytics__dev.total") == 10
    with pytest.raises(StateMovedError, match=r"A source has moved.*--refresh"):
        dev.promote()

    assert dev.run(scope="refresh") == {"total"}
    dev.promote()
    assert lake.value("select x from analytics.total") == 30
    assert lake.planned() == set()
