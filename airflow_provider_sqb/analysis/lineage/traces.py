"""The values that the pass computes: a trace for each expression, and a table of them for each query."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple

from airflow_provider_sqb.analysis.flows import Flow, Tie


class NotUnderstood(Exception):
    """Names the construct."""


class Trace(NamedTuple):
    digest: str
    reads: frozenset[tuple[str, str]] = frozenset()
    volatile: bool = False

    def flow(self) -> Flow:
        return Flow(self.digest, tuple(sorted(self.reads)), self.volatile)


def mix(label: object, traces: Iterable[Trace] = (), *, volatile: bool = False) -> Trace:
    """The trace of something that is computed, in the way the label says, from other things."""
    parts = list(traces)
    text = repr((label, [part.digest for part in parts]))
    reads = parts[0].reads if len(parts) == 1 else frozenset().union(*(part.reads for part in parts))
    return Trace(blake2b(text.encode(), digest_size=10).hexdigest(), reads, volatile or any(p.volatile for p in parts))


@dataclass(frozen=True, eq=False)
class Field:
    """A column of a query."""

    name: str | None
    """None if only the warehouse knows what it is called."""
    trace: Trace
    spelt: str = ""
    many: bool = False
    """It stands for any number of columns."""


Ties = Mapping[Field, frozenset[Tie]]


@dataclass(frozen=True)
class Table:
    fields: Sequence[Field]
    rows: Trace
    exact: bool = True
    """False if a field might unfold into several."""
    inputs: frozenset[str] = field(default_factory=frozenset)
    """The inputs whose columns these are, as they stand or through stars."""
    ties: Ties = field(default_factory=dict)

    def with_fields(self, fields: Sequence[Field]) -> "Table":
        """The same columns in the same order, as other objects."""
        ties = {new: self.ties[old] for old, new in zip(self.fields, fields, strict=True) if old in self.ties}
        return replace(self, fields=fields, ties=ties)

    def countable(self, construct: str) -> Sequence[Field]:
        if any(field.many for field in self.fields):
            raise NotUnderstood(f"{construct} over columns that are not known")
        return self.fields


def whole_row(fields: Iterable[Field]) -> Trace:
    return mix("row", (mix(field.name, [field.trace]) for field in fields))
