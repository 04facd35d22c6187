"""What users' functions do, on engines whose catalog lists only those, each with its text."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from airflow_provider_sqb.analysis.flows import Behaviour
from airflow_provider_sqb.warehouses.catalog import Function

_WORDS = re.compile(r"\w+(?=`?\s*\()|\bselect\b|\bcurrent_\w+")
_VOLATILE = re.compile(r"rand(n|om)?|(generate_)?uuid|now|current_\w+")


def defined_functions(rows: Iterable[Sequence[Any]], names: Collection[str]) -> dict[str, Function]:
    """Each row has a name, a behaviour, and a body or None. A function behaves like those that it calls too."""
    known: dict[str, list[tuple[Behaviour, str | None]]] = defaultdict(list)
    for name, behaviour, body in rows:
        known[name.lower()].append((behaviour, body))

    bodies = {name: ";".join(body or "" for _, body in each) for name, each in known.items()}

    def function(name: str) -> Function:
        words = words_behind(name, bodies, _WORDS)
        behind = [each for word in words & known.keys() for each in known[word]]
        volatile = any(map(_VOLATILE.fullmatch, words)) or any(behaviour == "volatile" for behaviour, _ in behind)
        shapes = sorted({behaviour for behaviour, _ in known[name]} - {"scalar", "volatile"})
        hidden = "select" in words or any(body is None for _, body in behind)
        text = None if hidden else "\n".join(sorted(body or "" for _, body in behind))
        return Function(shapes[-1] if shapes else "volatile" if volatile else "scalar", True, text)

    return {name: function(name) for name in names if name in known}


def words_behind(name: str, bodies: Mapping[str, str | None], words: re.Pattern[str]) -> set[str]:
    """A function's name, the words of its body, and those of each function among them."""
    found, queue = {name}, [name]
    while queue:
        new = set(words.findall((bodies[queue.pop()] or "").lower())) - found
        found |= new
        queue += new & bodies.keys()
    return found
