"""Replaces one batch of partitions."""

from dataclasses import replace

from airflow_provider_sqb.execution.writing.job import Job, Written
from airflow_provider_sqb.execution.writing.staging import Staged, stage, unstage
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.batches import batch_count, next_batch
from airflow_provider_sqb.partitions.spans import NOTHING, Spans
from airflow_provider_sqb.state.axes import axis_of
from airflow_provider_sqb.state.changes import Change, Extent, merged
from airflow_provider_sqb.warehouses import ranges
from airflow_provider_sqb.warehouses.portions import partition_query


def write_partitions(job: Job, remaining: Spans) -> Written:
    work, size = job.work, job.settings.batch_size
    axis = axis_of(job.settings, job.columns(work.relation))
    batch = spans = next_batch(remaining, work.portion.known, axis, size)
    staged = first = stage(job, partition_query(job.sql, work.query, axis, spans), axis)
    # A key that the table has in another partition either moved here or is a duplicate. Staging both tells.
    while others := (homes := _other_homes(job, staged, axis, spans)) - work.portion.keeps:
        unstage(job)
        spans |= others
        staged = stage(job, partition_query(job.sql, work.query, axis, spans), axis)
    # Expired partitions cannot be staged, so those lose just the keys that have left them.
    for statement in (staged.upsert if homes else replace(staged.upsert, key=())).statements(
        ranges.within(job.sql, axis, spans)
    ):
        job.tx.write(statement)
    unstage(job)

    def placed(change: Change, where: Spans) -> Change:
        return change.confined(Extent(job.sql.traits.fold(axis.column), axis.line, where))

    left = remaining - batch
    return Written(
        rows=staged.rows,
        spans=spans,
        remaining=left,
        batches_left=batch_count(left & work.portion.known, axis, size) if left else 0,
        changes=merged([*(placed(change, batch) for change in work.changes), *first.converted]),
        unforeseen=merged([*first.unforeseen, placed(Change("data"), (spans | homes) - work.portion.spans)]),
    )


def _other_homes(job: Job, staged: Staged, axis: Axis, spans: Spans) -> Spans:
    upsert = staged.upsert
    if not upsert.key or axis.column in upsert.key:
        return NOTHING
    test = f"({ranges.within(job.sql, axis, ~spans)}) AND {upsert.is_staged}"
    rows = job.tx.rows(
        f"SELECT DISTINCT CAST({ranges.bucket(job.sql, axis)} AS TEXT) FROM {upsert.target} WHERE {test}"
    )
    return ranges.partitions_at((row[0] for row in rows), axis) - spans
