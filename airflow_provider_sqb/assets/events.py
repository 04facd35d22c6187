"""Gives an asset event to each model that a task built, and to no other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_sqb.assets.project import ModelAsset
from airflow_provider_sqb.assets.uris import prefix_of, uri_of

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.execution.results import Outcome
    from airflow_provider_sqb.operators.base import SqbOperator
    from airflow_provider_sqb.planning.plan import Step

Ended = Sequence[tuple["Step", "Outcome"]]


def announce(task: SqbOperator, context: Context, plan_id: str, ended: Ended) -> None:
    """Airflow emits an event for every outlet that a task has when it succeeds, so this sets the outlets."""
    unrendered = getattr(task.dag.task_dict.get(task.task_id), "conn_id", task.conn_id)
    prefix = prefix_of(task.workspace.config, task.target, unrendered)
    outlets = [outlet for outlet in task.outlets if not isinstance(outlet, ModelAsset)]
    for step, outcome in _unannounced(task, context, plan_id, ended):
        asset = ModelAsset(uri=uri_of(prefix, step.work.relation))
        context["outlet_events"][asset].extra = _extra(plan_id, step, outcome)
        outlets.append(asset)
    task.outlets = outlets


def _unannounced(task: SqbOperator, context: Context, plan_id: str, ended: Ended) -> Ended:
    """What this try built, and what an earlier one built before it failed and so emitted nothing."""
    never_succeeded = _is_retry(task, context) or any(outcome.status == "built" for _, outcome in ended)

    def built_earlier(name: str) -> bool:
        return any(record.kind == "build" and record.plan_id == plan_id for record in task.workspace.history(name))

    return [
        (step, outcome)
        for step, outcome in ended
        if step.action != "record" and step.materialized != "function"
        if outcome.status == "built" or (never_succeeded and built_earlier(step.name))
    ]


def _is_retry(task: SqbOperator, context: Context) -> bool:
    """Clearing a task gives it `retries` anew, so the first try after a clear is none."""
    ti = context["ti"]
    return ti.try_number > ti.max_tries - (task.retries or 0) + 1


def _extra(plan_id: str, step: Step, outcome: Outcome) -> dict[str, Any]:
    unit = step.unit if isinstance(step.unit, dict) else {}
    return {
        "model": step.name,
        "plan_id": plan_id,
        "reason": step.reason,
        "partitions": list(unit.get("partitions", ())) or None,
        "range": unit.get("range"),
        "rows": outcome.rows,
    }
