"""The header of a SQL function: `FUNCTION (arguments (x integer), returns integer);`"""

import re
from typing import Annotated

from msgspec import Struct

from airflow_provider_sqb.errors import Diagnostic, ProjectError
from airflow_provider_sqb.project.formats.fields import Name, Names, Text, check_fields, expecting
from airflow_provider_sqb.project.formats.files import diagnostic
from airflow_provider_sqb.project.formats.header import Header, parse_header
from airflow_provider_sqb.project.models.settings import Settings

Typed = Annotated[dict[str, str], expecting("names with their types, such as (x integer, y text)")]


class Signature(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    arguments: tuple[tuple[str, str], ...] = ()
    returns: str = ""
    """A scalar function's type."""
    columns: tuple[tuple[str, str], ...] = ()
    """A table function's names and types."""


class _Keys(Struct):
    arguments: Typed
    returns: Name
    description: Text
    tags: Names
    owner: Text
    schema: Name


def read_function(header: Header, path: str) -> tuple[Signature, Settings]:
    diagnostics: list[Diagnostic] = []
    keys = check_fields(
        header.values,
        _Keys,
        "a key of a function",
        lambda key, text: diagnostics.append(Diagnostic(path, header.lines[key], text)),
    )
    if diagnostics:
        raise ProjectError(diagnostics)
    if "returns" not in keys:
        raise diagnostic(
            path, 1, "A function needs a header. Start with `FUNCTION (arguments (x integer), returns integer);`."
        )
    arguments, returns = _pairs(keys.pop("arguments", {})), keys.pop("returns")
    if not re.match(r"table\b", returns, re.IGNORECASE):
        return Signature(arguments, " ".join(returns.split())), Settings(**keys)
    # The list has a header's own form. The blank lines put its mistakes on the right line.
    listed = parse_header("\n" * (header.lines["returns"] - 1) + f"{returns};", path, "TABLE").values
    if not listed or not all(isinstance(kind, str) for kind in listed.values()):
        raise diagnostic(path, header.lines["returns"], "List the table's columns: `returns table (id integer)`.")
    return Signature(arguments, columns=_pairs({name: str(kind) for name, kind in listed.items()})), Settings(**keys)


def _pairs(typed: dict[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name.lower(), " ".join(kind.split())) for name, kind in typed.items())
