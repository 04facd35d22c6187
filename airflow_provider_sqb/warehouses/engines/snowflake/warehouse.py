"""Connections to Snowflake, and its writes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from sqlalchemy import URL, Engine
from sqlalchemy.exc import DBAPIError

from airflow_provider_sqb.analysis.capitals import ours
from airflow_provider_sqb.errors import TransientError, UsageError, WarehouseError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.base import OwnViews
from airflow_provider_sqb.warehouses.catalog import Entry, Function, Kind
from airflow_provider_sqb.warehouses.engines import tagging
from airflow_provider_sqb.warehouses.engines.remote import RemoteWarehouse
from airflow_provider_sqb.warehouses.engines.snowflake import catalog
from airflow_provider_sqb.warehouses.engines.snowflake.driver import Driver
from airflow_provider_sqb.warehouses.engines.snowflake.statements import SnowflakeStatements
from airflow_provider_sqb.warehouses.snapshot import MetadataSnapshot, Snapshot
from airflow_provider_sqb.warehouses.snapshots.rescanning import rescanned
from airflow_provider_sqb.warehouses.sql.narrowing import filtered
from airflow_provider_sqb.warehouses.transaction import Transaction

_SESSION = "ALTER SESSION SET TIMEZONE = 'UTC', AUTOCOMMIT = TRUE, ABORT_DETACHED_QUERY = TRUE"
_PASSING = ("08", "40", "53", "57014", "58", "XX")
"""A lost connection, a rollback, too little memory, a cancellation or time-out, and Snowflake's own faults."""
_UNFINISHED = """
SELECT query_id FROM TABLE(information_schema.query_history_by_user(RESULT_LIMIT => 10000))
WHERE upper(execution_status) IN ('RUNNING', 'QUEUED', 'BLOCKED', 'RESUMING_WAREHOUSE') AND ENDSWITH(query_text, {})"""


class Snowflake(RemoteWarehouse):
    sql: SnowflakeStatements = SnowflakeStatements()

    def __init__(self, engine: Engine, root: Path) -> None:
        super().__init__(engine, root)
        tagging.tag_statements(engine)

    @classmethod
    def make_engine(cls, url: URL, root: Path) -> Engine:
        if not url.database:
            raise UsageError("Snowflake needs a database to build in. Name it, as in snowflake://user@account/shop.")
        return Driver.engine(url)

    @property
    def address(self) -> tuple[str, ...]:
        return tuple(part.lower() for part in super().address)

    def begin(self, tx: Transaction) -> None:
        tagging.note_tag(tx)
        if not tx.connection.info.get("sqb_ready"):
            tx.execute(_SESSION)
            tx.connection.info["sqb_ready"] = True

    def interrupt(self, tx: Transaction) -> None:
        """The driver's cursor has no way to cancel, but its connection can be shared between threads."""
        tx.driver.cursor().execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(tx.driver.session_id)})", timeout=10)

    def abort(self, tag: str) -> None:
        """Snowflake goes on with a statement for five minutes after its client has died."""

        def stop(tx: Transaction) -> None:
            while running := tx.rows(_UNFINISHED.format(self.sql.literal(tagging.comment(tag)))):
                for (query_id,) in running:
                    tx.rows(f"SELECT SYSTEM$CANCEL_QUERY({self.sql.literal(query_id)})")
                self.pause(1)

        self.atomically(stop)

    def classify(self, error: BaseException) -> type[WarehouseError]:
        """With no SQLSTATE, the server has not judged the statement."""
        state = getattr(error, "sqlstate", None) or "n/a"
        return TransientError if state == "n/a" or state.startswith(_PASSING) else WarehouseError

    def schemas(self, tx: Transaction) -> set[str]:
        return {ours(name) for (name,) in tx.rows("SELECT schema_name FROM information_schema.schemata")}

    def make_schemas(self, tx: Transaction, schemas: set[str]) -> None:
        """A new schema becomes the session's current one, which would change what a bare name means."""
        current = tx.value("SELECT CURRENT_SCHEMA()")
        super().make_schemas(tx, schemas)
        if current:
            tx.execute(f"USE SCHEMA {self.sql.name(ours(current))}")

    def catalog(self, tx: Transaction, relations: Collection[Relation]) -> dict[Relation, Entry]:
        return catalog.entries(tx, self.sql, relations)

    def columns(self, tx: Transaction, relation: Relation) -> tuple[Column, ...]:
        return catalog.columns(tx, self.sql, relation)

    def describe(self, tx: Transaction, query: str) -> tuple[Column, ...] | None:
        try:
            return catalog.columns_of(tx, query)
        except DBAPIError as error:
            if self.classify(error.orig or error) is WarehouseError:
                return None
            raise

    def functions(self, tx: Transaction, names: Collection[str]) -> Mapping[str, Function]:
        return catalog.functions(tx, self.sql, names)

    def routines(self, tx: Transaction, relations: Collection[Relation]) -> set[Relation]:
        return catalog.routines(tx, self.sql, relations)

    def replace_function(self, tx: Transaction, relation: Relation, create: str, own: OwnViews) -> None:
        """Other argument types make a second function, and calls might go on finding the old one."""
        tx.write(create)
        for types in catalog.overloads(tx, self.sql, relation)[1:]:
            tx.write(f"DROP FUNCTION IF EXISTS {self.sql.relation(relation)}{types}")

    def observe_metadata(
        self, tx: Transaction, entry: Entry, axis: Axis | None, last: Snapshot | None
    ) -> MetadataSnapshot | None:
        """Only of a plain table: the token would miss a view's new definition."""
        if not entry.stored:
            return None
        name = self.sql.literal(self.sql.relation(entry.relation))
        token = tx.value(f"SELECT SYSTEM$LAST_CHANGE_COMMIT_TIME({name})")
        if token is None:
            return None
        columns = self.columns(tx, entry.relation)
        known = last if last and last.columns == columns else None
        return MetadataSnapshot(rescanned(self, tx, entry, axis, known, Snapshot(f"commit {token}", columns)))

    def row_hash(self, columns: Sequence[Column], stored: bool) -> str:
        return f"CAST(HASH({', '.join(map(self._hashable, columns))}) AS NUMBER(38, 0))"

    def _hashable(self, column: Column) -> str:
        """Texts that are equal under a collation hash alike."""
        name = self.sql.name(column.name)
        if column.type in ("GEOGRAPHY", "GEOMETRY"):
            return f"ST_ASEWKB({name})"
        return f"COLLATE({name}, '')" if " COLLATE " in column.type else name

    def stage(self, tx: Transaction, table: Relation, query: str) -> int | None:
        super().stage(tx, table, query)
        return self._count(tx, table)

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
        if kind == found == "table":
            return self._refill(tx, relation, query)
        if found == "table":
            catalog.columns_of(tx, query)  # raises before a table is dropped for it
        rows = super().replace(tx, kind, relation, query, found, own, axis)
        return self._count(tx, relation) if kind == "table" else rows

    def _refill(self, tx: Transaction, table: Relation, query: str) -> int | None:
        trial = self.sql.stage_for(self.sql.stage_for(table))
        tx.execute(self.sql.stage(trial, filtered(query, "FALSE")))
        wanted = self.columns(tx, trial)
        tx.execute(self.sql.drop("table", trial))
        if wanted == self.columns(tx, table):
            return tx.write(self.sql.overwrite(table, query, wanted))
        key, transient = catalog.layout(tx, self.sql, table, wanted)
        tx.write(self.sql.recreate(table, query, wanted, key, transient=transient))
        return self._count(tx, table)

    def _count(self, tx: Transaction, table: Relation) -> int:
        """CREATE does not tell, and this reads only metadata."""
        return int(tx.value(f"SELECT count(*) FROM {self.sql.relation(table)}"))
