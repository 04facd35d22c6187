"""`status` and `history`."""

from argparse import ArgumentParser

from airflow_provider_sqb.cli.command import Command, Invocation
from airflow_provider_sqb.cli.flags import positive, selection_flags
from airflow_provider_sqb.cli.render.state import record_document, show_history, show_status
from airflow_provider_sqb.plan.request import Request


def status(call: Invocation) -> int:
    models = call.workspace.status(Request(select=tuple(call.args.select), exclude=tuple(call.args.exclude)))
    if call.output.json:
        call.output.document({"models": models})
    else:
        show_status(call.output.out, models)
    return 0


def history(call: Invocation) -> int:
    records = call.workspace.history(call.args.name, limit=call.args.limit)
    if call.output.json:
        call.output.document({"records": [record_document(record) for record in records]})
    else:
        show_history(call.output.out, records, call.args.name)
    return 0


def _history_flags(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="only this model or source")
    parser.add_argument("--limit", type=positive, default=50, metavar="N", help="how many records (default: 50)")


STATUS = Command("status", "show which models are fresh and which are stale", status, (selection_flags,))
HISTORY = Command("history", "list past builds and snapshots, newest first", history, (_history_flags,))
