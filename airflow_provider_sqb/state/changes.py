"""What differs in a relation after a build or between two snapshots."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, structs

from airflow_provider_sqb.partitions.axis import Line
from airflow_provider_sqb.partitions.spans import Spans

Cause = Literal["code", "data", "restatement", "expiry"]


class Extent(Struct, frozen=True, array_like=True):
    """Every row that differs has, or had, its value of this column within these spans."""

    column: str
    line: Line
    spans: Spans


class Change(Struct, frozen=True, omit_defaults=True):
    cause: Cause
    columns: tuple[str, ...] | None = None
    """None if rows came or went, which changes every column."""
    within: tuple[Extent, ...] = ()
    """With none, it may be anywhere."""
    fed: tuple[str, ...] | None = None
    """The columns whose values come from where it began. None for all. A dimension does not feed a fact's time."""

    def extent(self, column: str, line: Line) -> Spans | None:
        return next((e.spans for e in self.within if e.column == column and e.line == line), None)

    def confined(self, extent: Extent) -> "Change":
        known = self.extent(extent.column, extent.line)
        narrowest = extent if known is None else structs.replace(extent, spans=extent.spans & known)
        others = (each for each in self.within if each.column != extent.column)
        return structs.replace(self, within=tuple(sorted([*others, narrowest], key=lambda each: each.column)))

    def __bool__(self) -> bool:
        return self.columns != () and all(extent.spans for extent in self.within)


def merged(changes: Iterable[Change]) -> tuple[Change, ...]:
    """The same changes, with those that differ only in their spans made one."""
    groups: dict[str, list[Change]] = {}
    for change in filter(None, changes):
        shape = (change.cause, change.columns, change.fed, [(extent.column, extent.line) for extent in change.within])
        groups.setdefault(repr(shape), []).append(change)
    return tuple(_one(groups[shape]) for shape in sorted(groups))


def _one(alike: list[Change]) -> Change:
    by_column = zip(*(change.within for change in alike), strict=True)
    within = (structs.replace(each[0], spans=Spans.union(extent.spans for extent in each)) for each in by_column)
    return structs.replace(alike[0], within=tuple(within))
