"""Where rows may lie on an axis, by the bounds of a file's column or of a partition field.

Both come as text, in the form in which Iceberg prints values.
"""

import re
from contextlib import suppress

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import NOTHING, NULL, Spans

ANY_VALUE = Spans.between()
_KEY_LENGTHS = {"hour": 13, "day": 10, "week": 8, "month": 7}
_PERIODS = ("hour", "day", "month", "year")


def of_column(axis: Axis, low: str | None, high: str | None, *, some_null: bool, all_null: bool) -> Spans:
    return NULL if all_null else _between(axis, low, high) | (NULL if some_null else NOTHING)


def of_partitions(axis: Axis, transform: str, low: str | None, high: str | None, *, some_null: bool) -> Spans:
    """For a field that is this transform of the axis's column. It has no bounds if it is always NULL."""
    if transform == "void":
        return ANY_VALUE | NULL
    if low is None or high is None:
        return NULL if some_null else ANY_VALUE | NULL
    return _untransformed(axis, transform, low, high) | (NULL if some_null else NOTHING)


def _untransformed(axis: Axis, transform: str, low: str, high: str) -> Spans:
    if transform == "identity":
        return _between(axis, low, high)
    with suppress(ValueError):
        if transform in _PERIODS:
            periods = Axis(axis.column, "timestamp", transform)
            first, last = (periods.read(_period_start(text)) for text in (low, high))
            return ANY_VALUE if first is None or last is None else axis.cover(periods.cover(_closed(first, last)))
        if truncated := re.fullmatch(r"truncate\[(\d+)]", transform):
            return _between(axis, low, high if axis.kind == "text" else str(int(high) + int(truncated[1]) - 1))
    return ANY_VALUE


def _period_start(text: str) -> str:
    """Periods are printed as 2026, 2026-03, 2026-03-01 and 2026-03-01-10."""
    if not re.fullmatch(r"\d{4}(-\d\d){0,3}", text):
        raise ValueError(text)
    parts = text.split("-")
    return "{}-{}-{}T{}".format(*parts, *("", "01", "01", "00")[len(parts) :])


def _between(axis: Axis, low: str | None, high: str | None) -> Spans:
    first, last = place(axis, low), place(axis, high)
    return ANY_VALUE if first is None or last is None or first > last else axis.cover(_closed(first, last))


def _closed(first: int, last: int) -> Spans:
    return Spans.between(first, last + 1)


def place(axis: Axis, text: str | None) -> int | None:
    """Bounds of text may be cut short, and only those that start with a key say where rows lie."""
    if text is None or axis.kind != "text":
        return axis.read(text)
    key = text[: _KEY_LENGTHS[str(axis.grain)]]
    found = axis.read(key)
    return found if found is not None and axis.key(found) == key else None
