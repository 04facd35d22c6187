"""`plan`, `run` and `build`."""

from __future__ import annotations

from argparse import ArgumentParser
from time import monotonic
from typing import TYPE_CHECKING

from airflow_provider_sqb.cli import flags
from airflow_provider_sqb.cli.command import Command, Invocation
from airflow_provider_sqb.cli.render.errors import show_warnings
from airflow_provider_sqb.cli.render.plan import show_plan

if TYPE_CHECKING:
    from airflow_provider_sqb.cli.output import Output
    from airflow_provider_sqb.planning.plan import Plan


def plan(call: Invocation) -> int:
    return _preview(call)


def run(call: Invocation) -> int:
    return _preview(call, results=[]) if call.args.dry_run else _execute(call)


def _preview(call: Invocation, **fields: object) -> int:
    planned = call.workspace.plan(flags.request(call.args))
    _announce(call.output, planned)
    if call.output.json:
        call.output.document(planned.to_dict() | fields)
    return 0


def _execute(call: Invocation) -> int:
    from airflow_provider_sqb.cli.render.run import outcome_document, reporting, show_summary

    request, workspace, output = flags.request(call.args), call.workspace, call.output
    with workspace.held():
        planned = workspace.prepare(request)
        _announce(output, planned)
        started = monotonic()
        with reporting(output.out, planned) as listener:
            result = workspace.run(planned, threads=call.args.threads, listener=listener)
    show_summary(output, result, monotonic() - started)
    if output.json:
        output.document(planned.to_dict() | {"results": [outcome_document(each) for each in result.outcomes]})
    return result.exit_code


def _announce(output: Output, planned: Plan) -> None:
    if output.json:
        show_warnings(output.err, planned.warnings)
    else:
        show_plan(output.out, planned)


def _run_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the plan and write nothing")
    parser.add_argument("--threads", type=flags.positive, metavar="N", help="how many models to build at once")


def _forced(parser: ArgumentParser) -> None:
    parser.set_defaults(force=True)


PLAN = Command("plan", "show what `run` would do and why, and write nothing", plan, (flags.scope_flags,))
RUN = Command("run", "build what is stale", run, (_run_flags, flags.scope_flags))
BUILD = Command("build", "build the whole selection, stale or not", run, (_run_flags, flags.scope_flags, _forced))
