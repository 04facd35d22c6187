"""`gc` spares what other people read, and drops the tables of rebuilds that nothing will finish."""

import pytest

from support.environments import Environment
from support.site import Site, partitioned

DAILY = "select day, sum(pages) as pages from raw.visits group by day"
FAILING = "select day, sum(cast(case when day = '2026-03-04' then 'x' || pages else '1' end as integer)) as pages"


def rebuilds(site):
    return site.rows("select table_name from information_schema.tables where table_name like 'sqb_rebuild%'")


def cut_short(site):
    site.write(daily=partitioned(f"{FAILING} from raw.visits group by day", extra="batch_size 1"))
    assert site.attempt().errors
    assert rebuilds(site)


@pytest.mark.parametrize("kind", ["view theirs as", "macro theirs() as table"])
def test_duckdb_keeps_what_others_read(duck, kind):
    duck.build(a="select 1 as n", v="MODEL (materialized view); select n from a", n="select 2 as n", b="select 3 as n")
    duck.sql(f'create {kind} select n from Analytics."V"')
    duck.write(a=None, v=None, n=None, b=None, other="select 1 as n")
    foreseen = duck.workspace.gc(removed=True, dry_run=True)
    assert duck.workspace.gc(removed=True) == foreseen
    assert [dropped.relation for dropped in foreseen.relations] == ["analytics.b", "analytics.n"]
    assert "main.theirs" in foreseen.kept[1]
    assert duck.rows("from analytics.v") == [(1,)]
    duck.sql("drop view if exists theirs; drop macro table if exists theirs" if "macro" in kind else "drop view theirs")
    assert len(duck.workspace.gc().relations) == 2


@pytest.mark.parametrize("state", [None, "state.db"])
def test_a_rebuild_stays_while_its_code_does(site, state):
    site = Site(site.root, site.url, state)
    site.build(daily=partitioned(DAILY))
    cut_short(site)
    site.sql("create table analytics.sqb_rebuild_theirs (n integer)")
    assert site.workspace.gc().relations == ()
    site.write(daily=partitioned(DAILY))
    (dropped,) = site.workspace.gc().relations
    assert rebuilds(site) == [("sqb_rebuild_theirs",)]
    site.sql(f"create table {dropped.relation} (n integer)")  # state no longer lists it, but its name is ours
    assert site.workspace.gc().relations == (dropped,)
    site.settle()


def test_an_environment_that_took_its_edit_back_leaves_no_rebuild(duck):
    duck.build(daily=partitioned(DAILY))
    dev = Environment(duck, "dev")
    cut_short(dev)
    assert duck.workspace.gc().relations == ()
    dev.write(daily=partitioned(DAILY))
    dev.run()
    duck.workspace.gc()
    assert rebuilds(duck) == []
    dev.settle()


def test_a_view_that_others_read_moves_with_them(pg):
    pg.build(a="select 1 as n")
    dev = Environment(pg, "dev")
    dev.run()
    pg.sql(f"create view theirs as select n from {dev.schema}.a")
    pg.build(a="MODEL (alias b); select 1 as n")
    dev.run()
    assert dev.shown() == {"b"}
    assert pg.rows("select n from theirs") == [(1,)]
