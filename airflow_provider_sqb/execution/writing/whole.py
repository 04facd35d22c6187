"""Builds a function, a view, a seed or all of a table, in one transaction."""

from contextlib import AbstractContextManager, nullcontext

from airflow_provider_sqb.execution.writing.job import Job, Written
from airflow_provider_sqb.partitions.spans import EVERYTHING
from airflow_provider_sqb.project.seeds.read import read_rows
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.observing import Observer
from airflow_provider_sqb.warehouses.portions import CursorRange, partition_query
from airflow_provider_sqb.warehouses.snapshots import Snapshot


def write_whole(job: Job, *, comparable: bool) -> Written:
    work, warehouse = job.work, job.warehouse
    if signature := work.definition.signature:
        warehouse.replace_function(
            job.tx, work.relation, job.sql.create_function(work.relation, signature, work.query), job.own
        )
        return Written()
    kind: Kind = "view" if work.definition.materialized == "view" else "table"
    before = _contents(job) if work.compare and comparable else None
    with _query(job) as query:
        rows = warehouse.replace(job.tx, kind, work.relation, query, work.found, job.own)
    if job.settings.keeps_rows:
        finish_table(job)
    if before and before == _contents(job):
        return Written(rows, changes=())
    return Written(
        rows if kind == "table" else None, unforeseen=(Change("data"),) if before and not work.changes else ()
    )


def finish_table(job: Job) -> None:
    """Checks an incremental model's new table, and prepares it for the writes to come."""
    axis, key = job.query_axis, job.key(job.columns(job.work.relation))
    job.check_rows(job.work.relation, axis, key)
    job.warehouse.index(job.tx, job.work.relation, [[axis.column], *([key] if key else [])])


def _contents(job: Job) -> Snapshot:
    return Observer(job.warehouse, job.tx, job.work.relation, stored=False).contents()


def _query(job: Job) -> AbstractContextManager[str]:
    work = job.work
    if seed := work.definition.seed:
        columns = [Column(column.name, column.type) for column in seed.columns]
        return job.warehouse.staged(job.tx, columns, read_rows(job.warehouse.root, work.path, seed))
    return nullcontext(whole_query(job) if job.settings.keeps_rows else work.query)


def whole_query(job: Job) -> str:
    """An incremental model's, with open bounds."""
    if job.settings.partitioned:
        return partition_query(job.sql, job.work.query, job.query_axis, EVERYTHING)
    return CursorRange(job.sql, job.query_axis, job.work.cursor_inputs).query(job.work.query)
