"""Stages a portion's rows, and fits the table's columns to them as `on_schema_change` says."""

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_provider_sqb.execution.writing.job import Job
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.axes import Misfit, axis_of
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.warehouses.upsert import Upsert


@dataclass(frozen=True)
class Staged:
    rows: int | None
    upsert: Upsert
    converted: tuple[Change, ...]
    """Columns whose type changed in all of the table, as the plan foresaw."""
    unforeseen: tuple[Change, ...]


def stage(job: Job, query: str, axis: Axis) -> Staged:
    sql, table = job.sql, job.sql.stage_table
    rows = job.tx.write(sql.stage(query))
    columns = job.columns(table)
    axis_of(job.settings, columns)
    key = job.key(columns)
    job.check_rows(table, axis, key)
    written, retyped = _fit(job, job.columns(job.work.relation), columns)
    nullable = [
        n for n in key if job.tx.rows(f"SELECT 1 FROM {sql.relation(table)} WHERE {sql.name(n)} IS NULL LIMIT 1")
    ]
    foreseen = {name for change in job.work.changes if not change.within for name in change.columns or retyped}
    changes = merged([Change("code", tuple(sorted(retyped)))])
    converted, unforeseen = (changes, ()) if foreseen.issuperset(retyped) else ((), changes)
    return Staged(rows, Upsert(sql, job.work.relation, written, key, nullable), converted, unforeseen)


def unstage(job: Job) -> None:
    job.tx.execute(job.sql.drop("table", job.sql.stage_table))


def _fit(job: Job, live: Sequence[Column], staged: Sequence[Column]) -> tuple[list[str], list[str]]:
    """Returns the columns to write, and those whose old values were converted."""
    fold, policy = job.sql.traits.fold, job.settings.on_schema_change
    old, new = ({fold(column.name): column for column in columns} for columns in (live, staged))
    added = [column for name, column in new.items() if name not in old]
    removed = [column for name, column in old.items() if name not in new]
    retyped = [column for name, column in new.items() if name in old and old[name].type != column.type]
    if policy == "fail" and (added or removed or retyped):
        groups = (("added", added), ("removed", removed), ("retyped", retyped))
        told = "; ".join(f"{label} {', '.join(c.name for c in columns)}" for label, columns in groups if columns)
        raise Misfit(
            f"Its columns changed ({told}) under `on_schema_change fail`. Refresh it fully, or change that key."
        )
    if policy == "sync_all_columns":
        job.warehouse.alter(job.tx, job.work.relation, added, removed, retyped, job.own)
        return [column.name for column in staged], [fold(column.name) for column in retyped]
    for column in retyped:
        _require_lossless(job, column, old[fold(column.name)].type)
    if policy == "append_new_columns":
        job.warehouse.alter(job.tx, job.work.relation, added, (), (), job.own)
    return [column.name for column in staged if policy != "ignore" or column not in added], []


def _require_lossless(job: Job, column: Column, stored_type: str) -> None:
    """Converts a staged column to the table's type, unless that would round or cut a value."""
    sql, name = job.sql, job.sql.name(column.name)
    stored, own = (kind.partition(" COLLATE ")[0] for kind in (stored_type, column.type))
    differs = f"CAST(CAST({name} AS {stored}) AS {own}) IS DISTINCT FROM {name}"
    if lost := job.tx.rows(f"SELECT {name} FROM {sql.relation(sql.stage_table)} WHERE {differs} LIMIT 1"):
        raise Misfit(
            f"`{column.name}` is now {column.type}, and `{lost[0][0]}` does not fit the table's {stored_type}."
            " Set `on_schema_change sync_all_columns`, or refresh it fully."
        )
    job.tx.execute(sql.retype(sql.stage_table, Column(column.name, stored)))
