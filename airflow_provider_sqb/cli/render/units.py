"""How much of a model a step builds, in a few words."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

from airflow_provider_sqb.cli.render.words import count
from airflow_provider_sqb.wording import some

if TYPE_CHECKING:
    from airflow_provider_sqb.plan.plan import Step

MOST_RANGES = 8


def extent(step: Step) -> str:
    """Short enough for a column."""
    if isinstance(step.unit, str):
        return step.unit.replace("_", " ")
    if "partitions" in step.unit:
        return count(step.partition_count or len(step.unit["partitions"]), "partition")
    return "range" if any(bound is not None for bound in step.unit["range"].values()) else "new rows"


def details(step: Step) -> list[tuple[str, str]]:
    """What `extent` leaves out, with a label for each."""
    unit = step.unit if isinstance(step.unit, dict) else {}
    found = {
        "partitions": some(ranges([str(key) for key in unit.get("partitions", ())]), MOST_RANGES),
        "range": _bounds(**unit["range"]) if "range" in unit else "",
        "batches": f"{step.batches:,}" if step.batches and step.batches > 1 else "",
    }
    return [(label, text) for label, text in found.items() if text]


def _bounds(start: object, end: object) -> str:
    return " ".join(f"{word} {bound}" for word, bound in (("from", start), ("to", end)) if bound is not None)


def ranges(keys: Sequence[str]) -> list[str]:
    """Sorted keys, with each run of neighbours as `A..B`."""
    runs: list[list[str]] = []
    for key in keys:
        if runs and key == _following(runs[-1][-1]):
            runs[-1].append(key)
        else:
            runs.append([key])
    return [run[0] if len(run) == 1 else f"{run[0]}..{run[-1]}" for run in runs]


def _following(key: str) -> str | None:
    """None where the key alone cannot tell: an integer's step is the model's."""
    with suppress(ValueError, OverflowError):
        if "T" in key and len(key) == len("2026-06-20T13"):
            return (datetime.fromisoformat(key) + timedelta(hours=1)).isoformat(timespec="hours")
        if "W" in key:
            return f"{date.fromisoformat(key) + timedelta(weeks=1):%G-W%V}"
        if key[4:5] == "-" and len(key) == len("2026-06"):
            return f"{date.fromisoformat(f'{key}-01') + timedelta(days=31):%Y-%m}"
        if key[4:5] == "-":
            return str(date.fromisoformat(key) + timedelta(days=1))
    return None
