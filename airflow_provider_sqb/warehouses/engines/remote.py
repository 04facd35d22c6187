"""Engines with no transaction around a step. Rows are staged in a table, and published by one statement."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, event

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.base import OwnViews, Rows, Warehouse
from airflow_provider_sqb.warehouses.catalog import Function, Kind
from airflow_provider_sqb.warehouses.sql import values
from airflow_provider_sqb.warehouses.sql.merge import in_one_merge
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert, in_steps
from airflow_provider_sqb.warehouses.transaction import Transaction


class RemoteStatements(Statements):
    transactional = False
    rigid_views = True
    lays_out = True

    def stage_for(self, relation: Relation) -> Relation:
        """Always the same, so that the next try clears away what a killed one left."""
        return Relation(relation.schema, f"sqb_stage_{digest(relation)}")

    def stage(self, table: Relation, query: str) -> str:
        return self.create("table", table, query, replace=True)

    def upsert(self, upsert: Upsert) -> list[str]:
        return [in_one_merge(self, upsert)] if upsert.columns else in_steps(self, upsert)

    def gap_in_upsert(self, upsert: Upsert) -> str | None:
        return None if upsert.columns else "its columns are not known, so old rows are deleted before new ones land"

    def gap_in_replace(self, kind: Kind, found: Kind | None, reshaped: bool) -> str | None:
        return f"its {found} is dropped before the {kind} is made" if found and found != kind else None

    def alter(
        self, table: Relation, added: Sequence[Column], removed: Sequence[Column], retyped: Sequence[Column]
    ) -> list[str]:
        return super().alter(table, [Column(c.name, self.type(c.type)) for c in added], removed, retyped)

    def move(self, kind: Kind, old: Relation, new: Relation) -> list[str]:
        return [f"ALTER {kind.upper()} {self.relation(old)} RENAME TO {self.relation(new)}"]

    def swap_in(
        self, relation: Relation, built: Relation, found: Kind | None, reshaped: bool, axis: Axis | None = None
    ) -> list[str]:
        """Return statements that copy the rows, since a reader could find no table between two renames."""
        return [*self.replace("table", relation, self.all_of(built), found, reshaped, axis), self.drop("table", built)]


class RemoteWarehouse(Warehouse):
    holds_state = False

    def __init__(self, engine: Engine, root: Path) -> None:
        super().__init__(engine, root)
        if not event.contains(engine, "before_cursor_execute", _note_cursor):
            event.listen(engine, "before_cursor_execute", _note_cursor)

    def interrupt(self, tx: Transaction) -> None:
        running_cursor(tx).cancel()

    def replace(
        self,
        tx: Transaction,
        kind: Kind,
        relation: Relation,
        query: str,
        found: Kind | None,
        own: OwnViews,
        axis: Axis | None = None,
    ) -> int | None:
        """A view gives way to a table only once that table's rows are known to compute."""
        if found != "view" or kind != "table":
            return super().replace(tx, kind, relation, query, found, own, axis)
        aside = self.sql.stage_for(self.sql.stage_for(relation))
        rows = self.stage(tx, aside, query)
        super().replace(tx, kind, relation, self.sql.all_of(aside), found, own, axis)
        tx.write(self.sql.drop("table", aside))
        return rows

    def swap_in(
        self,
        tx: Transaction,
        relation: Relation,
        built: Relation,
        found: Kind | None,
        own: OwnViews,
        axis: Axis | None = None,
    ) -> None:
        """A copy, since a reader could find no table between two renames."""
        self.replace(tx, "table", relation, self.sql.all_of(built), found, own, axis)
        tx.write(self.sql.drop("table", built))

    def alter(
        self,
        tx: Transaction,
        table: Relation,
        added: Sequence[Column],
        removed: Sequence[Column],
        retyped: Sequence[Column],
        own: OwnViews,
        axis: Axis | None = None,
    ) -> None:
        """These engines change only a few types in place, so a new type has the table written again."""
        if not retyped:
            super().alter(tx, table, added, removed, (), own)
            return
        sql, fold = self.sql, self.sql.traits.fold
        types, gone = {fold(c.name): c.type for c in retyped}, {fold(column.name) for column in removed}
        kept = [column.name for column in self.columns(tx, table) if fold(column.name) not in gone]
        columns = [(sql.cast(sql.name(n), types[fold(n)]) if fold(n) in types else sql.name(n), n) for n in kept]
        columns += ((sql.cast("NULL", column.type), column.name) for column in added)
        listed = ", ".join(f"{value} AS {sql.name(name)}" for value, name in columns)
        self.replace(tx, "table", table, f"SELECT {listed} FROM {sql.relation(table)}", "table", own, axis)

    def leftover_tables(self, relation: Relation) -> list[Relation]:
        stage = self.sql.stage_for(relation)
        return [stage, self.sql.stage_for(stage), values.stage_for(self.sql, relation)]

    def functions(self, tx: Transaction, names: Collection[str]) -> Mapping[str, Function]:
        return {}

    @contextmanager
    def staged(self, tx: Transaction, columns: Sequence[Column], rows: Rows, beside: Relation) -> Iterator[str]:
        table = values.stage_for(self.sql, beside)
        for statement in values.filling(self.sql, table, len(columns), rows):
            tx.write(statement, quietly=True)
        yield values.reading(self.sql, table, columns)
        tx.write(self.sql.drop("table", table))


def running_cursor(tx: Transaction) -> Any:
    """The driver's cursor of the latest statement."""
    return tx.connection.info["sqb_cursor"]


def _note_cursor(connection: Connection, cursor: Any, *_: Any) -> None:
    connection.info["sqb_cursor"] = cursor
