"""What users' functions do, on engines whose catalog lists only those, each with its text."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from airflow_provider_sqb.analysis.flows import Behaviour
from airflow_provider_sqb.warehouses.catalog import Function

NAME = r'"(?:[^"]|"")+"|[\w$]+'
"""A pattern for a name, bare or in double quotes."""
GAP = r"(?:\s|--[^\n]*+|/\*(?>.*?\*/))*+"
"""A pattern for the space and the comments between two tokens."""

# Each looks ahead only, so that a stray quote in a string or a comment hides no call.
_BARE_CALL = re.compile(rf"\b(\w[\w$]*+)(?={GAP}\()", re.DOTALL)
_QUOTED_CALL = re.compile(rf'(?=("(?:[^"]|"")++"){GAP}\()', re.DOTALL)
_SESSION = re.compile(
    r"\b(current_(date|time|timestamp|datetime|user|role|schema)|localtime(stamp)?|session_user|sysdate)\b"
    r"|\b(now|getdate|(transaction|statement)_timestamp|current_setting|getvariable|rand(om)?|(generate_)?uuid)\s*\("
    r"|\bage\s*\([^,()]*\)",
    re.IGNORECASE,
)
_WORDS = re.compile(r"\w+(?=`?\s*\()|\bselect\b|\bcurrent_\w+")
_VOLATILE = re.compile(r"rand(n|om)?|(generate_)?uuid|now|current_\w+")


class _Overload(NamedTuple):
    behaviour: Behaviour
    body: str | None


def describe_functions(rows: Iterable[Sequence[Any]], names: Collection[str]) -> dict[str, Function]:
    """Describe those of the names that are users' functions. A function behaves like those that it calls too.

    Each row is one overload from the catalog: a name, a behaviour, and a body or None.
    """
    overloads: dict[str, list[_Overload]] = defaultdict(list)
    for name, behaviour, body in rows:
        overloads[name.lower()].append(_Overload(behaviour, body))

    bodies = {}
    for name in overloads:
        bodies[name] = ";".join(overload.body or "" for overload in overloads[name])

    return {name: _describe_function(name, overloads, bodies) for name in names if name in overloads}


def _describe_function(name: str, overloads: Mapping[str, list[_Overload]], bodies: Mapping[str, str]) -> Function:
    words = collect_words(name, bodies, _WORDS)
    reachable: list[_Overload] = []  # its own overloads, and those of every function that it calls
    for callee in words & overloads.keys():
        reachable.extend(overloads[callee])

    shapes = {overload.behaviour for overload in overloads[name]} - {"scalar", "volatile"}
    if shapes:
        behaviour = max(shapes)
    elif any(map(_VOLATILE.fullmatch, words)) or any(overload.behaviour == "volatile" for overload in reachable):
        behaviour = "volatile"
    else:
        behaviour = "scalar"

    may_read_tables = "select" in words or any(overload.body is None for overload in reachable)
    if may_read_tables or any(reads_session(overload.body or "") for overload in reachable):
        return Function(behaviour, defined=True, body=None)
    body = "\n".join(sorted(overload.body or "" for overload in reachable))
    return Function(behaviour, defined=True, body=body)


def find_called_names(text: str) -> set[str]:
    """Return the names that stand before a parenthesis in a function's text, in lower case."""
    lowered = text.lower()
    return {*_BARE_CALL.findall(lowered), *map(unquote, _QUOTED_CALL.findall(lowered))}


def unquote(name: str) -> str:
    """Return a name without its double quotes, if it has them."""
    if name.startswith('"'):
        return name[1:-1].replace('""', '"')
    return name


def reads_session(text: str) -> bool:
    """Whether a function's text reads the clock, the role, a setting or a random number."""
    return _SESSION.search(text) is not None


def collect_words(name: str, bodies: Mapping[str, str | None], words: re.Pattern[str]) -> set[str]:
    """Collect a function's name, the words of its body, and the words of each function among those, at any depth."""
    collected = {name}
    unread = [name]
    while unread:
        body = bodies[unread.pop()] or ""
        new_words = set(words.findall(body.lower())) - collected
        collected |= new_words
        unread.extend(new_words & bodies.keys())
    return collected
