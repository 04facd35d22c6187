"""The one source of the time that state records and policies compare."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
