"""Writes a cursor model's new rows, and the ranges that it replays."""

from airflow_provider_sqb.execution.writing.job import Job, Written
from airflow_provider_sqb.execution.writing.staging import stage, unstage
from airflow_provider_sqb.partitions.spans import NULL, OPEN, Spans
from airflow_provider_sqb.planning.by_hand import cursor_clear, cursor_range
from airflow_provider_sqb.state.axes import Misfit, axis_of
from airflow_provider_sqb.state.changes import Change


def write_cursor(job: Job) -> Written:
    """The table's highest value is read here, under the lock."""
    work, sql, live = job.work, job.sql, job.columns(job.work.relation)
    axis = axis_of(job.settings, live)
    text = job.tx.value(f"SELECT CAST(max({sql.name(axis.column)}) AS TEXT) FROM {sql.relation(work.relation)}")
    kind = "TEXT" if axis.kind == "text" else next(column.type for column in live if column.name == axis.column)
    taken = cursor_range(sql, work, axis, None if text is None else f"CAST({sql.literal(text)} AS {kind})")
    if taken.back and axis.kind == "text":
        raise Misfit(f"`{axis.column}` is text, so nothing can be counted back from it. Cast it to a date or a time.")
    staged = stage(job, taken.query(work.query), axis)
    for statement in staged.upsert.statements(
        cursor_clear(taken, work), merge=job.settings.incremental_strategy == "merge"
    ):
        job.tx.write(statement)
    unstage(job)
    high = axis.read(text)
    spans = work.portion.spans | Spans.between(-OPEN if high is None else high - taken.back) | NULL
    # The table was not as state had it, if the step began earlier than its plan expected.
    planned = (change.extent(sql.traits.fold(axis.column), axis.line) for change in work.changes)
    surprise = any(extent is not None and spans - extent for extent in planned)
    fresh = (
        spans - Spans.between(end=high - taken.back + 1) | work.portion.spans
        if high is not None and taken.exclusive
        else spans
    )
    return Written(staged.rows, fresh, unforeseen=(*staged.unforeseen, *([Change("data")] if surprise else [])))
