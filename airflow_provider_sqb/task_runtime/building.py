"""Runs a plan inside a task, and tells the task's log and assets about it."""

from __future__ import annotations

import traceback
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from airflow_provider_sqb.assets.events import announce
from airflow_provider_sqb.errors import PythonError, SqbError, StateMovedError, TransientError
from airflow_provider_sqb.execution.results import Listener, Outcome
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.task_runtime.progress import reporting

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.types import Logger

    from airflow_provider_sqb.operators.base import SqbOperator
    from airflow_provider_sqb.plan.audit_work import AuditStep
    from airflow_provider_sqb.plan.plan import Plan, Step

T = TypeVar("T")

_MOST_KEYS = 32


def log_plan(log: Logger, plan: Plan) -> None:
    where = "" if plan.environment == PROD else f" in the environment `{plan.environment}`"
    log.info("Plan %s: %s to build%s.", plan.plan_id, len(plan.models) or "nothing", where)
    for step in plan.models:
        log.info("  %s: %s%s", step.name, step.why, _extent(step))
    for audit in plan.audits:
        log.info("  the audit %s: %s", audit.name, audit.reason.replace("_", " "))
    for name in plan.removed:
        log.info("  %s: removed from the project; its relation stays", name)
    for warning in plan.warnings:
        log.warning("%s", warning)
    if plan.models:
        time = "" if plan.cost.seconds is None else f" About {plan.cost.seconds:,.1f} s, from past builds."
        log.info("Cost: %g planned, %g avoided (compute units).%s", plan.cost.planned, plan.cost.avoided, time)


def _extent(step: Step) -> str:
    """Which rows the step builds, as a clause to follow its reason. Empty for a whole model in one go."""
    unit, clauses = step.unit if isinstance(step.unit, dict) else {}, []
    if keys := unit.get("partitions"):
        shown = keys if len(keys) <= _MOST_KEYS else [*keys[: _MOST_KEYS - 1], "...", keys[-1]]
        size = step.partition_count or len(keys)
        clauses.append(f"{size:,} partition{'s' * (size != 1)}: {', '.join(map(str, shown))}")
    if bounds := unit.get("range"):
        start, end = bounds["start"], bounds["end"]
        clauses.append(f"from {'its cursor' if start is None else start} to {'the latest' if end is None else end}")
    if step.batches and step.batches > 1:
        clauses.append(f"{step.batches:,} batches")
    return "".join(f"; {clause}" for clause in clauses)


def build(
    task: SqbOperator, context: Context, plan: Plan, threads: int | None = None, *, approved: bool = False
) -> dict[str, dict[str, Any]]:
    """Does every step and audit, or raises. Gives each share's status, rows and seconds.

    A step of an `approved` plan may be planned again, but not into other work than the person saw.
    """
    workspace, log = task.workspace, task.log
    steps: dict[str, tuple[Step, Outcome]] = {}
    audits: dict[str, tuple[AuditStep, Outcome]] = {}

    def run(part: Plan) -> list[SqbError]:
        result = workspace.run(part, threads=threads, listener=listener)
        steps.update((step.name, (step, end)) for step, end in zip(part.models, result.outcomes, strict=True))
        audits.update((audit.name, (audit, end)) for audit, end in zip(part.audits, result.audits, strict=True))
        return result.errors

    # An audit may have failed an earlier try after its model was built.
    unfinished = bool(plan.models and plan.audits and context["ti"].try_number > 1 and workspace.unfinished(plan))
    with reporting(task, context, plan, LogListener(log)) as listener:
        errors = run(plan)
        if errors and all(isinstance(error, StateMovedError) for error in errors):
            log.info("Another run has built here since the plan was made. Planning the remaining steps again.")
            left = msgspec.structs.replace(plan, models=_remaining(steps.values()), audits=_remaining(audits.values()))
            fresh = workspace.replan(left)
            if approved:
                _require_same_work(plan, fresh)
            for step in left.models:
                steps[step.name] = step, Outcome(step.name, "already_done")
                listener.note("models", steps[step.name][1])
            errors = run(fresh)
    raise_any(errors)
    announce(task, context, plan.plan_id, list(steps.values()), unfinished)
    return _summaries(steps.values(), audits.values())


def _remaining(ended: Iterable[tuple[T, Outcome]]) -> tuple[T, ...]:
    return tuple(item for item, outcome in ended if outcome.status in ("failed", "blocked"))


def raise_any(errors: list[SqbError]) -> None:
    if errors:
        # A retry is worth it if it may mend any step: finished steps are not done again.
        kind = TransientError if any(error.retryable for error in errors) else SqbError
        raise kind("\n".join(map(str, errors)))


def _require_same_work(approved: Plan, fresh: Plan) -> None:
    def work(step: Step) -> tuple[object, ...]:
        return step.action, step.unit, step.partition_count

    seen = {step.name: step for step in approved.models}
    for step in fresh.models:
        if work(step) != work(seen[step.name]) or step.cost > seen[step.name].cost:
            raise StateMovedError(
                f"State moved, and `{step.name}` needs other work than was approved. Start a new run."
            )


def _summaries(
    steps: Iterable[tuple[Step, Outcome]], audits: Iterable[tuple[AuditStep, Outcome]]
) -> dict[str, dict[str, Any]]:
    """They go to XCom, so they hold no samples of rows."""
    found: dict[str, dict[str, Any]] = {}
    for name, outcome in (*((step.name, end) for step, end in steps), *((audit.task, end) for audit, end in audits)):
        status = "audited" if outcome.status == "passed" else outcome.status
        summary = found.setdefault(name, {"status": status, "rows": outcome.rows, "seconds": 0})
        summary["seconds"] = round(summary["seconds"] + outcome.seconds, 3)
        if outcome.audits:
            summary.setdefault("audits", {}).update((each.name, each.status) for each in outcome.audits)
        if outcome.result is not None:
            summary["result"] = outcome.result
    return found


class LogListener(Listener):
    """Users' text goes in as arguments, so a `%` in it stays a `%`."""

    def __init__(self, log: Logger) -> None:
        self._log = log

    def started(self, step: Step) -> None:
        doing = "running" if step.work.is_action else f"building {step.relation}"
        self._log.info("%s: %s. Why: %s%s", step.name, doing, step.why, _extent(step))
        for note in step.notes:
            self._log.info("%s: %s", step.name, note)
        for warning in step.warnings:
            self._log.warning("%s", warning)
        if step.diff:
            self._log.info("%s: the query's change:\n%s", step.name, step.diff)

    def statement(self, step: Step, sql: str) -> None:
        self._log.info("%s: running:\n%s", step.name, sql)

    def batch(self, step: Step, done: int, total: int) -> None:
        self._log.info("%s: batch %d of %d is committed.", step.name, done, total)

    def finished(self, step: Step, outcome: Outcome) -> None:
        self._verdicts(outcome)
        match outcome.status:
            case "built":
                rows = "" if outcome.rows is None else f" {outcome.rows:,} row{'s' * (outcome.rows != 1)}"
                done = "built" if not step.work.is_action else "loaded" if rows else "ran"
                self._log.info("%s: %s%s in %.2f s.", step.name, done, rows, outcome.seconds)
            case "skipped":
                self._log.info("%s: skipped itself: %s", step.name, outcome.result or "it gave no reason")
            case "already_done":
                self._log.info("%s: already built, so nothing was written.", step.name)
            case "blocked":
                self._log.warning("%s: not run, because a model that it reads failed.", step.name)
            case "failed":
                self._log.error("%s: failed after %.2f s: %s", step.name, outcome.seconds, str(outcome.error))
                if isinstance(outcome.error, PythonError) and (cause := outcome.error.__cause__):
                    self._log.error("%s", "".join(traceback.format_exception(cause)).rstrip())

    def audited(self, audit: AuditStep, outcome: Outcome) -> None:
        self._verdicts(outcome)
        if outcome.status == "blocked":
            self._log.warning("The audit `%s` was not run, because a model that it reads failed.", audit.name)
        elif outcome.error:
            self._log.error("%s", str(outcome.error))

    def _verdicts(self, outcome: Outcome) -> None:
        """Those that failed are in the error."""
        for result in outcome.audits:
            if result.status != "failed":
                (self._log.warning if result.status == "warned" else self._log.info)("%s", str(result))
