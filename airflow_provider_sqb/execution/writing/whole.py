"""Builds a function, a view, a seed or all of a table."""

from contextlib import AbstractContextManager, nullcontext

from airflow_provider_sqb.execution.writing.job import Job, Written
from airflow_provider_sqb.planning.strategies.queries import whole_query
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.warehouses.snapshot import Snapshot
from airflow_provider_sqb.warehouses.snapshots.scanning import Observer


def write_whole(job: Job, *, comparable: bool) -> Written:
    work, warehouse = job.work, job.warehouse
    if signature := work.definition.signature:
        if job.sql.stores_functions:
            from airflow_provider_sqb.compiler.translation import translated

            create = job.sql.create_function(
                work.relation, translated(signature, work.definition.dialect, job.sql), work.query
            )
            with job.replacing():
                warehouse.replace_function(job.tx, work.relation, create, job.own)
        return Written()
    before = _contents(job) if work.compare and comparable else None
    with _query(job) as query:
        rows = _replace(job, query)
    if before and before == _contents(job):
        return Written(rows, changes=())
    return Written(
        rows if work.kind == "table" else None, unforeseen=(Change("data"),) if before and not work.changes else ()
    )


def _replace(job: Job, query: str) -> int | None:
    """Rows that must pass a check are staged first, unless a rollback can take them back."""
    work = job.work
    if work.kind == "view":
        job.audit(f"(\n{query}\n)")
    elif (job.settings.keeps_rows or work.audits) and not job.sql.transactional:
        rows = job.warehouse.stage(job.tx, job.stage_table, query)
        publish_table(job, job.stage_table)
        return rows
    layout = job.layout
    with job.replacing():
        rows = job.warehouse.replace(job.tx, work.kind, work.relation, query, work.found, job.own, layout)
    if work.kind == "table":
        _check(job, work.relation)
        _index(job)
    return rows


def publish_table(job: Job, built: Relation) -> None:
    """Checks a new table, and puts it in the model's place."""
    _check(job, built)
    layout = job.layout
    with job.replacing():
        job.warehouse.swap_in(job.tx, job.work.relation, built, job.work.found, job.own, layout)
    _index(job)


def _check(job: Job, table: Relation) -> None:
    if job.settings.keeps_rows:
        job.check_rows(table, job.query_axis, job.key(job.query_columns))
    job.audit(job.sql.relation(table))


def _index(job: Job) -> None:
    """Prepares a new table for the writes to come."""
    if job.settings.keeps_rows:
        key = job.key(job.query_columns)
        job.warehouse.index(job.tx, job.work.relation, [[job.query_axis.column], *([key] if key else [])])


def _contents(job: Job) -> Snapshot:
    return Observer(job.warehouse, job.tx, job.work.relation, stored=False).contents()


def _query(job: Job) -> AbstractContextManager[str]:
    work = job.work
    if seed := work.definition.seed:
        from airflow_provider_sqb.project.seeds.read import read_rows

        columns = [Column(column.name, column.type) for column in seed.columns]
        return job.warehouse.staged(job.tx, columns, read_rows(job.warehouse.root, work.path, seed), work.relation)
    return nullcontext(whole_query(job.sql, work, job.query_axis) if job.settings.keeps_rows else work.query)
