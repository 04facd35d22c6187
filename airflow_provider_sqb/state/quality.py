"""What state keeps of audits and profiles. It holds no samples of bad rows."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["passed", "warned", "failed"]


class Checked(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """The last time that an audit read all of its model."""

    definition: str
    identity: str
    """A digest of its definition and of what else it read."""
    status: Verdict
    rows: int
    seq: int
    text: str = ""


class ColumnProfile(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The counts and the range of one column's values."""

    nulls: int
    distinct: int
    lowest: str | None = None
    highest: str | None = None


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """A model's row count and the profiles of its columns, as a build found them."""

    rows: int
    columns: dict[str, ColumnProfile]
