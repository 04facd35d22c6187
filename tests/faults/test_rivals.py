"""Another run that gets in at one chosen place."""

import pytest

from airflow_provider_sqb.state.backend import Backend
from support.environments import Environment
from support.site import CHAIN, SOURCES, Site


@pytest.mark.parametrize("environment", ["prod", "dev"])
def test_what_a_rival_builds_during_a_plan_is_not_taken_for_a_strangers(tmp_path, duckdb_url, monkeypatch, environment):
    site = Site(tmp_path, duckdb_url, "state.db")
    site.sql(SOURCES)
    site.write(**CHAIN)
    site, then = Environment(site, environment), Backend.then

    def overtaken(backend, namespace, first, second):
        if namespace.environment != environment:
            return then(backend, namespace, first, second)
        monkeypatch.undo()
        found = backend.with_store(namespace, first)
        site.run()
        return backend.warehouse.atomically(lambda tx: second(tx, found))

    monkeypatch.setattr(Backend, "then", overtaken)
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
