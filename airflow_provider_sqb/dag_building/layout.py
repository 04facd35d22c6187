"""Which tasks a selection needs, one for each share that its plans may have, and in what order."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Graph


class Slot(Struct, frozen=True):
    share: str
    label: str
    parents: Collection[str]
    """The shares before it."""


def layout(graph: Graph, selected: Collection[str]) -> Iterator[Slot]:
    """In topological order. A model outside the selection has a slot if its audits read one inside."""
    whole = len(selected) == len(graph.nodes)
    audits = [audit for audit in graph.audits if whole or any(name in selected for name in audit.inputs)]
    models = graph.parents_within({*selected, *(audit.owner for audit in audits if audit.owner)})
    for name, parents in models.items():
        yield Slot(name, name if name in selected else f"audits:{name}", parents)
    loaders = filled_by(graph, selected)
    for audit in audits:
        if audit.owner is None:
            read = graph.behind(audit.inputs)
            filling = (loader for loader, source in loaders.items() if source.lower() in map(str.lower, read))
            yield Slot(audit.task, audit.task, [*(name for name in read if name in models), *filling])


def filled_by(graph: Graph, names: Collection[str]) -> dict[str, str]:
    """The source of each loader among these nodes."""
    return {name: graph.nodes[name].definition.names[""] for name in names if graph.nodes[name].role == "loader"}
