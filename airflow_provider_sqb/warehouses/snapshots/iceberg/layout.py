"""How a table's data files lie along an axis, in a few bytes for each partition."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple, Self

from msgspec import Struct

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import NOTHING, OPEN, Range, Spans
from airflow_provider_sqb.warehouses.snapshot import NULL_PARTITION, Snapshot, Tally, pack

_WORD = 2**64
_NONE: Tally = (0, 0)


class Files(NamedTuple):
    """One or more data files with the same bounds."""

    spans: Spans
    rows: int
    hashes: int
    """The sum of `file_hash` over them."""


def file_hash(path: str, size: int) -> int:
    """One that SQL can compute too."""
    return int.from_bytes(hashlib.sha256(f"{size}:{path}".encode()).digest()[:8], signed=True)


class Layout(Struct, frozen=True, array_like=True):
    edges: bytes
    """A file's tally is added where its span starts and taken off where it ends, so a wide span costs no more."""
    rows: int
    blurred: Spans = NOTHING
    """Under files that span several partitions. The rows of a partition cannot be counted there."""

    @classmethod
    def of(cls, files: Iterable[Files], axis: Axis) -> Self:
        rows, hashes, blurred, total = Counter[int](), Counter[int](), set[Spans](), 0
        for spans, count, hashed in files:
            total += count
            if not _is_one_partition(spans, axis):
                blurred.add(spans)
            edges = [(at, sign) for each in spans.ranges for at, sign in zip(each, (1, -1), strict=True) if at != OPEN]
            for at, sign in edges + [(NULL_PARTITION, 1)] * spans.null:
                rows[at] += sign * count
                hashes[at] += sign * hashed
        return cls(pack({at: (rows[at], hashes[at]) for at in rows}), total, Spans.union(blurred))

    @property
    def held(self) -> Spans:
        """Where it has files."""
        return _where({}, self._tallies, lambda rows, hashes: hashes != 0)

    def refiled(self, old: "Layout") -> Spans:
        """Where it has other files than before."""
        return _where(old._tallies, self._tallies, lambda rows, hashes: hashes != 0)

    def grown(self, old: "Layout") -> Spans:
        return _where(old._tallies, self._tallies, lambda rows, hashes: 0 < rows < _WORD // 2)

    @property
    def _tallies(self) -> dict[int, Tally]:
        return Snapshot("", packed=self.edges).tallies


def _is_one_partition(spans: Spans, axis: Axis) -> bool:
    return not spans.ranges or (spans == axis.partition_of(spans.ranges[0][0]) and spans.ranges[0][0] != -OPEN)


def _where(old: Mapping[int, Tally], new: Mapping[int, Tally], test: Callable[[int, int], bool]) -> Spans:
    """Where the new tally less the old passes a test."""

    def step(at: int, part: int) -> int:
        return new.get(at, _NONE)[part] - old.get(at, _NONE)[part]

    rows, hashes, found = 0, 0, list[Range]()
    for start, end in pairwise(sorted({*old, *new, OPEN})):
        rows, hashes = (rows + step(start, 0)) % _WORD, (hashes + step(start, 1)) % _WORD
        if test(rows, hashes):
            found.append((start, end))
    return Spans.of(found, test(step(NULL_PARTITION, 0) % _WORD, step(NULL_PARTITION, 1) % _WORD))
