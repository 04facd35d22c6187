"""Random edits of one model. An edit returns None if the model has nothing for it to change."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from properties.dice import Dice
from properties.expressions import NAMES
from properties.project import LAYOUTS, Model
from properties.tree import Node


@dataclass(frozen=True)
class Subject:
    dice: Dice
    model: Model
    columns: tuple[str, ...]
    earlier: Sequence[Model]
    readers: Sequence[Model]
    fresh: Callable[[], Model]
    """Draws another model to take its place."""

    def swapped(self, *pairs: tuple[Node, Node]) -> Model:
        query = self.model.query
        for old, new in pairs:
            query = query.swap(old, new)
        return replace(self.model, query=query)

    def new_name(self) -> str:
        """Preferably one that a reader already uses for something else, which the new column may capture."""
        free = [name for name in NAMES if name not in self.columns] or NAMES
        used = [name for name in free if any(re.search(rf"(?<![.\w]){name}\b", m.query.sql) for m in self.readers)]
        return self.dice.choice(used if used and self.dice.chance(0.7) else free)

    def lists(self) -> list[Node]:
        """The columns of the model or of a query inside it. Of a set operation, those of each branch."""
        queries = self.model.query.find("select", "set")
        if self.dice.chance(0.7) or not queries:
            return self.model.query.outputs()
        return self.dice.choice(queries).outputs()


def _redraw(subject: Subject, candidates: list[Node]) -> Model | None:
    if not (candidates := [found for found in candidates if found.draw]):
        return None
    old = subject.dice.choice(candidates)
    return subject.swapped((old, old.draw()))


def _redrawing(*kinds: str) -> Callable[[Subject], Model | None]:
    return lambda subject: _redraw(subject, subject.model.query.find(*kinds))


def _change_column(subject: Subject) -> Model | None:
    return _redraw(subject, [found for columns in subject.lists() for found in columns.find("expression", "star")])


def _edit_in_cte(subject: Subject) -> Model | None:
    inside = [found for cte in subject.model.query.find("cte", "subquery") for found in cte.walk()]
    return _redraw(subject, [found for found in inside if found.kind != "columns"])


def _relisting(change: Callable[[Subject, list[Node], Node, int], None]) -> Callable[[Subject], Model | None]:
    """Makes an edit of a function that changes a list of columns in place, at a position."""

    def edit(subject: Subject) -> Model | None:
        pairs, place = [], subject.dice.randrange(60)
        for columns in subject.lists():
            items = columns.children
            change(subject, items, columns, place)
            pairs.append((columns, replace(columns, parts=tuple(items))))
        return subject.swapped(*pairs) if pairs else None

    return edit


def _add(subject: Subject, items: list[Node], columns: Node, place: int) -> None:
    items.insert(place % (len(items) + 1), replace(columns.draw(), name=subject.new_name()))


def _remove(subject: Subject, items: list[Node], columns: Node, place: int) -> None:
    del items[place % len(items)]


def _rename(subject: Subject, items: list[Node], columns: Node, place: int) -> None:
    items[place % len(items)] = replace(items[place % len(items)], name=subject.new_name())


def _reorder(subject: Subject, items: list[Node], columns: Node, place: int) -> None:
    items.insert(0, items.pop(-1 - place % max(1, len(items) - 1)))


def _exchange_names(subject: Subject, items: list[Node], columns: Node, place: int) -> None:
    i, j = place % len(items), (place + 1) % len(items)
    if items[i].name and items[j].name:
        items[i], items[j] = replace(items[i], name=items[j].name), replace(items[j], name=items[i].name)


def _toggle_view(subject: Subject) -> Model:
    return replace(subject.model, materialized="table" if subject.model.materialized == "view" else "view")


def _lay_out(subject: Subject) -> Model:
    return replace(subject.model, layout=subject.dice.randrange(len(LAYOUTS)))


def _revert(subject: Subject) -> Model | None:
    return subject.dice.choice(subject.earlier) if subject.earlier else None


@dataclass(frozen=True)
class Edit:
    label: str
    weight: float
    apply: Callable[[Subject], Model | None]
    shows: bool = True
    """Whether it is meant to change the model's result."""


EDITS = (
    Edit("change a column", 13, _change_column),
    Edit("add a column", 4, _relisting(_add)),
    Edit("remove a column", 2, _relisting(_remove)),
    Edit("rename a column", 1.5, _relisting(_rename)),
    Edit("reorder columns", 2, _relisting(_reorder)),
    Edit("exchange two names", 1, _relisting(_exchange_names)),
    Edit("change a filter", 1.5, _redrawing("filter")),
    Edit("change a join", 1.5, _redrawing("join")),
    Edit("change another clause", 1.5, _redrawing("distinct", "group", "order", "limit", "operator")),
    Edit("edit in a CTE or subquery", 3, _edit_in_cte),
    Edit("rewrite", 0.5, lambda subject: subject.fresh()),
    Edit("table or view", 1.5, _toggle_view, shows=False),
    Edit("cosmetic", 1, _lay_out, shows=False),
    Edit("revert", 3, _revert, shows=False),
)
