"""Runs one step. Each batch is a transaction: lock, check the checkpoint, write and record."""

import time
from functools import partial

from airflow_provider_sqb.errors import SqbError, WarehouseError
from airflow_provider_sqb.execution.checkpoint import Checkpoint
from airflow_provider_sqb.execution.results import Listener, Outcome, Status
from airflow_provider_sqb.execution.writing.cursor import write_cursor
from airflow_provider_sqb.execution.writing.job import Job, Written
from airflow_provider_sqb.execution.writing.partitions import write_partitions
from airflow_provider_sqb.execution.writing.rebuild import write_rebuild
from airflow_provider_sqb.execution.writing.whole import write_whole
from airflow_provider_sqb.partitions.spans import NOTHING
from airflow_provider_sqb.planning.plan import Plan, Step
from airflow_provider_sqb.state.axes import Misfit, axis_of
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.transaction import Transaction


def run_step(warehouse: Warehouse, plan: Plan, step: Step, listener: Listener) -> Outcome:
    began, batches = time.monotonic(), list[Written]()
    failure: SqbError | None = None
    try:
        while written := warehouse.atomically(
            partial(_batch, warehouse, plan, step), partial(listener.statement, step)
        ):
            batches.append(written)
            if written.remaining or len(batches) > 1:
                listener.batch(step, len(batches), len(batches) + written.batches_left)
            if not written.remaining:
                break
    except (WarehouseError, Misfit) as error:
        state = f"after {len(batches)} of its batches, where it will resume" if batches else "and is as it was"
        failure = type(error)(f"{step.work.path}:{step.work.line}: `{step.name}` failed, {state}: {error}")
    except SqbError as error:
        failure = error
    counts = [written.rows for written in batches if written.rows is not None]
    status: Status = "failed" if failure else "built" if batches else "already_done"
    return Outcome(step.name, status, sum(counts) if counts else None, round(time.monotonic() - began, 3), failure)


def _batch(warehouse: Warehouse, plan: Plan, step: Step, tx: Transaction) -> Written | None:
    """None if nothing is left to do."""
    checkpoint = Checkpoint(warehouse, tx, plan, step)
    if checkpoint.done:
        return None
    checkpoint.claim()
    written = _write(Job(warehouse, tx, step.work, checkpoint.own_view), checkpoint)
    checkpoint.record(written)
    return written


def _write(job: Job, checkpoint: Checkpoint) -> Written:
    work, head, mode = job.work, checkpoint.head, job.work.portion.mode
    if mode == "whole" and (
        work.portion.keeps or work.portion.keeps_older or (job.settings.partitioned and job.settings.batch_size)
    ):
        return write_rebuild(job, head.shadow, checkpoint.blank_shadow(job.query_axis))
    if head.shadow:
        job.tx.write(job.sql.drop("table", head.shadow.relation))
    if not checkpoint.continues:
        job.move()
        if work.new_key and mode != "whole":
            columns = job.columns(work.relation)
            job.check_rows(work.relation, axis_of(job.settings, columns), job.key(columns))
    if mode == "partitions":
        return write_partitions(job, checkpoint.remaining())
    if mode == "cursor":
        return write_cursor(job)
    if mode == "nothing":
        return Written(spans=NOTHING)
    return write_whole(
        job, comparable=work.found == "table" and head.built is not None and head.built.materialized != "view"
    )


def commit_plan(warehouse: Warehouse, plan: Plan, tx: Transaction) -> None:
    """Records every step as done, because its SQL was run elsewhere."""
    tables = warehouse.catalog(tx, [step.work.relation for step in plan.models])
    for step in plan.models:
        work = step.work
        if work.relation not in tables and not work.definition.signature:
            raise SqbError(f"{work.relation} does not exist, so `{step.name}` cannot be committed. Run its SQL first.")
        checkpoint = Checkpoint(warehouse, tx, plan, step)
        if not checkpoint.done:
            checkpoint.claim()
            if checkpoint.head.shadow:
                tx.write(warehouse.sql.drop("table", checkpoint.head.shadow.relation))
            checkpoint.record(
                Written(spans=~work.portion.keeps if work.portion.mode == "whole" else work.portion.spans),
                observed=False,
            )
