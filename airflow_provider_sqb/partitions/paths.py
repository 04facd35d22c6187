"""Follows a set of values through the functions that keep their order."""

from collections.abc import Sequence
from datetime import UTC
from zoneinfo import ZoneInfo

from airflow_provider_sqb.partitions.axis import Axis, Line
from airflow_provider_sqb.partitions.spans import Spans

_UTC = Axis("", "timestamp", "day")
_LONGEST_SHIFT = 7200


def follow(spans: Spans, line: Line, path: Sequence[str], zoned: bool | None) -> Spans | None:
    """Where the values end up, or None if that cannot be told. The steps are those of `analysis.flows.Tie`.

    `zoned` says whether the values begin as timestamps with a zone, or is None if they are no timestamps.
    """
    if path and line == "integer":
        return None
    for step in path:
        name, _, argument = step.partition(" ")
        if name == "floor":
            spans = _floored(spans, Axis("", "timestamp", argument))
        elif name == "within":
            spans, zoned = Axis("", "timestamp", argument).cover(spans), None
        elif name == "zone":
            if zoned is None:
                return None
            spans, zoned = _shifted(spans, ZoneInfo(argument), to_wall=zoned), not zoned
        else:
            zoned = {"zoned": True, "timestamp": False}.get(name)
    return spans


def _floored(spans: Spans, grain: Axis) -> Spans:
    return spans.mapped(grain.floor, lambda end: grain.floor(end - 1) + 1)


def _shifted(spans: Spans, zone: ZoneInfo, *, to_wall: bool) -> Spans:
    """Around a change of the clocks, the wider of the two offsets holds."""

    def shift(value: int) -> int:
        moment = _UTC.wall(value)
        local = moment.replace(tzinfo=UTC).astimezone(zone) if to_wall else moment.replace(tzinfo=zone)
        offset = local.utcoffset()
        return int(offset.total_seconds() if offset else 0) * (1 if to_wall else -1)

    def moved(value: int, inwards: int) -> list[int]:
        return [value + shift(near) for near in (value - (inwards < 0), value + inwards)]

    return spans.mapped(lambda a: min(moved(a, _LONGEST_SHIFT - 1)), lambda b: max(moved(b, -_LONGEST_SHIFT)))
