"""The task of one model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import TriggerRule
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_sqb.assets.project import ModelAsset
from airflow_provider_sqb.dag_building.docs import model_doc
from airflow_provider_sqb.operators.lineage import LineageOperator
from airflow_provider_sqb.task_runtime import plan_xcom
from airflow_provider_sqb.task_runtime.building import build

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.compiler.graph import Node


class SqbModelOperator(LineageOperator):
    """Runs one model's step and audits, or skips itself if the plan has none. Returns its status, rows and seconds.

    :param model: The name of a model or a Python node, or `audit:` and that of an audit of several models.
    :param plan_task_id: The full id of the `SqbPlanOperator` upstream.
    """

    # `sql` is None while Airflow renders templates, so no query meets Jinja or is stored with the DAG.
    template_fields: Sequence[str] = (*LineageOperator.template_fields, "sql")
    template_fields_renderers: ClassVar[dict[str, str]] = {"sql": "sql"}

    model: str
    plan_task_id: str
    _documented: tuple[Node, int, str | None]

    def __init__(
        self,
        *,
        project_dir: str | Path,
        conn_id: str | None = None,
        target: str | None = None,
        environment: str | None = None,
        model: str,
        plan_task_id: str = "plan",
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("trigger_rule", TriggerRule.NONE_FAILED)  # An idle parent is a skipped one.
        super().__init__(**kwargs)
        # Past Airflow's `__setattr__`, which is slow, and has nothing to do for a constructor's own arguments.
        place = {"project_dir": project_dir, "conn_id": conn_id, "target": target, "environment": environment}
        vars(self).update(place, model=model, plan_task_id=plan_task_id)

    def document(self, node: Node, room: int) -> None:
        """Makes the model its documentation. That is written when first read, as its assets are."""
        vars(self)["_documented"] = node, room, vars(self).pop("doc_md")

    @cached_property
    def doc_md(self) -> str:  # type: ignore[override]
        return model_doc(*self._documented)

    def share(self, delivery: plan_xcom.Delivery) -> str:
        """The name of its part of the plan."""
        return self.model

    def perform(self, context: Context) -> dict[str, Any]:
        delivery = plan_xcom.Delivery(context, self.plan_task_id)
        plan = delivery.part(self.share(delivery))
        if not (plan.models or plan.audits):
            raise AirflowSkipException(f"The plan has no work for `{self.model}`.")
        self.follow(plan)
        if plan.models and plan.models[0].work.definition.sql:
            self.sql, self.overwrite_rtif_after_execution = plan.models[0].work.query, True
        approved = delivery.require_approved(plan)
        summary = self.reported(plan, lambda: build(self, context, plan, approved=approved))[self.model]
        # Airflow drops a skipped task's events, and an earlier batch may have earned one.
        if summary["status"] == "skipped" and not any(isinstance(outlet, ModelAsset) for outlet in self.outlets):
            raise AirflowSkipException(f"`{self.model}` skipped itself.")
        return summary
