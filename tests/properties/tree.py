"""SQL text as an immutable tree. A part that an edit may change knows how to draw its own replacement."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

EVERY_POSITION, EVERY_NAME = "<positions>", "<names>"
"""Stand for all of a SELECT's outputs, so that an ORDER BY stays total however they are edited."""


@dataclass(frozen=True, eq=False)
class Node:
    kind: str
    parts: tuple["Node | str", ...]
    name: str = ""
    """Of a column."""
    draw: Callable[[], "Node"] | None = field(default=None, repr=False)
    """Draws a replacement or, for a list of columns, one more."""

    @cached_property
    def sql(self) -> str:
        text = (", " if self.kind == "columns" else " ").join(filter(None, map(str, self.parts)))
        text = text.replace("( ", "(").replace(" )", ")").replace(" ,", ",")
        if self.kind == "column" and text.rpartition(".")[2] != self.name:
            return f"{text} as {self.name}"
        return _with_outputs(text, self) if self.kind == "select" else text

    def __str__(self) -> str:
        return self.sql

    @property
    def children(self) -> list["Node"]:
        return [part for part in self.parts if isinstance(part, Node)]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def find(self, *kinds: str) -> list["Node"]:
        return [found for found in self.walk() if found.kind in kinds]

    def outputs(self) -> list["Node"]:
        """The lists of columns that make this query's result: one for each branch of a set operation."""
        if self.kind == "columns":
            return [self]
        branches = (child for child in self.children if child.kind in ("columns", "select", "set"))
        return [found for branch in branches for found in branch.outputs()]

    def swap(self, old: "Node", new: "Node") -> "Node":
        if self is old:
            return new
        parts = tuple(part.swap(old, new) if isinstance(part, Node) else part for part in self.parts)
        return self if parts == self.parts else replace(self, parts=parts)

    def copy(self) -> "Node":
        """Shares no node with the original, so that `swap` tells them apart."""
        return self.without(lambda _: False)

    def without(self, unwanted: Callable[["Node"], bool]) -> "Node":
        kept = (part for part in self.parts if isinstance(part, str) or not unwanted(part))
        return replace(self, parts=tuple(p if isinstance(p, str) else p.without(unwanted) for p in kept))


def node(kind: str, *parts: Node | str) -> Node:
    return Node(kind, parts)


def slot(kind: str, draw: Callable[[], Node | str]) -> Node:
    """A part that an edit may draw again. It may be empty."""
    return Node(kind, (draw(),), draw=lambda: slot(kind, draw))


def column(name: str, draw: Callable[[], Node | str], first: str = "") -> Node:
    """An output column, whose expression is `first` until an edit draws another."""
    expression = Node("expression", (first or draw(),), draw=lambda: slot("expression", draw))
    return Node("column", (expression,), name)


def _with_outputs(text: str, select: Node) -> str:
    names = [item.name for item in select.outputs()[0].children]
    positions = ", ".join(str(number + 1) for number in range(len(names)))
    by_name = ", ".join(names) if len(set(names)) == len(names) else positions
    return text.replace(EVERY_POSITION, positions).replace(EVERY_NAME, by_name)
