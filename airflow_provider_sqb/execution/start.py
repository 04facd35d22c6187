"""What a run writes before its first step: schemas, the state tables, snapshots and amendments."""

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.errors import TransientError, WarehouseError
from airflow_provider_sqb.planning.plan import Plan
from airflow_provider_sqb.planning.work import Amendment, Observation
from airflow_provider_sqb.state.records import Record
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.state.tables import SCHEMA
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.transaction import Transaction


def start(warehouse: Warehouse, plan: Plan) -> Plan:
    """Returns the plan with nothing left to record. Doing it twice does no harm."""

    def record(tx: Transaction) -> None:
        store = Store(warehouse, tx, plan.namespace)
        for observation in plan.observations:
            _record_snapshot(store, observation, plan.plan_id)
        for amendment in plan.amendments:
            _record_amendment(store, amendment, plan.plan_id)

    if plan.models or plan.observations:
        _make_room(warehouse, plan)
    if plan.observations or plan.amendments:
        warehouse.atomically(record)
    return structs.replace(plan, observations=(), amendments=())


def _make_room(warehouse: Warehouse, plan: Plan, attempts: int = 3) -> None:
    def create(tx: Transaction) -> None:
        wanted = {SCHEMA, *(step.work.relation.schema for step in plan.models)}
        for schema in sorted(wanted - warehouse.schemas(tx)):
            tx.write(warehouse.sql.create_schema(schema))
        if not (store := Store(warehouse, tx, plan.namespace)).exists():
            store.create()

    try:
        warehouse.atomically(create)
    except WarehouseError as error:
        # Another run may have created the same things a moment ago.
        if attempts == 1 or isinstance(error, TransientError):
            raise type(error)(f"The project's schemas and state cannot be created: {error}") from None
        _make_room(warehouse, plan, attempts - 1)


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
        store.append(structs.replace(head, snapshot=seen.snapshot, version=seen.mark.work), record)


def _record_amendment(store: Store, amendment: Amendment, plan_id: str) -> None:
    head, definition = store.lock(amendment.name), amendment.definition
    if head.built and head.built.seq == amendment.base and head.built.definition != definition.digest:
        seq, now = head.seq + 1, clock.now()
        built = structs.replace(head.built, definition=definition.digest, definition_seq=seq)
        record = Record(name=head.name, seq=seq, kind="amendment", at=now, plan_id=plan_id, definition=definition)
        store.append(structs.replace(head, built=built), record)
