"""Connections to Trino, and its writes."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine
from sqlalchemy.exc import DBAPIError, NoSuchModuleError

from airflow_provider_sqb.errors import ConflictError, TransientError, UsageError, WarehouseError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.base import OwnViews
from airflow_provider_sqb.warehouses.catalog import Entry, Function, Kind
from airflow_provider_sqb.warehouses.engines import tagging
from airflow_provider_sqb.warehouses.engines.remote import RemoteWarehouse
from airflow_provider_sqb.warehouses.engines.trino import catalog, functions, layout
from airflow_provider_sqb.warehouses.engines.trino.statements import TrinoStatements
from airflow_provider_sqb.warehouses.snapshot import MetadataSnapshot, Snapshot
from airflow_provider_sqb.warehouses.sql.upsert import Upsert
from airflow_provider_sqb.warehouses.transaction import Transaction

_STOPPED = ("USER_CANCELED", "ABANDONED_QUERY", "ADMINISTRATIVELY_KILLED", "ADMINISTRATIVELY_PREEMPTED")
_RUNNING = "state NOT IN ('FINISHED', 'FAILED')"


class Trino(RemoteWarehouse):
    sql: TrinoStatements = TrinoStatements()
    metadata_may_scan = False

    def __init__(self, engine: Engine, root: Path) -> None:
        super().__init__(engine, root)
        tagging.tag_statements(engine)

    @classmethod
    def make_engine(cls, url: URL, root: Path, **arguments: Any) -> Engine:
        if not url.database:
            raise UsageError("Trino needs a catalog to build in. Name it, as in trino://user@host:8080/lake.")
        try:
            return create_engine(url, pool_size=0, connect_args=arguments | {"timezone": "UTC"})
        except (ImportError, NoSuchModuleError):
            raise UsageError("Trino needs its client. Install this package with its `trino` extra.") from None

    def begin(self, tx: Transaction) -> None:
        tagging.note_tag(tx)

    def driver_errors(self) -> tuple[type[Exception], ...]:
        from trino.exceptions import HttpError

        return (HttpError,)

    def classify(self, error: BaseException) -> type[WarehouseError]:
        """Only a user's error is sure to have changed nothing."""
        name = getattr(error, "error_name", None)
        if name == "TRANSACTION_CONFLICT":
            return ConflictError
        refused = getattr(error, "error_type", None) == "USER_ERROR" and name not in _STOPPED
        return WarehouseError if refused else TransientError

    def message(self, error: BaseException) -> str:
        return str(getattr(error, "message", None) or error).strip()

    def abort(self, tag: str) -> None:
        """Trino goes on with a statement for minutes after its client has died."""
        mark = self.sql.literal(f"%{tagging.comment(tag)}")
        query = f"SELECT query_id FROM system.runtime.queries WHERE {_RUNNING} AND query LIKE {mark}"

        def kill(tx: Transaction) -> None:
            while running := tx.rows(query):
                for (query_id,) in running:
                    with suppress(DBAPIError):  # it may have just ended
                        tx.execute(
                            f"CALL system.runtime.kill_query({self.sql.literal(query_id)}, 'Its worker has died')"
                        )
                self.pause(0.2)

        self.atomically(kill)

    def schemas(self, tx: Transaction) -> set[str]:
        return {name for (name,) in tx.rows("SHOW SCHEMAS")}

    def catalog(self, tx: Transaction, relations: Collection[Relation]) -> dict[Relation, Entry]:
        return catalog.entries(tx, self.sql, relations)

    def columns(self, tx: Transaction, relation: Relation) -> tuple[Column, ...]:
        return _columns_of(tx, f"SELECT * FROM {self.sql.relation(relation)}")

    def describe(self, tx: Transaction, query: str) -> tuple[Column, ...] | None:
        try:
            return _columns_of(tx, query)
        except DBAPIError as error:
            if self.classify(error.orig or error) is WarehouseError:
                return None
            raise

    def functions(self, tx: Transaction, names: Collection[str]) -> Mapping[str, Function]:
        return functions.functions(tx, self.sql, names)

    def routines(self, tx: Transaction, relations: Collection[Relation]) -> set[Relation]:
        return set(relations)  # their bodies are in their callers' queries, so none can be missing

    def observe_metadata(
        self, tx: Transaction, entry: Entry, axis: Axis | None, last: Snapshot | None
    ) -> MetadataSnapshot | None:

        from airflow_provider_sqb.warehouses.engines.trino.iceberg import observe_metadata

        return observe_metadata(tx, self.sql, entry, axis, last)

    def row_hash(self, columns: Sequence[Column], stored: bool) -> str:
        """Through text, since `checksum` of a row adds its columns up, and so misses values that change rows."""
        texts = (self.sql.any_text(self.sql.name(column.name), column.type) for column in columns)
        hashed = f"xxhash64(to_utf8(json_format(CAST(ARRAY[{', '.join(texts)}] AS JSON))))"
        return f"CAST(from_big_endian_64({hashed}) AS DECIMAL(38, 0))"

    def stage(self, tx: Transaction, table: Relation, query: str) -> int | None:
        return super().stage(tx, table, layout.storable(self.sql, query, _columns_of(tx, query)))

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
        """History of more partitions than one statement can write lies in coarser ones.

        A table whose partitioning does not fit the new columns is made anew, and for a moment is missing.
        """
        if kind == "view":
            _columns_of(tx, query)  # raises before a table is dropped for it
            return super().replace(tx, kind, relation, query, found, own)
        if found == "view":
            rows = super().replace(tx, kind, relation, query, found, own)
            return (
                self.replace(tx, kind, relation, f"TABLE {self.sql.relation(relation)}", kind, own, axis)
                if axis
                else rows
            )
        columns = _columns_of(tx, query)
        choices = layout.choices(self.sql, axis, columns) if axis else [""]
        fitting = layout.fitting(tx, self.sql, axis, choices, f"(\n{query}\n) AS sqb_rows") if axis else ""
        anew = found == "table" and self._obstacles(tx, relation, columns)
        table = self.sql.stage_for(self.sql.stage_for(relation)) if anew else relation
        rows = tx.write(self.sql.create_table(table, layout.storable(self.sql, query, columns), fitting))
        if fitting != choices[0]:
            tx.write(self.sql.repartition(table, choices[0]))
        if anew:
            tx.write(self.sql.drop("table", relation))
            self.move(tx, "table", table, relation)
        return rows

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
        """It never makes the table anew, since a kill in the middle of that would lose its history."""
        replaced = {column.name for column in (*removed, *retyped)}
        kept = [column for column in self.columns(tx, table) if column.name not in replaced]
        if names := self._obstacles(tx, table, [*kept, *retyped, *added]):
            raise WarehouseError(
                f"Iceberg cannot change {', '.join(f'`{name}`' for name in names)} in place,"
                " because of how the table is or was partitioned. Refresh it fully."
            )
        super().alter(tx, table, added, removed, retyped, own, axis)

    def _obstacles(self, tx: Transaction, table: Relation, columns: Sequence[Column]) -> list[str]:
        listing = Relation(table.schema, f"{table.name}$partitions", table.catalog)
        found = self.describe(tx, f"SELECT * FROM {self.sql.relation(listing)}") or ()
        kind = next((column.type for column in found if column.name == "partition"), None)
        return layout.obstacles(kind, self.columns(tx, table), columns) if kind else []

    def upsert(self, tx: Transaction, upsert: Upsert) -> None:
        if upsert.axis is None:
            super().upsert(tx, upsert)
            return
        choices = layout.choices(self.sql, upsert.axis, self.columns(tx, upsert.table))
        fitting = layout.fitting(tx, self.sql, upsert.axis, choices, self.sql.relation(upsert.stage))
        tx.write(self.sql.repartition(upsert.table, fitting))
        super().upsert(tx, upsert)
        if fitting != choices[0]:
            tx.write(self.sql.repartition(upsert.table, choices[0]))


def _columns_of(tx: Transaction, query: str) -> tuple[Column, ...]:
    result = tx.execute(f"SELECT * FROM (\n{query}\n) AS sqb_rows LIMIT 0")
    assert result.cursor
    columns = tuple(Column(column[0].lower(), _as_in_catalog(str(column[1]))) for column in result.cursor.description)
    result.all()
    return columns


def _as_in_catalog(kind: str) -> str:
    return re.sub(r"decimal\((\d+), (\d+)\)", r"decimal(\1,\2)", kind)
