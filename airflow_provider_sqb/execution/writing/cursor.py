"""Writes a cursor model's new rows, and the ranges that it replays."""

from dataclasses import replace

from airflow_provider_sqb.execution.writing.job import Announcement, Job, Written
from airflow_provider_sqb.execution.writing.staging import publish, stage
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import NOTHING, NULL, OPEN, Spans
from airflow_provider_sqb.planning.strategies.queries import cursor_cap, cursor_clear, cursor_range
from airflow_provider_sqb.state.axes import ModelMismatchError, axis_of
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.records import Intent
from airflow_provider_sqb.warehouses.sql.narrowing import CursorRange


def write_cursor(job: Job) -> Written:
    """The table's highest value is read here, under the lock. A redo starts where the unsettled write did."""
    work, sql, live = job.work, job.sql, job.columns(job.work.relation)
    axis, redone = axis_of(job.settings, live), job.journal.unsettled
    redone = redone if redone and redone.by_cursor and axis.along(redone.pending_work.axis) else None
    highest = sql.text(f"max({sql.name(axis.column)})", axis.kind)
    text = redone.high if redone else job.tx.value(f"SELECT {highest} FROM {sql.relation(work.relation)}")
    kind = next(column.type for column in live if column.name == axis.column)
    start = None if text is None else sql.from_text(text, axis.kind, kind)
    taken = cursor_range(sql, work, axis, start, _cap(job, axis, kind))
    if taken.back and axis.kind == "text":
        raise ModelMismatchError(
            f"`{axis.column}` is text, so nothing can be counted back from it. Cast it to a date or a time."
        )
    staged = stage(job, taken.query(work.query), axis, live)
    high = axis.read(text)
    spans = work.write_scope.spans | Spans.between(-OPEN if high is None else high - taken.back) | NULL
    # The table was not as state had it, if the step began earlier than its plan expected.
    planned = (change.extent(sql.traits.fold(axis.column), axis.line) for change in work.changes)
    surprise = any(extent is not None and spans - extent for extent in planned)
    unforeseen = (*staged.unforeseen, *([Change("data")] if surprise else []))
    replayed = work.write_scope.spans | (NOTHING if work.write_scope.back is None else spans - NULL)
    merge = job.settings.incremental_strategy == "merge"
    upsert = replace(staged.upsert, clear=_clear(job, taken, undoes=_undoes(job, redone)), merge=merge)
    publish(job, staged, upsert, Announcement(replayed, axis, unforeseen, by_cursor=True, high=text))
    fresh = (
        spans - Spans.between(end=high - taken.back + 1) | work.write_scope.spans
        if high is not None and taken.exclusive
        else spans
    )
    return Written(staged.rows, fresh, unforeseen=unforeseen)


def _cap(job: Job, axis: Axis, kind: str) -> str | None:
    """With no transaction to hold the inputs still, it is read once."""
    sql, cap = job.sql, cursor_cap(job.sql, job.work)
    if cap is None or sql.transactional:
        return cap
    text = job.tx.value(f"SELECT {sql.text(sql.cast(cap, kind), axis.kind)}")
    return sql.cast("NULL", kind) if text is None else sql.from_text(text, axis.kind, kind)


def _undoes(job: Job, redone: Intent | None) -> bool:
    """A row with a key may have replaced an older one. So it stays, unless it came of an edit that may be gone."""
    return redone is not None and (
        not job.settings.key or any(each.cause == "code" for each in redone.pending_work.changes)
    )


def _clear(job: Job, taken: CursorRange, *, undoes: bool) -> str | None:
    """Whatever lies past the old highest value can only be from the write that is done again."""
    column = job.sql.name(taken.axis.column)
    nulls = not job.settings.key and job.has_null(job.stage_table, taken.axis.column)
    clear = cursor_clear(taken, job.work, "TRUE" if nulls else "FALSE")
    if not undoes:
        return clear
    past = f"{column} > {taken.high}" if taken.high else f"{column} IS NOT NULL"
    return f"({clear}) OR {past}" if clear else past
