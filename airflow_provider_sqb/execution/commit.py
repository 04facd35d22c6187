"""Records a plan as done, because its SQL was run elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from airflow_provider_sqb.errors import SqbError, StateMovedError
from airflow_provider_sqb.execution.checkpoint.checkpoint import Checkpoint
from airflow_provider_sqb.execution.checkpoint.findings import Findings, findings
from airflow_provider_sqb.execution.start import start
from airflow_provider_sqb.execution.writing.job import Written
from airflow_provider_sqb.partitions.spans import NOTHING
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.plan.write_scope import AllRows, CursorRows, PartitionRows
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.records import Namespace
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.transaction import Transaction

T = TypeVar("T")


def commit_plan(backend: Backend, plan: Plan, foreseen: Sequence[Findings] | None, version: int | None) -> Plan:
    """All of its steps, or none, and only if state is at the version. With `foreseen`, no warehouse is asked."""
    warehouse = backend.warehouse

    def look(tx: Transaction) -> list[Findings]:
        tables = warehouse.catalog(tx, [step.work.relation for step in plan.models])
        for step in plan.models:
            if step.work.relation not in tables and step.work.kind != "function" and not step.work.is_action:
                raise SqbError(
                    f"{step.work.relation} does not exist, so `{step.name}` cannot be committed. Run its SQL first."
                )
        return [findings(warehouse, tx, step.work, _written(step), None) for step in plan.models]

    def record(store: Store) -> tuple[Plan, list[Relation]]:
        started, shadows = _begin(backend, store, plan, version), []
        for step, each in zip(plan.models, found, strict=True):
            checkpoint = Checkpoint(store, started, step, warehouse.sql.traits.fold)
            if not checkpoint.done:
                checkpoint.claim()
                shadows += [checkpoint.node_state.shadow.relation] if checkpoint.node_state.shadow else []
                checkpoint.record(_written(step), each)
        return started, shadows

    if not (plan.models or plan.start_records):
        return plan
    found = warehouse.atomically(look) if foreseen is None else foreseen
    backend.states.create()
    started, shadows = backend.with_store(plan.namespace, record)
    if shadows and foreseen is None:
        warehouse.atomically(lambda tx: [tx.write(warehouse.sql.drop("table", shadow)) for shadow in shadows])
    return started


def start_offline(backend: Backend, plan: Plan) -> Plan:
    """Like `start`, but it leaves the schemas to the plan's statements."""
    if not plan.start_records:
        return plan
    backend.states.create()
    return backend.with_store(plan.namespace, lambda store: _begin(backend, store, plan, None))


def check_version(found: int, expected: int | None) -> None:
    if expected not in (None, found):
        raise StateMovedError(f"State moved: it is at version {found}, not {expected}. Plan again.")


def _begin(backend: Backend, store: Store, plan: Plan, version: int | None) -> Plan:
    store.create(outside=not backend.state_in_warehouse)
    if version is not None:
        check_version(sum(node_state.seq for node_state in store.all_node_states().values()), version)
    return start(_Inside(backend.warehouse, backend.states, store), plan)


@dataclass(frozen=True)
class _Inside(Backend):
    """State within one transaction that is open already, and has made its tables."""

    store: Store

    def with_store(self, namespace: Namespace, action: Callable[[Store], T]) -> T:
        return action(self.store)

    def then(self, namespace: Namespace, first: Callable[[Store], Any], second: Callable[..., Any]) -> Any:
        """The warehouse is left alone."""
        return first(self.store)


def _written(step: Step) -> Written:
    """Return what the step's printed statements write."""
    scope = step.work.write_scope
    if isinstance(scope, AllRows):
        return Written(spans=~scope.keeps)
    if isinstance(scope, PartitionRows):
        return Written(spans=scope.spans)
    if isinstance(scope, CursorRows):
        return Written(spans=scope.replay)
    return Written(spans=NOTHING)
