"""Chooses how a batch is written, and runs its hooks around that."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from airflow_provider_sqb.execution.checkpoint.checkpoint import Checkpoint
from airflow_provider_sqb.execution.python.nodes import context, write_python
from airflow_provider_sqb.execution.writing.cursor import write_cursor
from airflow_provider_sqb.execution.writing.hooks import run_hooks
from airflow_provider_sqb.execution.writing.job import Job, Written
from airflow_provider_sqb.execution.writing.partitions import write_partitions
from airflow_provider_sqb.execution.writing.ready import write_ready
from airflow_provider_sqb.execution.writing.rebuild import write_rebuild
from airflow_provider_sqb.execution.writing.whole import write_whole
from airflow_provider_sqb.partitions.spans import NOTHING
from airflow_provider_sqb.project.models.quality import Hook
from airflow_provider_sqb.state.axes import axis_of
from airflow_provider_sqb.state.changes import Change


def write(job: Job, checkpoint: Checkpoint) -> Written:
    """The first of a step's batches follows its pre-hooks, and the last comes before its post-hooks."""
    work, shadow, ctx = job.work, checkpoint.node_state.shadow, partial(context, job, checkpoint.plan, checkpoint.step)
    if work.write_scope.mode == "nothing":
        return _by_mode(job, checkpoint)
    before, after = work.hooks
    if not (checkpoint.continues or (shadow and shadow.work == checkpoint.key and shadow != shadow.abandoned())):
        run_hooks(job, before, ctx)
    if work.definition.code and not (work.ready and work.ready.built):
        written = write_python(job, ctx(), checkpoint.remaining(), partial(_by_mode, checkpoint=checkpoint))
    else:
        written = _by_mode(job, checkpoint)
    if written.outcome == "skipped":
        return replace(written, changes=(Change("data"),) * _may_rewrite(work.definition.settings.pre_hooks))
    if not written.remaining:
        run_hooks(job, after, ctx)
        if work.kind == "table" and _may_rewrite(work.definition.settings.post_hooks) and not work.ready:
            replace(job, audited=[]).audit(job.sql.relation(work.relation))
    return replace(written, audits=tuple(job.audited))


def _may_rewrite(hooks: Sequence[Hook]) -> bool:
    return any(hook.may_rewrite for hook in hooks)


def _by_mode(job: Job, checkpoint: Checkpoint) -> Written:
    work, node_state, mode = job.work, checkpoint.node_state, job.work.write_scope.mode
    batched = (
        job.settings.partitioned
        and job.settings.batch_size
        and not (work.ready or work.write_scope.preview or work.definition.code)
    )
    if mode == "whole" and (batched or not work.write_scope.anew):
        return write_rebuild(job, node_state.shadow, checkpoint.blank_shadow(job.query_axis))
    if node_state.shadow:
        job.tx.write(job.sql.drop("table", node_state.shadow.relation))
    if work.ready and work.ready.built:
        return write_ready(job, work.ready.built)
    if not checkpoint.continues:
        if work.new_key and mode != "whole":
            table = work.moves_from or work.copies_from or work.relation
            columns = job.columns(table)
            job.check_rows(table, axis_of(job.settings, columns), job.key(columns))
        job.move()
    if mode == "partitions":
        return write_partitions(job, checkpoint.remaining())
    if mode == "cursor":
        return write_cursor(job)
    if mode == "nothing":
        return Written(spans=NOTHING)
    was_table = work.found == "table" and node_state.built is not None and node_state.built.materialized != "view"
    return write_whole(job, comparable=was_table and job.journal.unsettled is None)
