"""What `gc` drops, and what it leaves."""

from datetime import timedelta

import pytest

from airflow_provider_sqb import Workspace
from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.execution.environments.gc import Collector
from airflow_provider_sqb.execution.results import Listener
from support.environments import Environment
from support.site import Site

NOW = timedelta(0)
PAGES = "select sum(pages) * {} as n from raw.visits"


def tables(site, schema="sqb__analytics"):
    query = f"select table_name from information_schema.tables where table_schema = '{schema}'"
    return {name for (name,) in site.rows(query)}


def has_schema(site, name):
    return bool(site.rows(f"select 1 from information_schema.schemata where schema_name = '{name}'"))


def edited(site, *, virtual=False):
    site.config("virtual = true" * virtual)
    site.build(pages=PAGES.format(1), other="select 1 as n")
    site.write(pages=PAGES.format(2))
    dev = Environment(site, "dev")
    dev.run()
    return dev


def test_an_expired_environment_goes_whole_and_can_be_built_again(site, clock):
    dev = edited(site)
    site.file("functions/twice.sql", "FUNCTION (arguments (x integer), returns integer); x * 2")
    site.write(top="MODEL (materialized view); select twice(cast(n as integer)) as n from pages")
    dev.run()
    clock.advance(timedelta(days=6))
    assert site.workspace.gc().relations == ()
    clock.advance(timedelta(days=1))
    before = dev.shown(), tables(site), dev.workspace.history()
    foreseen = site.workspace.gc(dry_run=True)
    assert (dev.shown(), tables(site), dev.workspace.history()) == before
    assert site.workspace.gc() == foreseen
    assert (foreseen.environments, foreseen.kept) == (("dev",), ())
    assert sorted(each.kind for each in foreseen.relations) == ["function", "table", "view", "view", "view"]
    assert not tables(site) and not has_schema(site, dev.schema)
    assert site.value("select n from analytics.pages") == 30
    assert site.plan().removed == ()
    dev.run()
    assert site.value("select n from analytics__dev.top") == 120


def test_a_virtual_prod_keeps_what_it_adopted_and_loses_old_versions(site, clock):
    edited(site, virtual=True).promote()
    site.workspace.gc(drop=["dev"])
    assert len(tables(site)) == 3
    clock.advance(timedelta(days=7))
    assert [(each.environment, each.kind) for each in site.workspace.gc().relations] == [("prod", "table")]
    assert (len(tables(site)), site.wrong(), site.planned()) == (2, {}, set())
    site.write(pages=PAGES.format(1))
    assert site.steps()["pages"].action != "virtual_update"
    site.settle()


def test_a_table_shared_with_a_branch_goes_with_the_last_of_them(site):
    edited(site)
    for name in ("next", "third"):
        branch = Workspace(site.root, environment="dev", branch=name)
        assert not branch.run(branch.prepare()).outcomes
    site.workspace.gc(drop=["dev"])
    assert site.value("select n from analytics__next.pages") == 60
    collected = site.workspace.gc(ttl=NOW)
    assert ([each.kind for each in collected.relations].count("table"), collected.kept, tables(site)) == (1, (), set())


def test_an_unfinished_run_is_spared(site):
    workspace = edited(site).workspace
    site.write(pages=PAGES.format(3))
    plan = workspace.prepare()
    collected = site.workspace.gc(ttl=NOW)
    assert collected.relations == () and "has not ended" in collected.kept[0]
    assert not workspace.run(plan).errors
    assert site.value("select n from analytics__dev.pages") == 90
    assert site.workspace.gc(ttl=NOW).environments == ("dev",)
    assert tables(site) == set()


def test_what_others_made_stays(site):
    dev = edited(site)
    site.sql("create table sqb__analytics.mine as select 1 as n; create table analytics__dev.mine as select 2 as n")
    site.sql("drop view analytics__dev.other; create table analytics__dev.other as select 3 as n")
    assert "analytics__dev.other" in site.workspace.gc(ttl=NOW).kept[0]
    assert (tables(site), dev.shown()) == ({"mine"}, {"mine", "other"})


def test_a_table_under_a_strangers_view_waits(pg):
    edited(pg)
    pg.sql("create view raw.theirs as select n from analytics__dev.pages")
    assert len(pg.workspace.gc(ttl=NOW).kept) == 2
    assert pg.value("select n from raw.theirs") == 60
    pg.sql("drop view raw.theirs")
    assert len(pg.workspace.gc().relations) == 2
    assert not tables(pg) and not has_schema(pg, "analytics__dev")


@pytest.mark.parametrize("rebuilt", [False, True])
def test_an_interrupted_gc_is_finished_by_the_next(site, monkeypatch, rebuilt):
    def stop(*_):
        raise KeyboardInterrupt

    dev = edited(site)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Collector, "_drop", stop)
        site.workspace.gc(ttl=NOW)
    if rebuilt:
        dev.run()
    assert site.workspace.gc().kept == ()
    assert (len(tables(site)), has_schema(site, dev.schema)) == (int(rebuilt), rebuilt)
    assert not rebuilt or dev.wrong() == {}


@pytest.mark.parametrize("virtual", [False, True])
def test_a_removed_model_goes_when_asked_and_no_longer_shown(site, virtual):
    dev = edited(site, virtual=virtual)
    site.write(other=None)
    assert "still shows" in site.workspace.gc(removed=True).kept[0]
    assert site.value("select n from analytics__dev.other") == 1
    with pytest.raises(UsageError, match="cannot say"):
        dev.workspace.gc(removed=True)
    assert site.workspace.gc(removed=True, drop=["dev"]).kept == ()
    assert (tables(site, "analytics"), len(tables(site)), site.plan().removed) == ({"pages"}, int(virtual), ())
    site.write(other="select 1 as n")
    site.settle()


def test_a_removed_model_that_is_read_as_a_source_stays(duck):
    duck.build(frozen="select 1 as n")
    duck.write(frozen=None)
    duck.config('[sources."analytics.frozen"]')
    duck.write(reader='select n from __source("analytics.frozen")')
    assert duck.workspace.gc(removed=True).relations == ()
    assert duck.value("select n from analytics.frozen") == 1


def test_with_no_state_nothing_is_made(duck):
    duck.write(one="select 1 as n")
    before = duck.rows("select table_name from information_schema.tables")
    assert duck.workspace.gc(removed=True).relations == ()
    with pytest.raises(UsageError, match="no environment `prod`"):
        duck.workspace.gc(drop=["prod"])
    assert duck.rows("select table_name from information_schema.tables") == before


def test_an_environment_stays_while_it_is_promoted_table_by_table(tmp_path, duckdb_url):
    site = Site(tmp_path, duckdb_url, "state.db")
    site.build(one="select 1 as n", two="select n from one")
    site.write(one="select 2 as n")
    dev, collected = Environment(site, "dev"), []
    dev.run()

    class Collecting(Listener):
        def finished(self, step, outcome):
            if step.name == "one":
                collected.append(site.workspace.gc(drop=["dev"]))

    workspace = dev.workspace
    assert not workspace.run(workspace.promotion(), threads=1, listener=Collecting()).errors
    assert collected[0].environments == ()
    assert site.workspace.gc(drop=["dev"]).environments == ("dev",)
    assert site.wrong() == {}
