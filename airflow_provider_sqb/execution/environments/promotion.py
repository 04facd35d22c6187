"""Runs a promotion: in one transaction where the warehouse holds state, and else table by table."""

from functools import partial

from msgspec import structs

from airflow_provider_sqb.errors import InDoubtError, SqbError, WarehouseError
from airflow_provider_sqb.execution.batch import in_transaction
from airflow_provider_sqb.execution.environments.activity import hold_for_promotion
from airflow_provider_sqb.execution.environments.pointers import apply_pointers
from airflow_provider_sqb.execution.results import Listener, Outcome, RunResult
from airflow_provider_sqb.execution.runner import run_plan
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.plan.start_records import Pointer
from airflow_provider_sqb.planning.steps.pointers import shown
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.interrupts import interruptibly
from airflow_provider_sqb.warehouses.transaction import Transaction


def promote(backend: Backend, plan: Plan, environment: str, threads: int, listener: Listener) -> RunResult:
    """Afterwards the environment shows prod's tables, which are now the same."""
    if backend.state_in_warehouse:
        at_once = partial(_all_at_once, backend, plan, listener)
        result = interruptibly(backend.warehouse, at_once) if plan.models else RunResult(())
        if not result.errors:
            audited = run_plan(backend, structs.replace(plan, models=()), threads, listener, None)
            result = structs.replace(result, audits=audited.audits)
    else:
        backend.with_store(plan.namespace, lambda store: hold_for_promotion(store.of(environment), plan))
        result = run_plan(backend, plan, threads, listener, None)
    theirs = structs.replace(plan.namespace, environment=environment)
    apply_pointers(backend, theirs, backend.with_store(theirs, _handed_back))
    return result


def _handed_back(store: Store) -> list[Pointer]:
    """The environment's views that have yet to show prod's. Some may be left from a promotion that was cut short."""
    prods, found = store.of(PROD).all_node_states(), []
    for name, node_state in store.all_node_states().items():
        prod = prods.get(name)
        if (
            prod
            and node_state.borrowed
            and node_state.built
            and node_state.shown
            and node_state.fork
            and node_state.fork.version == prod.version
        ):
            wanted = shown(node_state, node_state.shown.view, prod)
            found += [Pointer(name, node_state.built.seq, wanted)] if wanted != node_state.shown else []
    return found


def _all_at_once(backend: Backend, plan: Plan, listener: Listener) -> RunResult:
    at = 0

    def write(tx: Transaction) -> list[Outcome]:
        nonlocal at
        outcomes = []
        for at, step in enumerate(plan.models):  # noqa: B007
            written = in_transaction(backend.warehouse, plan, step, tx)
            outcomes.append(
                Outcome(step.name, "built" if written else "already_done", written.rows if written else None)
            )
        return outcomes

    try:
        outcomes = backend.warehouse.atomically(write, lambda sql: listener.statement(plan.models[at], sql))
    except SqbError as error:
        step = plan.models[at]
        failure = Outcome(step.name, "failed", error=type(error)(_told(step, error)))
        outcomes = [failure if each is step else Outcome(each.name, "blocked") for each in plan.models]
    for step, outcome in zip(plan.models, outcomes, strict=True):
        listener.finished(step, outcome)
    return RunResult(tuple(outcomes))


def _told(step: Step, error: SqbError) -> str:
    if isinstance(error, InDoubtError):
        return f"The commit got no answer: {error}\nEither all was promoted, or nothing. Promote again."
    cause = f"{step.work.path}:{step.work.line}: `{step.name}` failed: " * isinstance(error, WarehouseError)
    return f"{cause}{error}\nNothing was promoted."
