"""Runs a plan's steps and audits on threads, each as soon as those before it are done."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from graphlib import TopologicalSorter
from queue import SimpleQueue
from threading import Lock

from airflow_provider_sqb.errors import SqbError, UnforeseenError
from airflow_provider_sqb.execution.audits.audit_step import run_audit
from airflow_provider_sqb.execution.results import Listener, Outcome, RunResult
from airflow_provider_sqb.execution.step import run_step
from airflow_provider_sqb.plan.audit_work import AuditStep
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.warehouses.interrupts import cancelling

Replan = Callable[[Plan], Plan]


def run_plan(backend: Backend, plan: Plan, threads: int, listener: Listener, replan: Replan | None) -> RunResult:
    """After a failure, the model's readers are blocked and every other branch goes on."""
    items: list[Step | AuditStep] = [*plan.models, *plan.audits]
    before, outcomes, planning = _prerequisites(plan), dict[int, Outcome](), Lock()
    order = TopologicalSorter(before)
    order.prepare()
    running, settled = dict[Future[Outcome], int](), SimpleQueue[Future[Outcome]]()

    def attempt(at: int) -> Outcome:
        item = items[at]
        if any(outcomes[each].status in ("failed", "blocked") for each in before[at]):
            return Outcome(item.name, "blocked")
        if isinstance(item, AuditStep):
            return run_audit(backend, plan, item)
        listener.started(item)
        outcome = run_step(backend, plan, item, listener)
        return again(item, replan) if replan and isinstance(outcome.error, UnforeseenError) else outcome

    def again(step: Step, replan: Replan) -> Outcome:
        try:
            with planning:
                fresh = replan(plan.only(step.name))
        except SqbError as error:
            return Outcome(step.name, "failed", error=error)
        return (
            run_step(backend, fresh, fresh.models[0], listener) if fresh.models else Outcome(step.name, "already_done")
        )

    with ThreadPoolExecutor(threads, "sqb") as pool, cancelling(backend.warehouse, pool):
        while order.is_active():
            for at in order.get_ready():
                running[future := pool.submit(attempt, at)] = at
                future.add_done_callback(settled.put)
            at = running.pop(future := settled.get())
            item, outcomes[at] = items[at], future.result()
            listener.finished(item, outcomes[at]) if isinstance(item, Step) else listener.audited(item, outcomes[at])
            order.done(at)
    ended = tuple(outcomes[at] for at in range(len(items)))
    return RunResult(ended[: len(plan.models)], ended[len(plan.models) :])


def _prerequisites(plan: Plan) -> dict[int, list[int]]:
    """By position among the steps and then the audits. A step also waits for the audits of each model that it reads."""
    places = {step.name: at for at, step in enumerate(plan.models)}
    audits: dict[str, list[int]] = {}
    for at, audit in enumerate(plan.audits, len(places)):
        audits.setdefault(audit.task, []).append(at)
    items: list[Step | AuditStep] = [*plan.models, *plan.audits]
    return {
        at: [
            *(places[name] for name in item.depends_on if name in places),
            *(each for name in (item.work.inputs if isinstance(item, Step) else ()) for each in audits.get(name, ())),
        ]
        for at, item in enumerate(items)
    }
