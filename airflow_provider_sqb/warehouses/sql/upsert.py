"""Moving staged rows into a table. Values land by name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Relation

if TYPE_CHECKING:
    from airflow_provider_sqb.warehouses.sql.statements import Statements


@dataclass(frozen=True)
class Upsert:
    """The table's rows that meet `clear`, or have a staged key, give way to the staged rows."""

    table: Relation
    stage: Relation
    columns: Sequence[str] | None
    """None, in SQL to be run by hand, if they are not known."""
    key: Sequence[str] = ()
    nullable: Collection[str] | None = None
    """The key's columns that may hold a NULL. None if any may."""
    casts: Mapping[str, str] = field(default_factory=dict)
    """The table's type for each column that is staged with another."""
    others: Sequence[str] = ()
    """The table's columns that are not staged."""
    clear: str | None = None
    """A test of the table's bare columns. Only in SQL to be run by hand does it hold a subquery."""
    merge: bool = False
    """A row that is staged again keeps its `others`."""
    axis: Axis | None = None
    """Of a partitioned model."""

    def source(self, sql: "Statements") -> str:
        """The staged rows in the table's types, for a FROM."""
        if not self.casts:
            return sql.relation(self.stage)
        values = (
            f"{sql.cast(sql.name(name), self.casts[name])} AS {sql.name(name)}"
            if name in self.casts
            else sql.name(name)
            for name in self.columns or ()
        )
        return f"(SELECT {', '.join(values)} FROM {sql.relation(self.stage)})"

    def equal(self, sql: "Statements", column: str, one: str, other: str) -> str:
        return sql.same(one, other) if self.nullable is None or column in self.nullable else f"{one} = {other}"

    def match(self, sql: "Statements", old: str = "sqb_old") -> str:
        """Of a row of the table with a staged row, `sqb_new`."""
        return " AND ".join(self.equal(sql, n, f"{old}.{sql.name(n)}", f"sqb_new.{sql.name(n)}") for n in self.key)

    def is_staged(self, sql: "Statements", old: str = "sqb_old") -> str:
        return f"EXISTS (SELECT 1 FROM {self.source(sql)} AS sqb_new WHERE {self.match(sql, old)})"


def in_steps(sql: "Statements", upsert: Upsert) -> list[str]:
    """Statements that are atomic only inside a transaction."""
    old = "sqb_old" if sql.aliases_targets else sql.name(upsert.table.name)
    table = sql.relation(upsert.table) + " AS sqb_old" * sql.aliases_targets
    stage, names = f"{upsert.source(sql)} AS sqb_new", [sql.name(column) for column in upsert.columns or ()]
    listed, match, is_staged = ", ".join(names), upsert.match(sql, old), upsert.is_staged(sql, old)
    insert = (
        f"INSERT INTO {sql.relation(upsert.table)}{f' ({listed})' * bool(names)} SELECT {listed or '*'} FROM {stage}"
    )
    if not (upsert.merge and names):
        tests = [upsert.clear, is_staged if upsert.key else None]
        return [*(f"DELETE FROM {table} WHERE {test}" for test in tests if test), insert]
    return [
        *([f"DELETE FROM {table} WHERE ({upsert.clear}) AND NOT {is_staged}"] if upsert.clear else []),
        f"UPDATE {table} SET {', '.join(f'{n} = sqb_new.{n}' for n in names)} FROM {stage} WHERE {match}",
        f"{insert} WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {match})",
    ]
