"""Turns a task's arguments into a request."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.plan.request import Request, Scope

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Graph

Selectors = str | Sequence[str] | None


def request(scope: Scope, select: Selectors, exclude: Selectors, budget: float | None = None) -> Request:
    # What lies outside the selection is another DAG's business, and looking at its sources costs scans.
    return Request(
        scope=scope,
        select=selectors(select),
        exclude=selectors(exclude),
        budget=checked_budget(budget),
        observe_upstream=False,
    )


def narrowed(own: Request, graph: Graph, asked: Selectors) -> Request:
    """The request for only those of its models that `asked` names too."""
    wanted = set(graph.select(selectors(asked)))
    names = tuple(name for name in graph.select(own.select, own.exclude) if name in wanted)
    if not names:
        shown = " ".join(selectors(asked))
        raise UsageError(f"This run's selection, {shown!r}, names none of this DAG's models. It cannot add models.")
    return msgspec.structs.replace(own, select=names, exclude=())


def checked_budget(value: float | None) -> float | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0):
        raise UsageError(f"{value!r} is not a budget. Give a number of compute units, such as 0, 2.5 or 40.")
    return value


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def selectors(value: Selectors) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value or ()
    if not isinstance(items, Sequence) or not all(isinstance(item, str) for item in items):
        raise UsageError(f'{value!r} is not a selector. Give text such as "orders+", or a list of such texts.')
    return tuple(item for item in items if item.strip())
