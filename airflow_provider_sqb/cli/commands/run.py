"""`plan`, `run`, `build` and `estimate`."""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from airflow_provider_sqb.cli import flags
from airflow_provider_sqb.cli.command import Command, Invocation
from airflow_provider_sqb.cli.render.errors import show_error, show_warnings
from airflow_provider_sqb.cli.render.plan import show_estimate, show_plan
from airflow_provider_sqb.errors import OverBudgetError

if TYPE_CHECKING:
    from airflow_provider_sqb.cli.output import Output, Screen
    from airflow_provider_sqb.planning.plan import Plan

    Show = Callable[[Screen, Plan], None]


def plan(call: Invocation) -> int:
    return _preview(call, show_plan)


def estimate(call: Invocation) -> int:
    return _preview(call, show_estimate)


def run(call: Invocation) -> int:
    return _preview(call, show_plan, results=[]) if call.args.dry_run else _execute(call)


def _preview(call: Invocation, show: Show, **fields: object) -> int:
    try:
        planned = call.workspace.plan(flags.request(call.args))
    except OverBudgetError as error:
        return _refuse(call.output, error, show, **fields)
    _announce(call.output, planned, show)
    if call.output.json:
        call.output.document(planned.to_dict() | fields)
    return 0


def _execute(call: Invocation) -> int:
    from airflow_provider_sqb.cli.render.run import outcome_document, reporting, show_summary

    request, workspace, output = flags.request(call.args), call.workspace, call.output
    with workspace.held():
        try:
            planned = workspace.prepare(request)
        except OverBudgetError as error:
            return _refuse(output, error, show_plan, results=[])
        _announce(output, planned, show_plan)
        started = monotonic()
        with reporting(output.out, planned) as listener:
            result = workspace.run(planned, threads=call.args.threads, listener=listener)
    show_summary(output, result, monotonic() - started)
    if output.json:
        output.document(planned.to_dict() | {"results": [outcome_document(each) for each in result.outcomes]})
    return result.exit_code


def _refuse(output: Output, error: OverBudgetError, show: Show, **fields: object) -> int:
    _announce(output, error.plan, show)
    show_error(output, error, error.plan.to_dict() | fields)
    return error.exit_code


def _announce(output: Output, planned: Plan, show: Show) -> None:
    if output.json:
        show_warnings(output.err, planned.warnings)
    else:
        show(output.out, planned)


def _run_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the plan and write nothing")
    parser.add_argument("--threads", type=flags.positive, metavar="N", help="how many models to build at once")


def _forced(parser: ArgumentParser) -> None:
    parser.set_defaults(force=True)


PLAN = Command("plan", "show what `run` would do and why, and write nothing", plan, (flags.scope_flags,))
RUN = Command("run", "build what is stale", run, (_run_flags, flags.scope_flags))
BUILD = Command("build", "build the whole selection, stale or not", run, (_run_flags, flags.scope_flags, _forced))
ESTIMATE = Command("estimate", "show what `run` would cost, and write nothing", estimate, (flags.scope_flags,))
