"""How a table's data files lie along an axis, in a few bytes for each partition."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple, Self

from msgspec import Struct

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import NOTHING, OPEN, Range, Spans
from airflow_provider_sqb.warehouses.snapshot import NULL_PARTITION, Tally, pack, unpack

_WORD = 2**64
_NO_FILES: Tally = (0, 0)


class Files(NamedTuple):
    """One or more data files with the same bounds."""

    spans: Spans
    rows: int
    hashes: int
    """The sum of `hash_file` over them."""


def hash_file(path: str, size: int) -> int:
    """Hash a data file's path and size, in a way that SQL can compute too."""
    digest = hashlib.sha256(f"{size}:{path}".encode()).digest()
    return int.from_bytes(digest[:8], signed=True)


class Layout(Struct, frozen=True, array_like=True):
    """The rows and the hashes of the data files that cover each place on an axis."""

    edges: bytes
    """A file's tally is added where its span starts and taken off where it ends, so a wide span costs no more."""
    rows: int
    blurred: Spans = NOTHING
    """The spans of files that cover several partitions. The rows of a partition cannot be counted there."""

    @classmethod
    def from_files(cls, files: Iterable[Files], axis: Axis) -> Self:
        """Sum up a table's live data files."""
        row_steps: Counter[int] = Counter()
        hash_steps: Counter[int] = Counter()
        blurred: set[Spans] = set()
        total_rows = 0
        for spans, rows, hashes in files:
            total_rows += rows
            if not _is_one_partition(spans, axis):
                blurred.add(spans)
            for place, sign in _list_edges(spans):
                row_steps[place] += sign * rows
                hash_steps[place] += sign * hashes
        edges = {place: (row_steps[place], hash_steps[place]) for place in row_steps}
        return cls(edges=pack(edges), rows=total_rows, blurred=Spans.union(blurred))

    @property
    def covered(self) -> Spans:
        """Where the table has files."""
        return _find_differences({}, unpack(self.edges), _has_other_files)

    def find_other_files(self, other: "Layout") -> Spans:
        """Find where this layout's files are not the same as the other's."""
        return _find_differences(unpack(other.edges), unpack(self.edges), _has_other_files)

    def find_more_rows(self, other: "Layout") -> Spans:
        """Find where this layout's files have more rows than the other's."""
        return _find_differences(unpack(other.edges), unpack(self.edges), _has_more_rows)


def _is_one_partition(spans: Spans, axis: Axis) -> bool:
    if not spans.ranges:
        return True
    start = spans.ranges[0][0]
    return spans == axis.partition_of(start) and start != -OPEN


def _list_edges(spans: Spans) -> list[tuple[int, int]]:
    """List each place where a span starts, with the sign 1, and each where one ends, with -1."""
    edges = []
    for start, end in spans.ranges:
        edges.append((start, 1))
        if end != OPEN:
            edges.append((end, -1))
    if spans.null:
        edges.append((NULL_PARTITION, 1))
    return edges


def _has_other_files(rows: int, hashes: int) -> bool:
    return hashes != 0


def _has_more_rows(rows: int, hashes: int) -> bool:
    return 0 < rows < _WORD // 2  # the upper half of a word is negative


def _find_differences(old: Mapping[int, Tally], new: Mapping[int, Tally], test: Callable[[int, int], bool]) -> Spans:
    """Walk along the edges of two layouts, and find where the new tally less the old one passes a test."""

    def subtract_at(place: int) -> Tally:
        old_rows, old_hashes = old.get(place, _NO_FILES)
        new_rows, new_hashes = new.get(place, _NO_FILES)
        return new_rows - old_rows, new_hashes - old_hashes

    rows = 0
    hashes = 0
    passing: list[Range] = []
    for start, end in pairwise(sorted({*old, *new, OPEN})):
        row_step, hash_step = subtract_at(start)
        rows = (rows + row_step) % _WORD
        hashes = (hashes + hash_step) % _WORD
        if test(rows, hashes):
            passing.append((start, end))
    null_rows, null_hashes = subtract_at(NULL_PARTITION)
    return Spans.of(passing, null=test(null_rows % _WORD, null_hashes % _WORD))
