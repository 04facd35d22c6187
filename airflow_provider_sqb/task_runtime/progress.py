"""Tells the run's page of a plan, and of how far a task has got with it. The page is never worth a failed task."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

import msgspec

from airflow_provider_sqb.errors import PythonError
from airflow_provider_sqb.execution.results import Listener, Outcome
from airflow_provider_sqb.plugins import notes

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.operators.base import SqbOperator
    from airflow_provider_sqb.plan.audit_work import AuditStep
    from airflow_provider_sqb.plan.plan import Plan, Step

_SECONDS = 2
"""Between two reports."""
_LONGEST_ERROR = 400
_STATUSES = {"built": "done", "passed": "done", "already_done": "unneeded"}


def show_plan(task: SqbOperator, context: Context, plan: Plan, *, refused: bool = False) -> None:
    from airflow_provider_sqb.reports.page import outline, section

    crew = [each for each in task.dag.tasks if getattr(each, "plan_task_id", None) == task.task_id]
    with _at_no_risk(task):
        parts = notes.packed(section(plan.to_dict(), outline(task.workspace.graph), task.task_id))
        for at, text in enumerate(parts):
            context["ti"].xcom_push(notes.PART.format(at), {"plan_id": plan.plan_id, "text": text})
        head = notes.PageHead(
            plan_id=plan.plan_id,
            parts=len(parts),
            steps=tuple(step.name for step in plan.models),
            audits={audit.name: audit.task for audit in plan.audits},
            tasks={name: each.task_id for each in crew if (name := getattr(each, "model", None))},
            builder=next((each.task_id for each in crew if hasattr(each, "threads")), task.task_id),
            refused=refused,
        )
        context["ti"].xcom_push(notes.HEAD, msgspec.json.decode(msgspec.json.encode(head)))


class Reporter(Listener):
    """Passes everything on to another listener, and keeps an entry for each step and audit."""

    def __init__(self, inner: Listener, *, retried: bool) -> None:
        self._inner, self._retried = inner, retried
        self.entries: dict[str, dict[str, dict[str, Any]]] = {"models": {}, "audits": {}}

    def started(self, step: Step) -> None:
        self.entries["models"][step.name] = {"status": "running"}
        self._inner.started(step)

    def statement(self, step: Step, sql: str) -> None:
        self._inner.statement(step, sql)

    def batch(self, step: Step, done: int, total: int) -> None:
        self.entries["models"][step.name] = {"status": "running", "batch": [done, total]}
        self._inner.batch(step, done, total)

    def finished(self, step: Step, outcome: Outcome) -> None:
        self.note("models", outcome)
        self._inner.finished(step, outcome)

    def audited(self, audit: AuditStep, outcome: Outcome) -> None:
        self.note("audits", outcome)
        self._inner.audited(audit, outcome)

    def note(self, kind: str, outcome: Outcome) -> None:
        """Samples of rows, and what Python said, stay in the log."""
        status = "done" if self._retried and outcome.status == "already_done" else outcome.status
        audits = [{"name": a.name, "status": a.status, "rows": a.rows, "unit": a.unit} for a in outcome.audits]
        entry = {
            "status": _STATUSES.get(status, status),
            "rows": outcome.rows,
            "seconds": outcome.seconds,
            "audits": audits,
        }
        if error := outcome.error:
            first = str(error).partition("\n")[0].replace("\0", "")[:_LONGEST_ERROR]
            entry["error"] = "Its Python raised an error." if isinstance(error, PythonError) else first
        self.entries[kind][outcome.name] = entry


@contextmanager
def reporting(task: SqbOperator, context: Context, plan: Plan, inner: Listener) -> Iterator[Reporter]:
    reporter, ended = Reporter(inner, retried=context["ti"].try_number > 1), threading.Event()
    sent: dict[str, Any] = {"models": {}, "audits": {}}

    def send() -> None:
        entries = {kind: each.copy() for kind, each in reporter.entries.items()}
        if entries != sent:
            with _at_no_risk(task):
                context["ti"].xcom_push(notes.PROGRESS, {"plan_id": plan.plan_id, **entries})
                sent.update(entries)

    def keep_sending() -> None:
        while not ended.wait(_SECONDS):
            send()

    thread = threading.Thread(target=copy_context().run, args=(keep_sending,), name="sqb-progress", daemon=True)
    thread.start()
    try:
        yield reporter
    finally:
        ended.set()
        thread.join()
        send()


@contextmanager
def _at_no_risk(task: SqbOperator) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        task.log.warning("The run's page could not be updated: %s", type(error).__name__)
