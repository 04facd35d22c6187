"""Replaces one batch of partitions."""

from dataclasses import replace

from airflow_provider_sqb.execution.writing.job import Announcement, Job, Written
from airflow_provider_sqb.execution.writing.staging import Staged, publish, stage, unstage
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.batches import batch_count, next_batch
from airflow_provider_sqb.partitions.spans import NOTHING, Spans
from airflow_provider_sqb.state.axes import axis_of
from airflow_provider_sqb.state.changes import Change, Extent, merged
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.sql.narrowing import partition_query


def write_partitions(job: Job, remaining: Spans) -> Written:
    work, size, live = job.work, job.settings.batch_size, job.columns(job.work.relation)
    axis = axis_of(job.settings, live)
    batch = spans = next_batch(remaining, work.write_scope.known, axis, size)
    staged = stage(job, partition_query(job.sql, work.query, axis, spans), axis, live)
    # A key that the table has in another partition either moved here or is a duplicate. Staging both tells.
    while others := (homes := _other_homes(job, staged, axis, spans)) - work.write_scope.keeps:
        unstage(job)
        spans |= others
        staged = stage(job, partition_query(job.sql, work.query, axis, spans), axis, live)

    def placed(change: Change, where: Spans) -> Change:
        return change.confined(Extent(job.sql.traits.fold(axis.column), axis.line, where))

    unforeseen = merged([*staged.unforeseen, placed(Change("data"), (spans | homes) - work.write_scope.spans)])
    # Expired partitions cannot be staged, so those lose just the keys that have left them.
    upsert = replace(staged.upsert, key=staged.upsert.key if homes else (), clear=ranges.within(job.sql, axis, spans))
    publish(job, staged, upsert, Announcement(spans, axis, unforeseen))
    left = remaining - batch
    return Written(
        rows=staged.rows,
        spans=spans,
        remaining=left,
        batches_left=batch_count(left & work.write_scope.known, axis, size) if left else 0,
        changes=merged([*(placed(change, batch) for change in work.changes), *staged.converted]),
        unforeseen=unforeseen,
    )


def _other_homes(job: Job, staged: Staged, axis: Axis, spans: Spans) -> Spans:
    upsert, sql = staged.upsert, job.sql
    if not upsert.key or axis.column in upsert.key:
        return NOTHING
    test = f"({ranges.within(sql, axis, ~spans)}) AND {upsert.is_staged(sql)}"
    rows = job.tx.rows(ranges.by_partition(sql, axis, f"{sql.relation(upsert.table)} AS sqb_old", test))
    return ranges.partitions_at((row[0] for row in rows), axis) - spans
