"""What differs in a relation after a build or between two snapshots."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Cause = Literal["code", "data"]


class Change(Struct, frozen=True, omit_defaults=True):
    cause: Cause
    columns: tuple[str, ...] | None = None
    """None if rows came or went, which changes every column."""


def merged(changes: Iterable[Change]) -> tuple[Change, ...]:
    """The same changes, as few as can say it."""
    return tuple(sorted(set(changes), key=repr))
