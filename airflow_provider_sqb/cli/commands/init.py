"""`init`."""

from argparse import ArgumentParser
from pathlib import Path

from airflow_provider_sqb.cli.command import Command, Invocation
from airflow_provider_sqb.cli.render.init import show_scaffold
from airflow_provider_sqb.cli.scaffold import scaffold
from airflow_provider_sqb.errors import UsageError


def init(call: Invocation) -> int:
    args = call.args
    if args.folder and args.project:
        raise UsageError("Name the folder once: as DIR or with --project.")
    made = scaffold(Path(args.folder or args.project or "."), target=args.target, url=args.url, schema=args.schema)
    if call.output.json:
        call.output.document(made)
    else:
        show_scaffold(call.output.out, made)
    return 0


def _flags(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="where to write it (default: the current folder)")


INIT = Command("init", "write a starter project and its DAG file, keeping any file that exists", init, (_flags,))
