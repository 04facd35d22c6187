"""Names, constants and expressions, as an engine spells them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import ClassVar

from airflow_provider_sqb.partitions.axis import Axis, Kind, kind_of
from airflow_provider_sqb.project.seeds.types import SeedType
from airflow_provider_sqb.relation import Relation


class Expressions:
    dialect: ClassVar[str]
    quote: ClassVar[str] = '"'
    types: ClassVar[Mapping[Kind, str]] = {
        "date": "DATE",
        "timestamp": "TIMESTAMP",
        "zoned": "TIMESTAMPTZ",
        "text": "TEXT",
    }
    aliases_targets: ClassVar[bool] = True
    """Whether DELETE and UPDATE can give their table an alias."""
    last_day: ClassVar[str] = "10000-01-01"
    """Beyond any real date, or as near as the engine's dates go."""

    def name(self, name: str) -> str:
        """A plain one is spared the import of sqlglot, which is a tenth of a quiet plan."""
        return f"{self.quote}{name}{self.quote}" if name.isidentifier() else _quoted(name, self.dialect)

    def relation(self, relation: Relation) -> str:
        return ".".join(map(self.name, relation.parts))

    def into(self, table: Relation, columns: Sequence[str]) -> str:
        """Return the target of an INSERT. With no columns, values land by position."""
        if not columns:
            return self.relation(table)
        return f"{self.relation(table)} ({', '.join(map(self.name, columns))})"

    def pinned(self, relation: str, version: str) -> str:
        """A table as one of its snapshots has it. An alias may follow."""
        raise NotImplementedError(f"{self.dialect} has no snapshots to pin a read to")

    def literal(self, text: str) -> str:
        from sqlglot import exp

        return exp.Literal.string(text).sql(self.dialect)

    def type(self, reported: str) -> str:
        """A column's type as the catalog reports it, for a cast."""
        return reported.partition(" COLLATE ")[0]

    def cast(self, value: str, reported: str) -> str:
        return f"CAST({value} AS {self.type(reported)})"

    def constant(self, text: str, kind: Kind) -> str:
        """Of a date or a time in ISO form and UTC, or of a partition's key."""
        return f"{self.types[kind]} '{text}{'+00' if kind == 'zoned' else ''}'"

    def text(self, value: str, kind: Kind | None) -> str:
        """A value with all of its digits, and a date or a time in ISO form. `from_text` reads it back."""
        return f"CAST({value} AS {self.types['text']})"

    def any_text(self, value: str, reported: str) -> str:
        """Of a value of any type, equal just if the values are."""
        return self.text(value, kind_of(reported))

    def from_text(self, text: str, kind: Kind | None, reported: str) -> str:
        return self.cast(self.literal(text), self.types["text"] if kind == "text" else reported)

    def cell(self, text: str, kind: SeedType) -> str:
        """A seed's value, from an expression for its text."""
        return f"CAST({text} AS {kind})"

    def same(self, one: str, other: str) -> str:
        """Equality under which NULL matches NULL."""
        return f"{one} IS NOT DISTINCT FROM {other}"

    def survives(self, value: str, reported: str, stored: str) -> str:
        """A test that a value is neither rounded nor cut by a column of another type."""
        return self.same(self.cast(self.cast(value, stored), reported), value)

    def modulo(self, value: str, divisor: int) -> str:
        return f"({value} % {divisor})"

    def prefix(self, value: str, length: int) -> str:
        return f"left({value}, {length})"

    def truncated(self, value: str, axis: Axis) -> str:
        """The start of a time's partition, on the wall clock of the axis. Weeks start on Monday."""
        if axis.timezone != "UTC":
            value = f"(CAST({value} AS TIMESTAMPTZ) AT TIME ZONE {self.literal(axis.timezone)})"
        return f"date_trunc('{axis.grain}', {value})"

    def earlier(self, value: str, seconds: int, kind: Kind) -> str:
        """It need not be of the same kind, as long as it compares with it."""
        return f"({value} - INTERVAL '{seconds} seconds')"

    def just_after(self, value: str, kind: Kind) -> str:
        """The next date, number or microsecond."""
        return f"({value} + 1)" if kind in ("date", "number") else f"({value} + INTERVAL '1 microsecond')"


@lru_cache(maxsize=1 << 16)
def _quoted(name: str, dialect: str) -> str:
    from sqlglot import exp

    return exp.to_identifier(name, quoted=True).sql(dialect)
