"""Numbers and times as a person reads them."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def count_kinds(kinds: Iterable[str]) -> str:
    """Such as `7 models, 1 seed`, from the `materialized` of each."""
    nouns = {"seed": "seed", "function": "function", "python": "Python node"}
    found = Counter(nouns.get(kind, "model") for kind in kinds)
    return ", ".join(count(found[noun], noun) for noun in ("model", *nouns.values()) if found[noun]) or "0 models"


def number(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def moment(at: datetime | None, precision: str = "seconds") -> str:
    """In UTC, which a time with no zone is taken to be."""
    if at is None:
        return ""
    return (at.astimezone(UTC) if at.tzinfo else at).replace(tzinfo=None).isoformat(" ", precision)
