"""A whole plan in one task."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.operators.lineage import LineageOperator
from airflow_provider_sqb.task_runtime import plan_xcom
from airflow_provider_sqb.task_runtime.building import build, log_plan
from airflow_provider_sqb.task_runtime.preparing import prepare
from airflow_provider_sqb.task_runtime.run_conf import Form, for_this_run
from airflow_provider_sqb.task_runtime.selection import Selectors, request

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.plan.request import Scope


class SqbRunOperator(LineageOperator):
    """Builds what is stale, on threads. Returns each built model's status, rows and seconds.

    :param plan_task_id: The full id of an `SqbPlanOperator` whose plan to run. Without it, the task plans for itself.
    :param scope: `auto` (whatever is stale), `changed` (code only), `refresh` (data only) or `all`.
    :param select: Selectors of the models to consider. Default: all.
    :param exclude: Selectors of the models to leave out.
    :param budget: The most compute units that a plan may cost. Over it, the task fails without retries.
    :param threads: How many models to build at once.
    """

    def __init__(
        self,
        *,
        project_dir: str | Path,
        conn_id: str | None = None,
        target: str | None = None,
        environment: str | None = None,
        plan_task_id: str | None = None,
        scope: Scope = "auto",
        select: Selectors = None,
        exclude: Selectors = None,
        budget: float | None = None,
        threads: int | None = None,
        **kwargs: Any,
    ) -> None:
        if plan_task_id and (select or exclude or scope != "auto" or budget is not None):
            raise UsageError(
                f"`{plan_task_id}` decides what is built. Give `scope`, `select`, `exclude` and `budget` to it."
            )
        super().__init__(**kwargs)
        self.project_dir, self.conn_id, self.target, self.environment = project_dir, conn_id, target, environment
        self.plan_task_id = plan_task_id
        self.scope = scope
        self.select = select
        self.exclude = exclude
        self.budget = budget
        self.threads = threads

    def perform(self, context: Context) -> dict[str, dict[str, Any]]:
        if not self.plan_task_id:
            own = request(self.scope, self.select, self.exclude, self.budget)
            plan = prepare(self, context, for_this_run(self, context, own, Form()))
            return self.reported(plan, lambda: build(self, context, plan, self.threads))
        delivery = plan_xcom.Delivery(context, self.plan_task_id)
        plan = delivery.whole()
        log_plan(self.log, plan)
        self.follow(plan)
        approved = bool(plan.models or plan.audits) and delivery.require_approved(plan)
        return self.reported(plan, lambda: build(self, context, plan, self.threads, approved=approved))
