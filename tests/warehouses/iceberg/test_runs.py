"""Projects on Trino whose source is an Iceberg table."""

import asyncio

import pytest
from sqlalchemy import event

from airflow_provider_sqb.errors import UnreachableError
from airflow_provider_sqb.warehouses.engines.trino.warehouse import Trino
from support.site import Site, partitioned

pytestmark = pytest.mark.thorough

DAILY = partitioned("select day, sum(pages) as pages from raw.visits group by day")
VISITS = """
create schema raw;
create table raw.visits (day, pages) with (partitioning = array['day']) as
values (date '2026-03-01', 1), (date '2026-03-02', 2), (date '2026-03-03', 3), (date '2026-03-03', 4)
"""
LATE = "insert into raw.visits values (date '2026-03-02', 10)"


@pytest.fixture
def site(tmp_path, trino_shared):
    site = Site(tmp_path, trino_shared.url)
    site.sql(VISITS)
    site.through_catalog = (
        f'[sources."raw.visits"]\nsnapshot = "iceberg"\ncatalog = "{trino_shared.name}"\n'
        f'catalog_properties.uri = "{trino_shared.uri}"'
    )
    return site


def moved(site):
    (status,) = site.workspace.freshness()
    return status.state, status.partitions


def test_a_plan_reads_no_row_and_passes_over_compaction(site):
    site.build(daily=DAILY)
    site.sql(f"{LATE}; alter table raw.visits execute optimize")
    workspace, statements = site.workspace, []
    engine = workspace.connections.warehouse.engine
    event.listen(engine, "before_cursor_execute", lambda *given: statements.append(given[2]))
    assert workspace.freshness()[0].partitions == ("2026-03-02",)
    assert any("visits$files" in each for each in statements)
    assert not [each for each in statements if '"visits"' in each and not each.startswith(("EXPLAIN", "SHOW"))]
    site.run()
    assert site.wrong() == {}
    site.sql("alter table raw.visits execute optimize")
    assert site.planned() == set()


@pytest.mark.parametrize("method", ["column", "iceberg"])
def test_a_run_reads_what_it_planned_against(site, method):
    by_column = '[sources."raw.visits"]\nsnapshot = "column"\ncolumn = "pages"'
    site.config(by_column if method == "column" else site.through_catalog)
    site.write(total="MODEL (materialized table); select sum(pages) as pages from raw.visits")
    workspace = site.workspace
    plan = workspace.prepare()
    site.sql(LATE)
    assert not workspace.run(plan).errors
    assert site.value("select pages from analytics.total") == 10
    assert site.planned() == {"total"}


def test_a_new_column_is_read_before_the_next_commit(site):
    site.sql("alter table raw.visits add column price decimal(9, 2)")
    site.write(copy="MODEL (materialized table); select day, price from raw.visits")
    site.settle()


def test_a_view_is_scanned(tmp_path, trino_url):
    site = Site(tmp_path, trino_url)
    site.sql(f"{VISITS}; create view raw.seen as select * from raw.visits")
    site.build(daily=DAILY.replace("raw.visits", "raw.seen"))
    site.sql(LATE)
    assert moved(site) == ("moved", ("2026-03-02",))


@pytest.mark.airflow
def test_watching_needs_no_engine(site, monkeypatch):
    from airflow.sdk import DAG

    from airflow_provider_sqb import SqbSourceSnapshotSensor, SqbSourceSnapshotTrigger

    def down(*_, **__):
        raise UnreachableError("Trino is down.")

    site.build(daily=DAILY)
    site.config(site.through_catalog)
    monkeypatch.setattr(Trino, "_connect", down)
    with pytest.raises(UnreachableError):
        site.plan()
    assert moved(site) == ("current", ())
    site.sql(LATE)
    assert moved(site) == ("moved", ("2026-03-02",))

    poked = SqbSourceSnapshotSensor(task_id="wait", project_dir=site.root, dag=DAG("waits")).poke({})
    assert poked.xcom_value["raw.visits"]["partitions"] == ["2026-03-02"]

    async def first():
        events = SqbSourceSnapshotTrigger(project_dir=site.root, once=True).run()
        return await asyncio.wait_for(anext(events), 120)

    assert asyncio.run(first()).payload == {"moved": poked.xcom_value}
