"""Where rows may lie on an axis, by the bounds of a file's column or of a partition field.

Both come as text, in the form in which Iceberg prints values.
"""

import re
from contextlib import suppress

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import NULL, Spans

ANY_VALUE = Spans.between()
"""Anywhere on the axis, but not NULL."""
_KEY_LENGTHS = {"hour": 13, "day": 10, "week": 8, "month": 7}
_PERIODS = ("hour", "day", "month", "year")


def locate_by_column(axis: Axis, low: str | None, high: str | None, *, some_null: bool, all_null: bool) -> Spans:
    """Return where a file's rows may lie, given the bounds of the axis's column in that file."""
    if all_null:
        return NULL
    spans = _cover_values(axis, low, high)
    if some_null:
        spans |= NULL
    return spans


def locate_by_partition(axis: Axis, transform: str, low: str | None, high: str | None, *, some_null: bool) -> Spans:
    """Return where rows may lie, given the bounds of a partition field that is this transform of the axis's column.

    A field that is always NULL has no bounds.
    """
    if transform == "void":
        return ANY_VALUE | NULL
    if low is None or high is None:
        return NULL if some_null else ANY_VALUE | NULL
    spans = _invert_transform(axis, transform, low, high)
    if some_null:
        spans |= NULL
    return spans


def _invert_transform(axis: Axis, transform: str, low: str, high: str) -> Spans:
    """Return the partitions of all the values that a transform takes to between `low` and `high`."""
    if transform == "identity":
        return _cover_values(axis, low, high)
    with suppress(ValueError):
        if transform in _PERIODS:
            return _cover_periods(axis, transform, low, high)
        if truncation := re.fullmatch(r"truncate\[(\d+)]", transform):
            if axis.kind != "text":
                width = int(truncation[1])
                high = str(int(high) + width - 1)
            return _cover_values(axis, low, high)
    return ANY_VALUE


def _cover_periods(axis: Axis, period: str, low: str, high: str) -> Spans:
    """Return the partitions that overlap the hours, days, months or years from `low` to `high`."""
    periods = Axis(axis.column, "timestamp", period)
    first = periods.read(_format_period_start(low))
    last = periods.read(_format_period_start(high))
    if first is None or last is None:
        return ANY_VALUE
    return axis.cover(periods.cover(Spans.between(first, last + 1)))


def _format_period_start(text: str) -> str:
    """Return a period's first hour in ISO form. Periods are printed as 2026, 2026-03, 2026-03-01 and 2026-03-01-10."""
    match = re.fullmatch(r"(\d{4})(?:-(\d\d))?(?:-(\d\d))?(?:-(\d\d))?", text)
    if match is None:
        raise ValueError(text)
    year, month, day, hour = match.groups()
    return f"{year}-{month or '01'}-{day or '01'}T{hour or '00'}"


def _cover_values(axis: Axis, low: str | None, high: str | None) -> Spans:
    """Return the partitions of the values from `low` to `high`, or all partitions if those bounds say nothing."""
    first = read_place(axis, low)
    last = read_place(axis, high)
    if first is None or last is None or first > last:
        return ANY_VALUE
    return axis.cover(Spans.between(first, last + 1))


def read_place(axis: Axis, text: str | None) -> int | None:
    """Return the place of a bound on the axis, or None if it has none.

    Bounds of text may be cut short, and only those that start with a key say where rows lie.
    """
    if text is None or axis.kind != "text":
        return axis.read(text)
    key = text[: _KEY_LENGTHS[str(axis.grain)]]
    place = axis.read(key)
    if place is None or axis.key(place) != key:
        return None
    return place
