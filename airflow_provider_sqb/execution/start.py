"""What a run writes before its first step: schemas, the state tables, snapshots, debts, amendments and marks."""

from collections.abc import Sequence

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.errors import TransientError, WarehouseError
from airflow_provider_sqb.execution.checkpoint.metrics import record_metrics
from airflow_provider_sqb.execution.environments.activity import record_environment
from airflow_provider_sqb.execution.environments.pointers import point
from airflow_provider_sqb.partitions.spans import NOTHING
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.work import Advance, Amendment, Debt, Observation, Pending
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.records import Namespace, Record
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.state.versions import spent
from airflow_provider_sqb.warehouses.transaction import Transaction

_REMEMBERED = 200
"""Restatements of one model whose repeats are recognised."""


def start(backend: Backend, plan: Plan) -> Plan:
    """Returns the plan with nothing left to record. Doing it twice does no harm."""

    def record(store: Store) -> None:
        if plan.pending.versioned:
            record_environment(store, plan)
        for observation in plan.pending.observations:
            _record_snapshot(store, observation, plan.plan_id)
        for debt in plan.pending.debts:
            _record_debt(store, debt, plan)
            _pass_on(store, debt, plan)
        for amendment in plan.pending.amendments:
            _record_amendment(store, amendment, plan.plan_id)
        for advance in plan.pending.advances:
            _record_advance(store, advance)
        if not plan.promotes:  # a promotion records them once it has succeeded
            record_metrics(store, plan.pending.metrics)

    if plan.models or plan.audits or plan.pending:
        shown = {pointer.shown.view.schema for pointer in plan.pending.pointers if pointer.shown}
        make_room(backend, plan.namespace, shown.union(*(step.work.schemas for step in plan.models)))
    if plan.pending:
        backend.with_store(plan.namespace, record)
        point(backend, plan.namespace, plan.pending.pointers)
    return structs.replace(plan, pending=Pending())


def remember(backend: Backend, namespace: Namespace, observations: Sequence[Observation]) -> None:
    """Records snapshots outside any plan."""

    def record(store: Store) -> None:
        for observation in observations:
            _record_snapshot(store, observation, "")

    if observations:
        backend.with_store(namespace, record)


def make_room(backend: Backend, namespace: Namespace, schemas: set[str], attempts: int = 3) -> None:
    """State comes first, so that nothing is written where it could not be recorded."""

    def in_warehouse(tx: Transaction, _: None) -> None:
        if schemas:
            backend.warehouse.make_schemas(tx, schemas)

    try:
        backend.states.create()
        backend.then(namespace, lambda store: store.create(outside=not backend.together), in_warehouse)
    except WarehouseError as error:
        # Another run may have created the same things a moment ago.
        if attempts == 1 or isinstance(error, TransientError):
            raise type(error)(f"The project's schemas and state cannot be created: {error}") from None
        make_room(backend, namespace, schemas, attempts - 1)


def _record_snapshot(store: Store, seen: Observation, plan_id: str) -> None:
    """If another run recorded first, its record stands. Our steps then account for it only if it is the same."""
    head = store.lock(seen.name)
    if head.seq == seen.mark.seq:
        record = Record(
            name=seen.name,
            seq=head.seq + 1,
            kind="snapshot",
            at=clock.now(),
            plan_id=plan_id,
            work=seen.mark.work,
            changes=seen.changes,
        )
        store.append(structs.replace(head, snapshot=seen.snapshot, version=seen.mark.work or head.version), record)


def _pass_on(store: Store, debt: Debt, plan: Plan) -> None:
    """What is restated in prod is as wrong in every environment that has its own."""
    for environment in store.environments().keys() - {PROD} if store.environment == PROD else ():
        head = store.of(environment).heads([debt.name]).get(debt.name)
        if head and (debt.source or (head.built and not head.borrowed)):
            _record_debt(store.of(environment), debt, structs.replace(plan, models=()))


def _record_debt(store: Store, debt: Debt, plan: Plan) -> None:
    """A model owes the work itself. For a source it is a change like any other, which its readers then owe."""
    former = next((step.work.formerly for step in plan.models if step.name == debt.name), None)
    head, owed = store.lock(former or debt.name), debt.owed
    if owed.id in head.restated:
        return
    changes = owed.changes if debt.source else ()
    record = Record(
        name=head.name,
        seq=head.seq + 1,
        kind="restatement",
        at=clock.now(),
        plan_id=plan.plan_id,
        work=debt.work,
        changes=changes,
    )
    if head.snapshot and debt.source:  # its readers now delete what expired there
        gone = NOTHING if owed.spans is None else head.snapshot.gone - owed.spans
        head = structs.replace(head, snapshot=structs.replace(head.snapshot, gone=gone))
    head = structs.replace(
        head, restated=(*head.restated[-_REMEMBERED:], owed.id), retired=tuple(map(spent, head.retired))
    )
    store.append(
        structs.replace(head, version=debt.work) if debt.source else structs.replace(head, owed=(*head.owed, owed)),
        record,
    )


def _record_amendment(store: Store, amendment: Amendment, plan_id: str) -> None:
    head, definition = store.lock(amendment.name), amendment.definition
    if head.built and head.built.seq == amendment.base and head.built.definition != definition.digest:
        seq, now = head.seq + 1, clock.now()
        built = structs.replace(head.built, definition=definition.digest, definition_seq=seq)
        record = Record(name=head.name, seq=seq, kind="amendment", at=now, plan_id=plan_id, definition=definition)
        store.append(structs.replace(head, built=built), record)


def _record_advance(store: Store, advance: Advance) -> None:
    """It changes what no plan decides, so it leaves no record."""
    head = store.lock(advance.name)
    if head.built and head.built.seq == advance.base:
        marks = {name: max(seq, advance.marks.get(name, seq)) for name, seq in head.built.marks.items()}
        store.save(structs.replace(head, built=structs.replace(head.built, marks=marks)))
