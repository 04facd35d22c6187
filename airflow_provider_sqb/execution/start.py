"""What a run writes before its first step: schemas, the state tables, snapshots, debts, amendments and marks."""

from collections.abc import Sequence

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.errors import TransientError, WarehouseError
from airflow_provider_sqb.execution.checkpoint.metrics import record_metrics
from airflow_provider_sqb.execution.environments.activity import record_environment
from airflow_provider_sqb.execution.environments.pointers import apply_pointers
from airflow_provider_sqb.partitions.spans import NOTHING
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.start_records import Advance, Amendment, NewSnapshot, PlannedRestatement, StartRecords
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
        if plan.start_records.versioned:
            record_environment(store, plan)
        for new_snapshot in plan.start_records.new_snapshots:
            _record_snapshot(store, new_snapshot, plan.plan_id)
        for restatement in plan.start_records.restatements:
            _record_restatement(store, restatement, plan)
            _pass_on(store, restatement, plan)
        for amendment in plan.start_records.amendments:
            _record_amendment(store, amendment, plan.plan_id)
        for advance in plan.start_records.advances:
            _record_advance(store, advance)
        if not plan.promotes:  # a promotion records them once it has succeeded
            record_metrics(store, plan.start_records.metrics)

    if plan.models or plan.audits or plan.start_records:
        shown = {pointer.shown.view.schema for pointer in plan.start_records.pointers if pointer.shown}
        make_room(backend, plan.namespace, shown.union(*(step.work.schemas for step in plan.models)))
    if plan.start_records:
        backend.with_store(plan.namespace, record)
        apply_pointers(backend, plan.namespace, plan.start_records.pointers)
    return structs.replace(plan, start_records=StartRecords())


def remember(backend: Backend, namespace: Namespace, new_snapshots: Sequence[NewSnapshot]) -> None:
    """Records snapshots outside any plan."""

    def record(store: Store) -> None:
        for new_snapshot in new_snapshots:
            _record_snapshot(store, new_snapshot, "")

    if new_snapshots:
        backend.with_store(namespace, record)


def make_room(backend: Backend, namespace: Namespace, schemas: set[str], attempts: int = 3) -> None:
    """State comes first, so that nothing is written where it could not be recorded."""

    def in_warehouse(tx: Transaction, _: None) -> None:
        if schemas:
            backend.warehouse.make_schemas(tx, schemas)

    try:
        backend.states.create()
        backend.then(namespace, lambda store: store.create(outside=not backend.state_in_warehouse), in_warehouse)
    except WarehouseError as error:
        # Another run may have created the same things a moment ago.
        if attempts == 1 or isinstance(error, TransientError):
            raise type(error)(f"The project's schemas and state cannot be created: {error}") from None
        make_room(backend, namespace, schemas, attempts - 1)


def _record_snapshot(store: Store, seen: NewSnapshot, plan_id: str) -> None:
    """If another run recorded first, its record stands. Our steps then account for it only if it is the same."""
    node_state = store.lock(seen.name)
    if node_state.seq == seen.position.seq:
        record = Record(
            name=seen.name,
            seq=node_state.seq + 1,
            kind="snapshot",
            at=clock.now(),
            plan_id=plan_id,
            work=seen.position.work,
            changes=seen.changes,
        )
        store.append(
            structs.replace(node_state, snapshot=seen.snapshot, version=seen.position.work or node_state.version),
            record,
        )


def _pass_on(store: Store, restatement: PlannedRestatement, plan: Plan) -> None:
    """What is restated in prod is as wrong in every environment that has its own."""
    for environment in store.environments().keys() - {PROD} if store.environment == PROD else ():
        node_state = store.of(environment).node_states([restatement.name]).get(restatement.name)
        if node_state and (restatement.source or (node_state.built and not node_state.borrowed)):
            _record_restatement(store.of(environment), restatement, structs.replace(plan, models=()))


def _record_restatement(store: Store, restatement: PlannedRestatement, plan: Plan) -> None:
    """A model owes the work itself. For a source it is a change like any other, which its readers then owe."""
    former = next((step.work.formerly for step in plan.models if step.name == restatement.name), None)
    node_state, pending_work = store.lock(former or restatement.name), restatement.pending_work
    if pending_work.id in node_state.restated:
        return
    changes = pending_work.changes if restatement.source else ()
    record = Record(
        name=node_state.name,
        seq=node_state.seq + 1,
        kind="restatement",
        at=clock.now(),
        plan_id=plan.plan_id,
        work=restatement.work,
        changes=changes,
    )
    if node_state.snapshot and restatement.source:  # its readers now delete what expired there
        gone = NOTHING if pending_work.spans is None else node_state.snapshot.gone - pending_work.spans
        node_state = structs.replace(node_state, snapshot=structs.replace(node_state.snapshot, gone=gone))
    node_state = structs.replace(
        node_state,
        restated=(*node_state.restated[-_REMEMBERED:], pending_work.id),
        retired=tuple(map(spent, node_state.retired)),
    )
    store.append(
        structs.replace(node_state, version=restatement.work)
        if restatement.source
        else structs.replace(node_state, pending_work=(*node_state.pending_work, pending_work)),
        record,
    )


def _record_amendment(store: Store, amendment: Amendment, plan_id: str) -> None:
    node_state, definition = store.lock(amendment.name), amendment.definition
    if node_state.built and node_state.built.seq == amendment.base and node_state.built.definition != definition.digest:
        seq, now = node_state.seq + 1, clock.now()
        built = structs.replace(node_state.built, definition=definition.digest, definition_seq=seq)
        record = Record(name=node_state.name, seq=seq, kind="amendment", at=now, plan_id=plan_id, definition=definition)
        store.append(structs.replace(node_state, built=built), record)


def _record_advance(store: Store, advance: Advance) -> None:
    """It changes what no plan decides, so it leaves no record."""
    node_state = store.lock(advance.name)
    if node_state.built and node_state.built.seq == advance.base:
        positions = {
            name: max(seq, advance.input_positions.get(name, seq))
            for name, seq in node_state.built.input_positions.items()
        }
        store.save(structs.replace(node_state, built=structs.replace(node_state.built, input_positions=positions)))
