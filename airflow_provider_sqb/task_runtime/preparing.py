"""Makes a plan inside a task, and shows it whether or not the budget allows it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import structs

from airflow_provider_sqb.errors import OverBudgetError
from airflow_provider_sqb.task_runtime import plan_xcom
from airflow_provider_sqb.task_runtime.building import log_plan
from airflow_provider_sqb.task_runtime.progress import show_plan
from airflow_provider_sqb.task_runtime.workers import unshared_state

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.operators.base import SqbOperator
    from airflow_provider_sqb.plan.plan import Plan
    from airflow_provider_sqb.plan.request import Request


def prepare(task: SqbOperator, context: Context, request: Request) -> Plan:
    try:
        plan = task.workspace.prepare(request)
    except OverBudgetError as error:
        log_plan(task.log, error.plan)
        show_plan(task, context, error.plan, refused=True)
        if task.do_xcom_push:
            plan_xcom.display(context, error.plan)
        raise
    if warning := unshared_state(task):
        plan = structs.replace(plan, warnings=(*plan.warnings, warning))
    log_plan(task.log, plan)
    show_plan(task, context, plan)
    return plan
