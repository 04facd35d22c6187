"""Commits that get no answer, each at one chosen place."""

import pytest

from airflow_provider_sqb import Workspace
from airflow_provider_sqb.errors import InDoubtError, TransientError
from airflow_provider_sqb.execution.results import Listener
from faults.proxy import Proxy
from support.environments import Environment
from support.site import SOURCES, Site, cursored

SEEN = cursored("select pages as id, seen_at as changed from raw.visits", "append")
ARRIVAL = "insert into raw.visits values ('2026-03-05', 1, 9, '2026-03-05 10:00')"


class Arming(Listener):
    def __init__(self, proxy):
        self._proxy = proxy

    def statement(self, step, sql):
        self._proxy.armed = True


def built(folder, url, state=None):
    site = Site(folder, url, state)
    site.sql(SOURCES)
    site.build(seen=SEEN)
    site.sql(ARRIVAL)
    return site


def cut(site, proxy, plan, environment="prod"):
    """Gives the error."""
    workspace = Workspace(site.root, url=proxy.route(site.url), environment=environment)
    (error,) = workspace.run(plan(workspace), listener=Arming(proxy)).errors
    assert (type(error), error.retryable, proxy.cut) == (InDoubtError, True, "tables")
    return str(error)


@pytest.mark.parametrize("after", [False, True])
def test_a_step_says_that_its_commit_may_have_landed_and_a_retry_finds_out(tmp_path, postgres_url, after):
    site = built(tmp_path, postgres_url)
    plan = site.workspace.prepare()
    with Proxy(postgres_url, after=after) as proxy:
        assert "`seen` failed, though its commit may have landed" in cut(site, proxy, lambda _: plan)
    assert site.value("select count(*) from analytics.seen") == 7 + after
    assert [each.status for each in site.workspace.run(plan).outcomes] == ["already_done" if after else "built"]
    assert (site.wrong(), site.planned()) == ({}, set())


def test_promoting_again_finishes_a_promotion_whose_commit_got_no_answer(tmp_path, postgres_url):
    site = built(tmp_path, postgres_url)
    dev = Environment(site, "dev")
    dev.run()
    with Proxy(postgres_url, after=True) as proxy:
        workspace = Workspace(site.root, url=proxy.route(site.url), environment="dev")
        # Its next transaction would move the environment's views.
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("airflow_provider_sqb.execution.environments.promotion.apply_pointers", lambda *_: None)
            (error,) = workspace.run(workspace.promotion(), listener=Arming(proxy)).errors
    assert "Either all was promoted, or nothing" in str(error)
    assert (site.wrong(), dev.plan().views) == ({}, ("seen",))
    assert dev.promote() == set()
    assert (dev.wrong(), dev.plan().views) == ({}, ())


def test_a_commit_that_arrives_after_its_redo_doubles_no_row(tmp_path, postgres_url):
    site = built(tmp_path, postgres_url, "state.db")
    with Proxy(postgres_url, lingers=True) as proxy:
        cut(site, proxy, Workspace.prepare)
        site.run()
        proxy.deliver()
    assert (site.wrong(), site.planned()) == ({}, set())


def test_a_promotion_that_loses_its_connection_at_a_source_may_be_retried(tmp_path, duckdb_url, monkeypatch):
    def lost(*_):
        raise TransientError("The server closed the connection.")

    dev = Environment(built(tmp_path, duckdb_url), "dev")
    dev.run()
    monkeypatch.setattr("airflow_provider_sqb.observation.sources._observe", lost)
    with pytest.raises(TransientError, match=r"`raw\.visits` cannot be observed just now"):
        dev.workspace.promotion()
