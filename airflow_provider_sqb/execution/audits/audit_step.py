"""Runs an audit that is work in itself, and records its result."""

import time
from collections.abc import Iterable, Mapping, Sequence

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.execution.audits.auditor import AuditError, Auditor
from airflow_provider_sqb.execution.results import AuditResult, Outcome
from airflow_provider_sqb.plan.audit_work import AuditStep, AuditWork
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.quality import Checked, Verdict
from airflow_provider_sqb.state.records import NodeState, Record
from airflow_provider_sqb.state.store import Store


def run_audit(backend: Backend, plan: Plan, audit: AuditStep) -> Outcome:
    """What it reads is named before it reads, so that rows which land meanwhile call for it again."""
    began, work, results = time.monotonic(), audit.work, list[AuditResult]()

    def record(store: Store) -> None:
        node_state = store.lock(audit.task)
        entry = Record(
            name=node_state.name,
            seq=node_state.seq + 1,
            kind="audit",
            at=clock.now(),
            plan_id=plan.plan_id,
            audits=verdicts(results),
        )
        store.append(
            structs.replace(node_state, audits=node_state.audits | checked([work], results, known, entry.seq)), entry
        )

    error: SqbError | None
    try:
        if backend.with_store(plan.namespace, lambda store: _has_passed(store, audit)):
            return Outcome(audit.name, "passed", audits=(AuditResult(audit.name, "passed"),))
        known = backend.with_store(plan.namespace, lambda store: identities(store, [work]))
        results += backend.warehouse.atomically(lambda tx: Auditor(backend.warehouse, tx, audit.rows).results([work]))
        backend.with_store(plan.namespace, record)
        error = AuditError.of(results)
    except SqbError as raised:
        error = type(raised)(f"The audit `{audit.name}` cannot be run: {raised}")
    error = error and type(error)(f"{work.path}:{work.line}: {error}")
    seconds = round(time.monotonic() - began, 3)
    return Outcome(audit.name, "failed" if error else "passed", None, seconds, error, tuple(results))


def _has_passed(store: Store, audit: AuditStep) -> bool:
    """Since the plan was made, as in its model's own step. One that reads other tables too is run anyway."""
    last = store.node_states([audit.task]).get(audit.task, NodeState(audit.task)).audits.get(audit.name)
    if not last or last.seq <= audit.seq or audit.work.others or audit.reason == "requested":
        return False
    return (last.status, last.definition) == ("passed", audit.work.definition)


def identities(store: Store, audits: Sequence[AuditWork]) -> dict[str, str]:
    node_states = store.node_states({name for audit in audits for name in audit.others})
    versions = {name: node_state.version for name, node_state in node_states.items()}
    return {audit.name: audit.identity(versions) for audit in audits}


def checked(
    audits: Sequence[AuditWork], results: Iterable[AuditResult], known: Mapping[str, str], seq: int
) -> dict[str, Checked]:
    works = {audit.name: audit for audit in audits}
    ran = ((works[each.name], each) for each in results)
    return {
        work.name: Checked(work.definition, known[work.name], each.status, each.rows, seq, work.text)
        for work, each in ran
    }


def verdicts(results: Iterable[AuditResult]) -> dict[str, tuple[Verdict, int]]:
    return {result.name: (result.status, result.rows) for result in results}
