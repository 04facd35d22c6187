"""Runs one step, batch after batch."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from traceback import format_exception_only

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.errors import InDoubtError, PythonError, SqbError, WarehouseError
from airflow_provider_sqb.execution.audits.audit_step import verdicts
from airflow_provider_sqb.execution.audits.auditor import AuditError
from airflow_provider_sqb.execution.batch import run_batch
from airflow_provider_sqb.execution.results import AuditResult, Listener, Outcome, Status
from airflow_provider_sqb.execution.writing.job import Written
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.state.axes import ModelMismatchError
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.records import Record
from airflow_provider_sqb.state.store import Store


def run_step(backend: Backend, plan: Plan, step: Step, listener: Listener) -> Outcome:
    began, batches = time.monotonic(), list[Written]()
    failure: SqbError | None = None
    audits: tuple[AuditResult, ...] = ()
    try:
        while written := run_batch(backend, plan, step, partial(listener.statement, step)):
            batches.append(written)
            if written.remaining or len(batches) > 1:
                listener.batch(step, len(batches), len(batches) + written.batches_left)
            if not written.remaining:
                break
    except (WarehouseError, ModelMismatchError, PythonError) as error:
        audits = error.results if isinstance(error, AuditError) else ()
        _note_failure(backend, plan, step, error, audits)
        ending = "failed" if step.work.is_action else f"failed, {_aftermath(backend, plan, step, error, len(batches))}"
        failure = type(error)(f"{step.work.path}:{step.work.line}: `{step.name}` {ending}: {error}")
        failure.__cause__ = _safe_cause(backend, error)
    except SqbError as error:
        failure = error
    counts = [written.rows for written in batches if written.rows is not None]
    status: Status = "failed" if failure else "built" if batches else "already_done"
    status = "skipped" if status == "built" and batches[-1].outcome == "skipped" else status
    audits = _summed([*(result for written in batches for result in written.audits), *audits])
    return Outcome(
        step.name,
        status,
        sum(counts) if counts else None,
        round(time.monotonic() - began, 3),
        failure,
        audits,
        batches[-1].result if batches else None,
    )


def _aftermath(backend: Backend, plan: Plan, step: Step, error: SqbError, batches: int) -> str:
    if isinstance(error, InDoubtError):
        return "though its commit may have landed, which the next run finds out"
    if error.retryable and not (backend.state_in_warehouse or isinstance(error, PythonError)):
        return "and the next run writes it again"
    if not backend.state_in_warehouse and _is_unsettled(backend, plan, step):
        return "and may be partly written, which the next run makes good"
    return f"after {batches} of its batches, where it will resume" if batches else "and is as it was"


def _safe_cause(backend: Backend, error: SqbError) -> BaseException | None:
    """What a project's Python raised, for its traceback, unless a message along that holds a secret."""
    cause = error.__cause__ if isinstance(error, PythonError) else None
    chain, each = list[BaseException](), cause
    while each is not None and each not in chain:
        chain.append(each)
        each = each.__cause__ or each.__context__
    said = "".join(line for each in chain for line in format_exception_only(each))
    return cause if backend.warehouse.masked(said) == said else None


def _summed(results: Sequence[AuditResult]) -> tuple[AuditResult, ...]:
    """One for each audit, over all batches."""
    found: dict[str, AuditResult] = {}
    for result in results:
        last = found.get(result.name)
        worst = result if last is None or result.status != "passed" else last
        found[result.name] = structs.replace(worst, rows=result.rows + (last.rows if last else 0))
    return tuple(found.values())


def _note_failure(backend: Backend, plan: Plan, step: Step, error: SqbError, audits: Sequence[AuditResult]) -> None:
    """Of audits and of Python. An error's text is not kept, since nothing says that it holds no secret."""

    def note(store: Store) -> None:
        node_state, outcome = (
            store.lock(step.name),
            type(error.__cause__ or error).__name__ if step.work.calls else None,
        )
        record = Record(
            name=node_state.name,
            seq=node_state.seq + 1,
            kind="failure",
            at=clock.now(),
            plan_id=plan.plan_id,
            audits=verdicts(audits),
            outcome=outcome,
        )
        store.append(node_state, record)

    if audits or isinstance(error, PythonError):
        with suppress(SqbError):
            backend.with_store(plan.namespace, note)


def _is_unsettled(backend: Backend, plan: Plan, step: Step) -> bool:
    names = [step.name, step.work.formerly or step.name]
    try:
        return any(
            node_state.intent
            for node_state in backend.with_store(plan.namespace, lambda store: store.node_states(names)).values()
        )
    except SqbError:
        return True
