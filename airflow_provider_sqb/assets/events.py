"""Gives an asset event to each model that a task built, source that it loaded and asset that it made, and no other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_sqb.assets.project import ModelAsset, made_by
from airflow_provider_sqb.assets.uris import prefix_of, uri_of

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.execution.results import Outcome
    from airflow_provider_sqb.operators.base import SqbOperator
    from airflow_provider_sqb.plan.plan import Plan, Step, Unit
    from airflow_provider_sqb.relation import Relation
    from airflow_provider_sqb.state.records import Record

Ended = Sequence[tuple["Step", "Outcome"]]
Events = dict["Relation | str", dict[str, Any]]
"""By relation, or by URI."""


def announce(task: SqbOperator, context: Context, plan_id: str, ended: Ended, unfinished: bool) -> None:
    """`unfinished` says that no earlier try of the task can have succeeded."""
    due = _unannounced(task, context, plan_id, ended, unfinished)
    _emit(task, context, _of_steps(plan_id, due) | _of_actions(task, plan_id, due))


def announce_promotion(task: SqbOperator, context: Context, plan: Plan, outcomes: Sequence[Outcome]) -> list[str]:
    """Gives the names of all that the task has promoted, in this try or in one that failed. It must be in prod."""
    ended = list(zip(plan.models, outcomes, strict=True))
    events = _of_steps(plan.plan_id, [(step, each) for step, each in ended if _shows_rows(step)])
    names = [step.name for step in plan.models]
    if context["ti"].try_number > 1:
        with task.workspace.connected():
            for name, node in task.workspace.graph.nodes.items():
                if name not in names and (record := _build_of(task, name, plan.plan_id)):
                    names.append(name)
                    if node.kind != "function":
                        events[node.relation] = _extra(name, plan.plan_id, record.reason, {}, record.rows)
    _emit(task, context, {relation: extra | {"promoted_from": plan.promotes} for relation, extra in events.items()})
    return names


def _emit(task: SqbOperator, context: Context, events: Events) -> None:
    """Airflow emits an event for every outlet that a task has when it succeeds, so this sets the outlets."""
    unrendered = getattr(task.dag.task_dict.get(task.task_id), "conn_id", task.conn_id)
    prefix = prefix_of(task.workspace.config, task.target, unrendered)
    outlets = [outlet for outlet in task.outlets if not isinstance(outlet, ModelAsset)]
    for place, extra in events.items():
        asset = ModelAsset(uri=place if isinstance(place, str) else uri_of(prefix, place))
        context["outlet_events"][asset].extra = extra
        outlets.append(asset)
    task.outlets = outlets


def _of_steps(plan_id: str, ended: Ended) -> Events:
    """A versioned table goes by the view that shows it, which in an environment is never prod's."""
    return {
        step.work.pointer or step.work.relation: _extra(step.name, plan_id, step.reason, step.unit, outcome.rows)
        for step, outcome in ended
        if not step.work.is_action
    }


def _of_actions(task: SqbOperator, plan_id: str, ended: Ended) -> Events:
    events: Events = {}
    for step, outcome in ended:
        if step.work.is_action and (place := made_by(step.work.definition, task.workspace.graph)):
            record = _build_of(task, step.name, plan_id) if outcome.status == "already_done" else None
            result = record.result if record else outcome.result
            events[place] = _extra(step.name, plan_id, step.reason, step.unit, outcome.rows) | {"result": result}
    return events


def _unannounced(task: SqbOperator, context: Context, plan_id: str, ended: Ended, unfinished: bool) -> Ended:
    """What this try built, and what an earlier one built before it failed and so emitted nothing."""
    worked = any(outcome.status in ("built", "skipped") for _, outcome in ended)
    never_succeeded = unfinished or worked or _is_retry(task, context)
    return [
        (step, outcome)
        for step, outcome in ended
        if _shows_rows(step)
        if outcome.status == "built" or (never_succeeded and _build_of(task, step.name, plan_id))
    ]


def _shows_rows(step: Step) -> bool:
    return step.action != "record" and step.materialized != "function"


def _build_of(task: SqbOperator, name: str, plan_id: str) -> Record | None:
    records = (record for record in task.workspace.history(name) if record.outcome != "skipped")
    return next((record for record in records if record.kind == "build" and record.plan_id == plan_id), None)


def _is_retry(task: SqbOperator, context: Context) -> bool:
    """Clearing a task gives it `retries` anew, so the first try after a clear is none."""
    ti = context["ti"]
    return ti.try_number > ti.max_tries - (task.retries or 0) + 1


def _extra(name: str, plan_id: str, reason: str | None, unit: Unit, rows: int | None) -> dict[str, Any]:
    unit = unit if isinstance(unit, dict) else {}
    return {
        "model": name,
        "plan_id": plan_id,
        "reason": reason,
        "partitions": list(unit.get("partitions", ())) or None,
        "range": unit.get("range"),
        "rows": rows,
    }
