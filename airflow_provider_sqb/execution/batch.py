"""Commits one batch of a step with its checkpoint: in one transaction, or else under a lease with an intent."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from msgspec import structs

from airflow_provider_sqb.compiler.python import FILLS
from airflow_provider_sqb.errors import PythonError, SqbError
from airflow_provider_sqb.execution.checkpoint.checkpoint import Checkpoint
from airflow_provider_sqb.execution.checkpoint.findings import Findings, findings
from airflow_provider_sqb.execution.checkpoint.intents import Intents, lost
from airflow_provider_sqb.execution.writing import write
from airflow_provider_sqb.execution.writing.job import Job, Journal, Written
from airflow_provider_sqb.execution.writing.own_views import OwnViews
from airflow_provider_sqb.execution.writing.staging import conversions
from airflow_provider_sqb.partitions.spans import EVERYTHING
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.state.lease import Lease
from airflow_provider_sqb.state.records import Intent
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.transaction import Log, Transaction

T = TypeVar("T")


def run_batch(backend: Backend, plan: Plan, step: Step, log: Log) -> Written | None:
    """None if nothing is left to do."""
    if backend.state_in_warehouse:
        write = partial(in_transaction, backend.warehouse, plan, step)
        return backend.warehouse.atomically(partial(_confirmed, backend.warehouse, write), log)
    with Lease(backend, plan.namespace, step.name) as lease:
        if lease.inherited:
            _sweep(backend.warehouse, step.work)
        lease.tidy = True
        checkpoint = backend.with_store(plan.namespace, partial(_claimed, backend.warehouse, plan, step))
        return _apart(backend, checkpoint, lease, log) if checkpoint else None


def _confirmed(warehouse: Warehouse, write: Callable[[Transaction], T], tx: Transaction) -> T:
    written = write(tx)
    warehouse.confirm(tx)
    return written


def _claimed(warehouse: Warehouse, plan: Plan, step: Step, store: Store) -> Checkpoint | None:
    checkpoint = Checkpoint(store, plan, step, warehouse.sql.traits.fold)
    if checkpoint.done:
        return None
    checkpoint.claim()
    return checkpoint


def in_transaction(warehouse: Warehouse, plan: Plan, step: Step, tx: Transaction) -> Written | None:
    store = Store(warehouse, tx, plan.namespace)
    if (checkpoint := _claimed(warehouse, plan, step, store)) is None:
        return None
    own = OwnViews(lambda action: action(store), warehouse.sql)
    written, found = _write(warehouse, checkpoint, own, Journal(checkpoint.node_state.intent), tx)
    checkpoint.record(written, found)
    return written


def _apart(backend: Backend, checkpoint: Checkpoint, lease: Lease, log: Log) -> Written:
    warehouse, plan, step = backend.warehouse, checkpoint.plan, checkpoint.step
    intents = Intents(backend, plan, step, lease, checkpoint.node_state.intent)
    own = OwnViews(partial(backend.with_store, plan.namespace), warehouse.sql)
    lease.tidy = False
    try:
        write = partial(_write, warehouse, checkpoint, own, intents)
        written, found = warehouse.atomically(
            partial(_confirmed, warehouse, write), intents.counting(log), lease.holder
        )
    except SqbError as error:
        if isinstance(error, PythonError) or not error.retryable:  # else its last statement may yet land
            with suppress(SqbError):
                intents.withdraw()
                if backend.with_store(plan.namespace, lease.renew):  # else what is staged is a successor's
                    _sweep(warehouse, step.work)
                    lease.tidy = True
        raise

    def record(store: Store) -> bool:
        if ours := intents.still_ours(store):
            checkpoint.resume(store)
            checkpoint.record(written, found)
        return ours

    lease.tidy = True
    if not backend.with_store(plan.namespace, record):
        raise lost(step)
    return written


def _sweep(warehouse: Warehouse, work: Work) -> None:
    if tables := warehouse.leftover_tables(work.relations.get(FILLS, work.relation)):
        warehouse.atomically(lambda tx: [tx.write(warehouse.sql.drop("table", table)) for table in tables])


def _write(
    warehouse: Warehouse, checkpoint: Checkpoint, own: OwnViews, journal: Journal, tx: Transaction
) -> tuple[Written, Findings]:
    unsettled = journal.unsettled
    work = _as_it_stands(warehouse, tx, checkpoint.work, unsettled) if unsettled else checkpoint.work
    job = Job(warehouse, tx, work, own.query_of, journal)
    written = write.write(job, checkpoint)
    if written.outcome == "skipped":
        return written, Findings()
    found = findings(warehouse, tx, work, written, checkpoint.sources)
    if not written.shadow:
        job.show(
            found.columns, checkpoint.node_state.shown, again=unsettled is not None or work.pointer_found != "view"
        )
    if work.compare and work.pointer and work.found is None and not work.changes:  # nothing was there to compare with
        written = replace(written, unforeseen=(Change("data"),))
    return _with_earlier_try(written, found, unsettled, checkpoint) if unsettled else written, found


def _as_it_stands(warehouse: Warehouse, tx: Transaction, work: Work, unsettled: Intent) -> Work:
    """An unsettled write may have made the relation, or moved it already."""
    if work.kind == "function" or work.copies_from or work.is_action:
        return work
    places = [
        work.moves_from or work.relation,
        *(unsettled.places if work.found and not work.pointer else ()),
        work.relation,
    ]
    present = warehouse.catalog(tx, places)
    place = next((each for each in places if each in present), None)
    if place is None:
        return structs.replace(work, found=None, moves_from=None)
    return structs.replace(work, found=present[place].kind, moves_from=None if place == work.relation else place)


def _with_earlier_try(written: Written, found: Findings, unsettled: Intent, checkpoint: Checkpoint) -> Written:
    """What that try changed no longer shows as a difference, and readers must still learn of it."""
    work, built = checkpoint.work, checkpoint.node_state.built
    unforeseen = list(unsettled.unforeseen if unsettled.pending_work.work == checkpoint.key else ())
    unforeseen += [Change("data")] if work.compare and not work.changes else []
    if work.write_scope.keeps & (EVERYTHING if unsettled.pending_work.spans is None else unsettled.pending_work.spans):
        unforeseen += (
            unsettled.pending_work.changes if unsettled.pending_work.work != checkpoint.key else ()
        )  # it stays as it landed
    in_place = work.write_scope.mode in ("partitions", "cursor")
    before = dict(map(structs.astuple, built.columns)) if built and in_place else {}
    retyped = [checkpoint.fold(c.name) for c in found.columns if before.get(c.name, c.type) != c.type]
    converted, surprise = conversions(work, retyped)
    changes = None if written.changes is None else merged([*written.changes, *converted])
    return replace(written, changes=changes, unforeseen=merged([*written.unforeseen, *unforeseen, *surprise]))
