"""Models as values, and the edges between them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from properties.tree import Node

_INPUT = re.compile(r"\b(?:raw\.s\d|m\d)\b")
LAYOUTS = (
    lambda sql: sql,
    str.upper,
    lambda sql: f"-- select z from nowhere\n{sql};\n",
    lambda sql: sql.replace(" from ", "\n  /* read */ FROM ").replace(", ", " ,\n  "),
)


@dataclass(frozen=True)
class Model:
    query: Node
    materialized: str = "table"
    layout: int = 0
    settings: tuple[tuple[str, str], ...] = ()
    """Further keys of its header."""

    @property
    def text(self) -> str:
        """Its file."""
        keys = ", ".join(map(" ".join, (("materialized", self.materialized), *self.settings)))
        return self.body if self.materialized == "table" else f"MODEL ({keys}); {self.body}"

    @property
    def body(self) -> str:
        """Its query, laid out."""
        has_literal = "'" in self.query.sql
        return LAYOUTS[0 if has_literal else self.layout](self.query.sql)

    @property
    def meaning(self) -> tuple:
        """Equal across cosmetic edits."""
        return self.materialized, self.settings, self.query.sql

    @property
    def inputs(self) -> set[str]:
        return set(_INPUT.findall(self.query.sql))


Models = Mapping[str, Model]
"""Parents first."""


def downstream(models: Models, names: Iterable[str]) -> list[str]:
    """The models among `names` and those that read any of them, however indirectly. Parents first."""
    reached = set(names)
    for name, model in models.items():
        if model.inputs & reached:
            reached.add(name)
    return [name for name in models if name in reached]


def upstream(models: Models, name: str) -> list[str]:
    return [other for other in models if name in downstream(models, [other])]
