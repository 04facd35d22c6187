"""Statements that move staged rows into a table. Values land by name."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.statements import Statements


@dataclass(frozen=True)
class Upsert:
    sql: Statements
    table: Relation
    columns: Sequence[str] | None
    """None, in SQL to be run by hand, if they are not known."""
    key: Sequence[str] = ()
    nullable: Collection[str] | None = None
    """The key's columns that hold a NULL in the stage. None if any may."""

    def statements(self, clear: str | None, *, merge: bool = False) -> list[str]:
        """Rows that meet `clear` and are not staged again go. A merge leaves the table's other columns as they are."""
        table, stage = self.target, f"{self.sql.relation(self.sql.stage_table)} AS sqb_new"
        names = [self.sql.name(column) for column in self.columns or ()]
        listed = ", ".join(names)
        into = self.sql.relation(self.table) + f" ({listed})" * bool(names)
        insert = f"INSERT INTO {into} SELECT {listed or '*'} FROM {stage}"
        if not (merge and names):
            tests = [clear, self.is_staged if self.key else None]
            return [*(f"DELETE FROM {table} WHERE {test}" for test in tests if test), insert]
        return [
            *([f"DELETE FROM {table} WHERE ({clear}) AND NOT {self.is_staged}"] if clear else []),
            f"UPDATE {table} SET {', '.join(f'{n} = sqb_new.{n}' for n in names)} FROM {stage} WHERE {self._match}",
            f"{insert} WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {self._match})",
        ]

    @property
    def target(self) -> str:
        return f"{self.sql.relation(self.table)} AS sqb_old"

    @property
    def is_staged(self) -> str:
        return f"EXISTS (SELECT 1 FROM {self.sql.relation(self.sql.stage_table)} AS sqb_new WHERE {self._match})"

    @property
    def _match(self) -> str:
        def equal(column: str) -> str:
            old, new = f"sqb_old.{self.sql.name(column)}", f"sqb_new.{self.sql.name(column)}"
            return self.sql.same(old, new) if self.nullable is None or column in self.nullable else f"{old} = {new}"

        return " AND ".join(map(equal, self.key))
