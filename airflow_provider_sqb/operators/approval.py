"""Holds a plan until a person has approved it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.providers.standard.version_compat import get_base_airflow_version_tuple
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_sqb.task_runtime import plan_xcom

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.plan.plan import Plan


class SqbApprovalOperator(ApprovalOperator):
    """Airflow's `ApprovalOperator`, with the plan below any `body`. The plan's tasks build only what it approved.

    :param plan_task_id: The full id of the `SqbPlanOperator` upstream.
    :param subject: The question. Default: how many models and audits the plan has, and where. Templated.
    """

    holds_plan = True

    def __init__(self, *, plan_task_id: str = "plan", subject: str = "", **kwargs: Any) -> None:
        super().__init__(subject=subject, **kwargs)
        self.plan_task_id = plan_task_id

    def execute(self, context: Context) -> Any:
        """Templates are rendered by now, so the plan's text never meets Jinja."""
        from airflow_provider_sqb.reports.markdown import plan_markdown

        plan = plan_xcom.Delivery(context, self.plan_task_id).whole()
        if not (plan.models or plan.audits):
            raise AirflowSkipException("The plan has no work to approve.")
        self.subject = self.subject or _question(plan)
        self.body = "\n\n".join(
            str(part) for part in (self.body, plan_markdown(plan), f"Plan `{plan.plan_id}`") if part
        )
        if context["ti"].try_number > 1 and plan.plan_id not in self._shown(context):
            raise AirflowFailException(
                "Airflow would show the plan that this task first asked about, and not the new one. Start a new run."
            )
        plan_xcom.note_asked(context, plan)
        return super().execute(context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        answer = super().execute_complete(context, event)
        if answer["chosen_options"] == [self.APPROVE]:
            plan_xcom.note_approved(context)
        return answer

    def _shown(self, context: Context) -> str:
        """The body that a person would see. Before 3.4, Airflow keeps a cleared task's first request.

        A task can read its request only from the reply to making it, which the SDK's own function drops.
        """
        if get_base_airflow_version_tuple() >= (3, 4, 0):
            return self.body or ""
        from airflow.sdk.execution_time.comms import CreateHITLDetailPayload
        from airflow.sdk.execution_time.task_runner import SUPERVISOR_COMMS

        request = {
            "ti_id": context["ti"].id,
            "options": self.options,
            "subject": self.subject,
            "body": self.body,
            "defaults": self.defaults,
            "multiple": self.multiple,
            "params": self.serialized_params,
            "assigned_users": self.assigned_users or [],
        }
        return getattr(SUPERVISOR_COMMS.send(CreateHITLDetailPayload.model_validate(request)), "body", None) or ""


def _question(plan: Plan) -> str:
    counts = (("build", len(plan.models), "model"), ("run", len(plan.audits), "audit"))
    work = " and ".join(f"{verb} {count:,} {noun}{'s' * (count != 1)}" for verb, count, noun in counts if count)
    return f"{work.capitalize()} in {plan.environment}?"
