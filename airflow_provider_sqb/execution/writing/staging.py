"""Stages a portion's rows, and fits the table's columns to them as `on_schema_change` says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from airflow_provider_sqb.execution.writing.job import Announcement, Job
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.axes import ModelMismatchError, axis_of
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.warehouses.sql.upsert import Upsert


@dataclass(frozen=True)
class Staged:
    rows: int | None
    upsert: Upsert
    converted: tuple[Change, ...]
    """Columns whose type changes in all of the table, as the plan foresaw."""
    unforeseen: tuple[Change, ...]
    fit: "_Fit"


@dataclass(frozen=True)
class _Fit:
    """What the table's columns need, and how the staged ones go into them."""

    written: Sequence[Column]
    added: Sequence[Column] = ()
    removed: Sequence[Column] = ()
    retyped: Sequence[Column] = ()
    casts: Mapping[str, str] = field(default_factory=dict)
    others: Sequence[str] = ()


def stage(job: Job, query: str, axis: Axis, live: Sequence[Column]) -> Staged:
    """It leaves the model's table as it is. `live` are that table's columns."""
    table = job.stage_table
    rows = job.warehouse.stage(job.tx, table, query)
    columns = job.columns(table)
    axis_of(job.settings, columns)
    key = job.key(columns)
    job.check_rows(table, axis, key)
    fit = _fit(job, live, columns)
    # One MERGE also finds the rows that go by their key.
    keyed = [table] if job.sql.transactional else [table, job.work.relation]
    nullable = [name for name in key if any(job.has_null(relation, name) for relation in keyed)]
    converted, unforeseen = conversions(job.work, [job.sql.traits.fold(column.name) for column in fit.retyped])
    names, layout = [column.name for column in fit.written], axis if job.settings.partitioned else None
    upsert = Upsert(job.work.relation, table, names, key, nullable, fit.casts, fit.others, axis=layout)
    return Staged(rows, upsert, converted, unforeseen, fit)


def conversions(work: Work, retyped: Sequence[str]) -> tuple[tuple[Change, ...], tuple[Change, ...]]:
    """What new types change in all of the table: first if the plan foresaw it, and else second."""
    foreseen = {name for change in work.changes if not change.within for name in change.columns or retyped}
    changes = merged([Change("code", tuple(sorted(retyped)))])
    return (changes, ()) if foreseen.issuperset(retyped) else ((), changes)


def publish(job: Job, staged: Staged, upsert: Upsert, what: Announcement) -> None:
    fit = staged.fit
    job.audit(job.sql.relation(upsert.stage), upsert)
    if fit.added or fit.removed or fit.retyped:
        with job.journal.publishing(replace(what, atomic=False)):
            job.warehouse.alter(job.tx, upsert.table, fit.added, fit.removed, fit.retyped, job.own, upsert.axis)
    with job.journal.publishing(replace(what, atomic=job.sql.gap_in_upsert(upsert) is None)):
        job.warehouse.upsert(job.tx, upsert)
    unstage(job)


def unstage(job: Job) -> None:
    job.tx.write(job.sql.drop("table", job.stage_table), quietly=True)


def _fit(job: Job, live: Sequence[Column], staged: Sequence[Column]) -> _Fit:
    fold, policy = job.sql.traits.fold, job.settings.on_schema_change
    old, new = ({fold(column.name): column for column in columns} for columns in (live, staged))
    added = [column for name, column in new.items() if name not in old]
    removed = [column for name, column in old.items() if name not in new]
    retyped = [column for name, column in new.items() if name in old and old[name].type != column.type]
    if policy == "fail" and (added or removed or retyped):
        groups = (("added", added), ("removed", removed), ("retyped", retyped))
        told = "; ".join(f"{label} {', '.join(c.name for c in columns)}" for label, columns in groups if columns)
        raise ModelMismatchError(
            f"Its columns changed ({told}) under `on_schema_change fail`. Refresh it fully, or change that key."
        )
    if policy == "sync_all_columns":
        return _Fit(staged, added, removed, retyped)
    casts = {column.name: old[fold(column.name)].type for column in retyped}
    for column in retyped:
        _require_lossless(job, column, casts[column.name])
    others = [column.name for column in removed]
    if policy == "ignore":
        return _Fit([column for column in staged if column not in added], casts=casts, others=others)
    return _Fit(staged, added, casts=casts, others=others)


def _require_lossless(job: Job, column: Column, stored_type: str) -> None:
    """A staged column is converted to the table's type, unless that would round or cut a value."""
    sql, name = job.sql, job.sql.name(column.name)
    differs = f"NOT ({sql.survives(name, column.type, stored_type)})"
    if lost := job.tx.rows(f"SELECT {name} FROM {sql.relation(job.stage_table)} WHERE {differs} LIMIT 1"):
        raise ModelMismatchError(
            f"`{column.name}` is now {column.type}, and `{lost[0][0]}` does not fit the table's {stored_type}."
            " Set `on_schema_change sync_all_columns`, or refresh it fully."
        )
