"""`diff`."""

from argparse import ArgumentParser

from airflow_provider_sqb.cli import flags
from airflow_provider_sqb.cli.command import Command, Invocation
from airflow_provider_sqb.cli.render.diff import show_diff
from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.plan.request import Request
from airflow_provider_sqb.reports.markdown import diff_markdown


def diff(call: Invocation) -> int:
    args, output = call.args, call.output
    if args.markdown and output.json:
        raise UsageError("Give --json or --markdown, not both.")
    found = call.workspace.diff(Request(select=tuple(args.select), exclude=tuple(args.exclude)), samples=args.samples)
    if output.json:
        output.document(found)
    elif args.markdown:
        output.out.verbatim(diff_markdown(found))
    else:
        show_diff(output.out, found)
    return 0


def _flags(parser: ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")
    parser.add_argument(
        "--samples", type=flags.whole, default=5, metavar="N", help="rows to show of each kind (default: 5)"
    )


DIFF = Command("diff", "compare an environment's columns and rows with prod's", diff, (_flags, flags.selection_flags))
