"""What a look at a source finds, and how that is kept small."""

import struct
import zlib
from collections.abc import Mapping
from datetime import datetime
from itertools import accumulate, pairwise

from msgspec import Struct

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, OPEN, Spans
from airflow_provider_sqb.relation import Column, Relation

NULL_PARTITION = OPEN
Tally = tuple[int, int]
"""A count of rows, and the sum of their hashes."""

_WORD = 2**64


class SnapshotMethod(Struct, frozen=True, omit_defaults=True):
    """How a step looks at a source again: a relation, or the files that a pattern names."""

    relation: Relation | None = None
    stored: bool = True
    files: str | None = None
    margin: int | None = None
    """How far beyond the range that it writes the step reads this source. None if it may read all."""
    from_metadata: bool = False
    """Metadata tells, with no scan."""
    pinned: str | None = None
    """The token of the snapshot that the step's query is pinned to. It then reads nothing else."""


class Snapshot(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    token: str
    """Differs whenever the contents do. Empty while the source cannot be observed."""
    columns: tuple[Column, ...] = ()
    axis: Axis | None = None
    packed: bytes | None = None
    """The tally of each partition."""
    scanned: Spans = EVERYTHING
    ends: tuple[int, int] | None = None
    """Where its oldest and its latest partition start."""
    high: str | None = None
    """The highest value, in a snapshot by column."""
    waiting: datetime | None = None
    """When a move inside the tolerance was first seen."""
    gone: Spans = NOTHING
    """Partitions that expired here, and that its readers keep."""
    stamp: str = ""
    """Chains all its moves, so unlike the token it never comes back."""
    version: str = ""
    """What a query can be pinned to, to read just these contents. Empty if nothing."""
    memo: bytes | None = None
    """What a reader of metadata needs for its next comparison."""
    shrunk: Spans = NOTHING
    """Where metadata shows that rows went since the last snapshot. It is not stored."""

    @property
    def tallies(self) -> dict[int, Tally]:
        """By the start of each partition."""
        data = zlib.decompress(self.packed) if self.packed else b""
        words, size = struct.unpack(f"<{len(data) // 8}Q", data), len(data) // 24
        starts = (total % _WORD - OPEN for total in accumulate(words[:size]))
        return dict(zip(starts, zip(words[size : 2 * size], words[2 * size :], strict=True), strict=True))


class MetadataSnapshot(Struct, frozen=True):
    """A snapshot from metadata."""

    snapshot: Snapshot
    reached: Spans | None = None
    """The partitions that changed since the last one. With None, their tokens and tallies tell."""


def pack(tallies: Mapping[int, Tally]) -> bytes:
    """Starts go in as their differences, which compress to almost nothing."""
    starts = sorted(tallies)
    words = [after - before for before, after in pairwise([-OPEN, *starts])]
    words += (tallies[start][part] % _WORD for part in (0, 1) for start in starts)
    return zlib.compress(struct.pack(f"<{len(words)}Q", *words))


def total(tallies: list[Tally]) -> str:
    return f"{sum(count for count, _ in tallies)}:{sum(hashes for _, hashes in tallies) % _WORD:x}"
