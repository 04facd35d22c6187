"""Gives an asset event to each model that a task built, source that it loaded and asset that it made, and no other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from airflow_provider_sqb.assets.project import ModelAsset, find_output
from airflow_provider_sqb.assets.uris import make_prefix, make_uri

if TYPE_CHECKING:
    from airflow.sdk import DAG, Context

    from airflow_provider_sqb.execution.results import Outcome
    from airflow_provider_sqb.plan.plan import Plan, Step, Unit
    from airflow_provider_sqb.relation import Relation
    from airflow_provider_sqb.state.records import Record
    from airflow_provider_sqb.workspace import Workspace

Ended = Sequence[tuple["Step", "Outcome"]]
Events = dict["Relation | str", dict[str, Any]]
"""The extra of each event, by relation or by URI."""


class EmittingTask(Protocol):
    """What announcing needs of a running operator."""

    task_id: str
    conn_id: str | None
    target: str | None
    retries: int | None

    @property
    def dag(self) -> DAG:
        """The task's DAG, whose own copy of the task is not rendered."""

    @property
    def workspace(self) -> Workspace:
        """The task's project and warehouse."""

    def replace_model_outlets(self, assets: Sequence[ModelAsset]) -> None:
        """Makes these the only models among the task's outlets."""


def announce(task: EmittingTask, context: Context, plan_id: str, ended: Ended, unfinished: bool) -> None:
    """Emits the events of a build. `unfinished` says that no earlier try of the task can have succeeded."""
    due = _find_unannounced(task, context, plan_id, ended, unfinished)
    _emit(task, context, _make_model_events(plan_id, due) | _make_action_events(task, plan_id, due))


def announce_promotion(task: EmittingTask, context: Context, plan: Plan, outcomes: Sequence[Outcome]) -> list[str]:
    """Emits the events of all that the task has promoted, in this try or in one that failed, and returns the names.

    The task must be working in prod.
    """
    ended = [(step, outcome) for step, outcome in zip(plan.models, outcomes, strict=True) if _shows_rows(step)]
    events = _make_model_events(plan.plan_id, ended)
    names = [step.name for step in plan.models]
    if context["ti"].try_number > 1:
        with task.workspace.connected():
            for name, node in task.workspace.graph.nodes.items():
                if name in names:
                    continue
                record = _find_build(task, name, plan.plan_id)
                if record is None:
                    continue
                names.append(name)
                if node.kind != "function":
                    events[node.relation] = _make_extra(name, plan.plan_id, record.reason, {}, record.rows)
    for extra in events.values():
        extra["promoted_from"] = plan.promotes
    _emit(task, context, events)
    return names


def _emit(task: EmittingTask, context: Context, events: Events) -> None:
    """Sets the task's outlets, since Airflow emits an event for every outlet that a task has when it succeeds."""
    unrendered_conn_id = getattr(task.dag.task_dict.get(task.task_id), "conn_id", task.conn_id)
    prefix = make_prefix(task.workspace.config, task.target, unrendered_conn_id)
    assets = []
    for place, extra in events.items():
        uri = place if isinstance(place, str) else make_uri(prefix, place)
        asset = ModelAsset(uri=uri)
        context["outlet_events"][asset].extra = extra
        assets.append(asset)
    task.replace_model_outlets(assets)


def _make_model_events(plan_id: str, ended: Ended) -> Events:
    """Returns the events of the steps that write a relation.

    A versioned table goes by the view that shows it, which in an environment is never prod's.
    """
    events: Events = {}
    for step, outcome in ended:
        if not step.work.is_action:
            relation = step.work.placement.public_relation
            events[relation] = _make_extra(step.name, plan_id, step.reason, step.unit, outcome.rows)
    return events


def _make_action_events(task: EmittingTask, plan_id: str, ended: Ended) -> Events:
    """Returns the events of the loaders and asset nodes, each with its function's result."""
    events: Events = {}
    for step, outcome in ended:
        if not step.work.is_action:
            continue
        place = find_output(step.work.definition, task.workspace.graph)
        if not place:
            continue
        extra = _make_extra(step.name, plan_id, step.reason, step.unit, outcome.rows)
        extra["result"] = outcome.result
        if outcome.status == "already_done":
            record = _find_build(task, step.name, plan_id)
            if record:
                extra["result"] = record.result
        events[place] = extra
    return events


def _find_unannounced(task: EmittingTask, context: Context, plan_id: str, ended: Ended, unfinished: bool) -> Ended:
    """Returns what this try built, and what an earlier one built before it failed and so emitted nothing."""
    worked = any(outcome.status in ("built", "skipped") for _, outcome in ended)
    never_succeeded = unfinished or worked or _is_retry(task, context)
    due = []
    for step, outcome in ended:
        if not _shows_rows(step):
            continue
        if outcome.status == "built" or (never_succeeded and _find_build(task, step.name, plan_id)):
            due.append((step, outcome))
    return due


def _shows_rows(step: Step) -> bool:
    return step.action != "record" and step.materialized != "function"


def _find_build(task: EmittingTask, name: str, plan_id: str) -> Record | None:
    for record in task.workspace.history(name):
        if record.kind == "build" and record.plan_id == plan_id and record.outcome != "skipped":
            return record
    return None


def _is_retry(task: EmittingTask, context: Context) -> bool:
    """Returns whether this try follows a failed one. A clear gives `retries` anew, so the try after it is no retry."""
    ti = context["ti"]
    first_try = ti.max_tries - (task.retries or 0) + 1
    return ti.try_number > first_try


def _make_extra(name: str, plan_id: str, reason: str | None, unit: Unit, rows: int | None) -> dict[str, Any]:
    unit = unit if isinstance(unit, dict) else {}
    return {
        "model": name,
        "plan_id": plan_id,
        "reason": reason,
        "partitions": list(unit.get("partitions", ())) or None,
        "range": unit.get("range"),
        "rows": rows,
    }
