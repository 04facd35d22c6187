"""Sets of values, kept as ranges so that their size does not grow with the number of partitions."""

from collections.abc import Callable, Iterable

from msgspec import Struct

OPEN = 2**63 - 1
"""As an end of a range, with either sign: there is no end."""

Range = tuple[int, int]


class Spans(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    ranges: tuple[Range, ...] = ()
    """Sorted and apart. Each includes its start and excludes its end."""
    null: bool = False

    @classmethod
    def of(cls, ranges: Iterable[Range], null: bool = False) -> "Spans":
        joined: list[Range] = []
        for start, end in sorted((max(start, -OPEN), min(end, OPEN)) for start, end in ranges):
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            elif start < end:
                joined.append((start, end))
        return cls(tuple(joined), null)

    @classmethod
    def between(cls, start: int = -OPEN, end: int = OPEN) -> "Spans":
        return cls.of([(start, end)])

    @classmethod
    def union(cls, all_spans: Iterable["Spans"]) -> "Spans":
        parts = list(all_spans)
        return cls.of((each for part in parts for each in part.ranges), any(part.null for part in parts))

    def mapped(self, start: Callable[[int], int], end: Callable[[int], int]) -> "Spans":
        """With every end that is not open moved."""
        return Spans.of(
            ((a if a == -OPEN else start(a), b if b == OPEN else end(b)) for a, b in self.ranges), self.null
        )

    def __or__(self, other: "Spans") -> "Spans":
        return Spans.union([self, other])

    def __invert__(self) -> "Spans":
        edges = [-OPEN, *(edge for each in self.ranges for edge in each), OPEN]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        return Spans(tuple([(start, end) for start, end in gaps if start < end]), not self.null)

    def __and__(self, other: "Spans") -> "Spans":
        return ~(~self | ~other)

    def __sub__(self, other: "Spans") -> "Spans":
        return ~(~self | other)

    def __bool__(self) -> bool:
        return bool(self.ranges) or self.null


NOTHING = Spans()
EVERYTHING = ~NOTHING
NULL = Spans(null=True)
