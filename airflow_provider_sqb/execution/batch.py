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
from airflow_provider_sqb.execution.write import write_batch
from airflow_provider_sqb.execution.writing.job import Job, Journal, Written
from airflow_provider_sqb.execution.writing.own_views import OwnViews
from airflow_provider_sqb.execution.writing.pointer import show_table
from airflow_provider_sqb.partitions.spans import EVERYTHING
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.plan.work import TableWork, Work
from airflow_provider_sqb.planning.strategies.parts.staging import split_conversions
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
    """Write the batch, and read what its checkpoint must record."""
    unsettled = journal.unsettled
    work = _locate_relation(warehouse, tx, checkpoint.work, unsettled) if unsettled else checkpoint.work
    placement = work.placement
    job = Job(warehouse, tx, work, own.query_of, journal)
    written = write_batch(job, checkpoint)
    if written.outcome == "skipped":
        return written, Findings()
    found = findings(warehouse, tx, work, written, checkpoint.sources)
    if not written.shadow:
        again = unsettled is not None or placement.pointer_found != "view"
        show_table(job, found.columns, checkpoint.node_state.shown, again=again)
    if _rests_on_comparison(work) and placement.pointer and placement.found is None:  # nothing was there to compare
        written = replace(written, unforeseen=(Change("data"),))
    if unsettled:
        written = _with_earlier_try(written, found, unsettled, checkpoint)
    return written, found


def _rests_on_comparison(work: Work) -> bool:
    """Whether only a comparison of the rows can tell readers that the step changed anything."""
    return isinstance(work, TableWork) and work.compare and not work.changes


def _locate_relation(warehouse: Warehouse, tx: Transaction, work: Work, unsettled: Intent) -> Work:
    """Return the work with its relation where it is now. An unsettled write may have made it, or moved it already."""
    placement = work.placement
    if work.kind == "function" or work.is_action or placement.copies_from:
        return work
    places = [placement.old_relation]
    if placement.found and not placement.pointer:
        places += unsettled.places
    places.append(placement.relation)
    present = warehouse.catalog(tx, places)
    for place in places:
        if place in present:
            moves_from = None if place == placement.relation else place
            placement = structs.replace(placement, found=present[place].kind, moves_from=moves_from)
            return structs.replace(work, placement=placement)
    return structs.replace(work, placement=structs.replace(placement, found=None, moves_from=None))


def _with_earlier_try(written: Written, found: Findings, unsettled: Intent, checkpoint: Checkpoint) -> Written:
    """Add what an unsettled write changed. It no longer shows as a difference, and readers must still learn of it."""
    work = checkpoint.work
    earlier = unsettled.pending_work
    unforeseen = list(written.unforeseen)
    if earlier.work == checkpoint.key:
        unforeseen += unsettled.unforeseen
    elif work.write_scope.keeps & (EVERYTHING if earlier.spans is None else earlier.spans):
        unforeseen += earlier.changes  # kept history stays as that write left it
    if _rests_on_comparison(work):
        unforeseen.append(Change("data"))

    built = checkpoint.node_state.built
    retyped = []
    if built and work.write_scope.in_place:
        old_types = {column.name: column.type for column in built.columns}
        for column in found.columns:
            if old_types.get(column.name, column.type) != column.type:
                retyped.append(checkpoint.fold(column.name))
    converted, surprising = split_conversions(work, retyped)
    changes = None if written.changes is None else merged([*written.changes, *converted])
    return replace(written, changes=changes, unforeseen=merged([*unforeseen, *surprising]))
