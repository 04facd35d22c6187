"""Flags that several commands take, and the request that they spell."""

import math
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress

from airflow_provider_sqb.planning.request import Request

_SELECT_HELP = (
    "only these models: name, glob*, +name (with its upstream), name+ (with its downstream), tag:x, path:x,"
    " source:x, a~b (from a to b); a space is union, a comma is intersection"
)


def shared_flags(parser: ArgumentParser, *, after_command: bool) -> None:
    """After the command they have no defaults, which would replace the values given before it."""
    group = parser.add_argument_group("shared options", argument_default=SUPPRESS if after_command else None)
    group.add_argument("--project", metavar="DIR", help="the project's folder (default: the current one)")
    group.add_argument("--target", metavar="NAME", help="a target of sqb.toml")
    group.add_argument("--url", help="the warehouse's SQLAlchemy URL, instead of the target's")
    group.add_argument("--schema", metavar="NAME", help="where models land, instead of the target's schema")
    group.add_argument(
        "--strict-refs", action="store_true", help="refuse a table that is neither a model nor a declared source"
    )
    group.add_argument("--json", action="store_true", help="print one JSON document; all else goes to standard error")


def selection_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("selection")
    for flag, purpose in (
        ("--select", _SELECT_HELP),
        ("--exclude", "leave these models out"),
    ):
        group.add_argument(flag, nargs="+", action="extend", default=[], metavar="SELECTOR", help=purpose)


def scope_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("scope")
    one = group.add_mutually_exclusive_group()
    parser.set_defaults(scope="auto", models=[], recreate=[])
    one.add_argument("--changed", dest="scope", action="store_const", const="changed", help="only changed code")
    one.add_argument("--refresh", dest="scope", action="store_const", const="refresh", help="only changed data")
    one.add_argument(
        "--models", type=names, action="extend", metavar="A,B", help="these models, stale or not, and all downstream"
    )
    group.add_argument("--force", action="store_true", help="the whole selection, stale or not")
    group.add_argument(
        "--recreate", type=names, action="extend", metavar="A,B", help="drop and create these, whoever made them"
    )
    group.add_argument("--budget", type=_units, metavar="CU", help="refuse a plan that costs more compute units")
    selection_flags(parser)


def request(args: Namespace) -> Request:
    """What `scope_flags` ask for."""
    return Request(
        scope=args.scope,
        models=tuple(args.models),
        select=tuple(args.select),
        exclude=tuple(args.exclude),
        force=args.force,
        recreate=tuple(args.recreate),
        budget=args.budget,
    )


def names(text: str) -> list[str]:
    found = [name.strip() for name in text.split(",") if name.strip()]
    if not found:
        raise ArgumentTypeError("give at least one model's name")
    return found


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


def _units(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"`{text}` is not a number of compute units, such as 0, 2.5 or 40")
