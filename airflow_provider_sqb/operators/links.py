"""The link from a task to its run's page."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow.sdk import BaseOperatorLink

from airflow_provider_sqb.plugins.addresses import page_url

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator
    from airflow.sdk.types import TaskInstanceKey


class PlanLink(BaseOperatorLink):
    """The button "Plan" on a task in Airflow's UI."""

    name = "Plan"

    def get_link(self, operator: BaseOperator, *, ti_key: TaskInstanceKey) -> str:
        """Returns the address of the run's page, with the task's model chosen."""
        return page_url(ti_key.dag_id, ti_key.run_id, ti_key.task_id)
