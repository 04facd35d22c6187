"""Counts a step's partitions, among those that hold rows before or after it."""

from collections import Counter, defaultdict
from datetime import date

from airflow_provider_sqb.plan.plan import Step
from properties.scratch import Contents

_FORMATS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}


def key(day: date | None, grain: str) -> str:
    return day.strftime(_FORMATS[grain]) if day else "null"


def tally(step: Step, grain: str, before: Contents, after: Contents) -> Counter:
    old, new = _by_partition(before, grain), _by_partition(after, grain)
    held = old.keys() | new.keys()
    return Counter(
        {
            "partitions: whole": len(held),
            "partitions: written": sum(_covers(step, name) for name in held),
            "partitions: needed": sum(old[name] != new[name] for name in held),
        }
    )


def _by_partition(contents: Contents, grain: str) -> dict[str, Counter]:
    found, place = defaultdict(Counter), contents.names.index("day")
    for row, times in contents.rows.items():
        found[key(row[place], grain)][row] = times
    return found


def _covers(step: Step, name: str) -> bool:
    """A unit that lists no keys counts as everything."""
    if step.unit == "full_model" or "partitions" not in step.unit:
        return True
    spans = (text.split("..") for text in step.unit["partitions"])
    return any(span[0] <= name <= (span[-1] or "9") for span in spans)
