"""Another run that gets in at one chosen place."""

import pytest

from airflow_provider_sqb.execution.results import Listener
from airflow_provider_sqb.state.backend import Backend
from support.environments import Environment
from support.site import CHAIN, SOURCES, Site


@pytest.mark.parametrize("environment", ["prod", "dev"])
def test_what_a_rival_builds_during_a_plan_is_not_taken_for_a_strangers(tmp_path, duckdb_url, monkeypatch, environment):
    site = Site(tmp_path, duckdb_url, "state.db")
    site.sql(SOURCES)
    site.write(**CHAIN)
    site, then = Environment(site, environment), Backend.with_store_then_warehouse

    def overtaken(backend, namespace, first, second):
        if namespace.environment != environment:
            return then(backend, namespace, first, second)
        monkeypatch.undo()
        found = backend.with_store(namespace, first)
        site.run()
        return backend.warehouse.atomically(lambda tx: second(tx, found))

    monkeypatch.setattr(Backend, "with_store_then_warehouse", overtaken)
    assert [outcome.status for outcome in site.attempt().outcomes] == ["already_done"] * len(CHAIN)
    assert (site.wrong(), site.planned()) == ({}, set())


def test_a_promotion_that_a_rival_has_done_does_not_hold_its_environment(tmp_path, duckdb_url):
    site = Site(tmp_path, duckdb_url, "state.db")
    site.sql(SOURCES)
    dev = Environment(site, "dev")
    dev.build(shoppers=CHAIN["shoppers"])
    plan = dev.workspace.promotion()
    dev.promote()
    assert [outcome.status for outcome in dev.workspace.run(plan).outcomes] == ["already_done"]
    assert site.workspace.gc(drop=["dev"]).environments == ("dev",)


class Overtaking(Listener):
    """Once a step has its snapshot, and before its query runs."""

    def __init__(self, rival):
        self._rivals = [rival]

    def statement(self, step, sql):
        while self._rivals:
            self._rivals.pop()()


@pytest.mark.parametrize(
    ("config", "edit"),
    [
        ("virtual = true", "select day, pages + 0 as pages from raw.visits"),
        ("", "select day, shopper, pages from raw.visits"),
        ("", "select cast(day as timestamp) as day, pages from raw.visits"),
    ],
    ids=["new version", "columns added again", "rewritten"],
)
def test_a_step_does_not_read_a_table_that_was_remade_after_its_snapshot(tmp_path, postgres_url, config, edit):
    """With state in the warehouse, it holds its inputs, and the rival would wait."""
    site = Site(tmp_path, postgres_url, "state.db")
    site.config(config)
    site.sql(SOURCES)
    site.build(visits="select day, pages from raw.visits", paged="MODEL (materialized view); select pages from visits")
    site.write(total="select sum(pages) as pages from paged")

    def rival():
        site.write(visits=edit)
        site.run(select=("visits",))

    assert not site.attempt(Overtaking(rival)).errors
    assert site.value("select pages from analytics.total") == 30
