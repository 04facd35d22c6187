"""`audit`."""

from functools import partial

from airflow_provider_sqb.cli import flags, planned
from airflow_provider_sqb.cli.command import Command, Invocation
from airflow_provider_sqb.cli.output import Screen
from airflow_provider_sqb.cli.render.words import count
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.request import Request


def audit(call: Invocation) -> int:
    request = Request(select=tuple(call.args.select), exclude=tuple(call.args.exclude))
    return planned.carry_out(call, partial(call.workspace.auditing, request), _show)


def _show(screen: Screen, plan: Plan) -> None:
    none = "No audit to run: none is declared for the selection, or its models are not built."
    screen.say((f"{count(len(plan.audits), 'audit')} of {plan.project}" if plan.audits else none, "bold"))


AUDIT = Command(
    "audit", "run the audits on the tables as they stand", audit, (flags.selection_flags, flags.threads_flag)
)
