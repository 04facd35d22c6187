"""Connections to Databricks, and its writes."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import structs
from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError, NoSuchModuleError

from airflow_provider_sqb.errors import UsageError, WarehouseError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.base import OwnViews
from airflow_provider_sqb.warehouses.catalog import Entry, Function, Kind
from airflow_provider_sqb.warehouses.engines.databricks import catalog, errors, history
from airflow_provider_sqb.warehouses.engines.databricks.statements import DatabricksStatements, Layout
from airflow_provider_sqb.warehouses.engines.remote import RemoteWarehouse
from airflow_provider_sqb.warehouses.snapshot import MetadataSnapshot, Snapshot
from airflow_provider_sqb.warehouses.snapshots.rescanning import rescanned
from airflow_provider_sqb.warehouses.transaction import Transaction

_SECONDS_A_SESSION = 600
"""Sooner than the server closes an idle one, or a token expires."""
_MICROSECONDS = "'yyyy-MM-dd HH:mm:ss.SSSSSS'"


class Databricks(RemoteWarehouse):
    sql: DatabricksStatements = DatabricksStatements()

    @classmethod
    def make_engine(cls, url: URL, root: Path, **options: Any) -> Engine:
        """With no token, the driver would wait for a sign-in in a browser."""
        if not (url.host and {"http_path", "catalog"} <= url.query.keys() and (url.password or "creator" in options)):
            raise UsageError(
                "Databricks needs a token, a SQL warehouse and a catalog to build in. Name them, as in"
                " databricks://token:${TOKEN}@host?http_path=/sql/1.0/warehouses/abc&catalog=main."
            )
        try:
            engine = create_engine(url, pool_size=0, pool_recycle=_SECONDS_A_SESSION, **options)
        except (ImportError, NoSuchModuleError):
            raise UsageError("Databricks needs its client. Install this package with its `databricks` extra.") from None
        event.listen(engine, "do_execute_no_params", _to_the_end)
        return engine

    @property
    def address(self) -> tuple[str, ...]:
        return self.engine.url.host or "", self._home

    @property
    def _home(self) -> str:
        return str(self.engine.url.query["catalog"]).lower()

    def begin(self, tx: Transaction) -> None:
        if not tx.connection.info.get("sqb"):
            tx.execute("SET TIME ZONE 'UTC'")
            tx.connection.info["sqb"] = True

    def classify(self, error: BaseException) -> type[WarehouseError]:
        return errors.classify(error)

    def message(self, error: BaseException) -> str:
        return errors.message(error)

    def schemas(self, tx: Transaction) -> set[str]:
        return {row[0].strip("`") for row in tx.rows("SHOW SCHEMAS")}

    def catalog(self, tx: Transaction, relations: Collection[Relation]) -> dict[Relation, Entry]:
        default = str(self.engine.url.query.get("schema", "default"))
        return catalog.entries(tx, self.sql, relations, self._home, default)

    def columns(self, tx: Transaction, relation: Relation) -> tuple[Column, ...]:
        return _columns_of(tx, f"SELECT * FROM {self.sql.relation(relation)}")

    def describe(self, tx: Transaction, query: str) -> tuple[Column, ...] | None:
        try:
            return _columns_of(tx, query)
        except DBAPIError as error:
            if self._is_refusal(error):
                return None
            raise

    def functions(self, tx: Transaction, names: Collection[str]) -> Mapping[str, Function]:
        return catalog.functions(tx, names)

    def routines(self, tx: Transaction, relations: Collection[Relation]) -> set[Relation]:
        return catalog.routines(tx, relations)

    def observe_metadata(
        self, tx: Transaction, entry: Entry, axis: Axis | None, last: Snapshot | None
    ) -> MetadataSnapshot | None:
        if not entry.stored:
            return None
        entry = structs.replace(entry, columns=self.columns(tx, entry.relation))  # the catalog spells some otherwise
        return MetadataSnapshot(rescanned(self, tx, entry, axis, last, history.latest(tx, self.sql, entry, last)))

    def row_hash(self, columns: Sequence[Column], stored: bool) -> str:
        """Through JSON, since a hash of the columns skips NULLs, and so misses a value that changes column."""
        forms = f"map('timestampFormat', {_MICROSECONDS}, 'timestampNTZFormat', {_MICROSECONDS})"
        names = ", ".join(self.sql.name(column.name) for column in columns)
        return f"CAST(xxhash64(to_json(struct({names}), {forms})) AS DECIMAL(38, 0))"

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
        columns = _columns_of(tx, query)  # raises before anything is dropped
        if found:  # a killed try may have dropped it, or made the other kind
            entry = self.catalog(tx, [relation]).get(relation)
            found = entry.kind if entry else None
        if kind == found == "table":
            tx.write(self._rewriting(tx, relation, query, columns, axis))
        else:
            super().replace(tx, kind, relation, query, found, own, axis)
        return self._count(tx, relation) if kind == "table" else None

    def replace_function(self, tx: Transaction, relation: Relation, create: str, own: OwnViews) -> None:
        """A function with another signature must be dropped first. A trial shows that the new one is sound."""
        try:
            tx.write(create)
        except DBAPIError as error:
            if not self._is_refusal(error) or not self.routines(tx, [relation]):
                raise
            sql, trial = self.sql, self.sql.stage_for(relation)
            tx.write(sql.drop("function", trial))
            tx.write(create.replace(sql.relation(relation), sql.relation(trial), 1))
            for statement in (sql.drop("function", trial), sql.drop("function", relation), create):
                tx.write(statement)

    def _rewriting(
        self, tx: Transaction, table: Relation, query: str, columns: tuple[Column, ...], axis: Axis | None
    ) -> str:
        """A partitioned table is never overwritten: a setting can make that keep the partitions with no new rows."""
        detail = tx.execute(f"DESCRIBE DETAIL {self.sql.relation(table)}").mappings().one()
        partitions, clusters = (_names(detail.get(key)) for key in ("partitionColumns", "clusteringColumns"))
        if not partitions and columns == self.columns(tx, table):
            return self.sql.replace("table", table, query, "table", False)[0]
        names = {column.name.lower() for column in columns}
        kept = Layout(*(tuple(name for name in each if name.lower() in names) for each in (partitions, clusters)))
        return self.sql.create_table(table, query, Layout.along(axis) if kept == Layout() else kept)

    def _is_refusal(self, error: DBAPIError) -> bool:
        return self.classify(error.orig or error) is WarehouseError

    def _count(self, tx: Transaction, table: Relation) -> int:
        """A CREATE does not tell how many rows it wrote. Delta counts them from its log."""
        return int(tx.value(f"SELECT count(*) FROM {self.sql.relation(table)}"))


def _columns_of(tx: Transaction, query: str) -> tuple[Column, ...]:
    return catalog.columns_of(tx.rows(f"DESCRIBE QUERY SELECT * FROM (\n{query}\n) AS sqb_rows"))


def _names(array: Any) -> list[str]:
    """The driver gives an array as NumPy's, which is neither true nor false."""
    return [] if array is None else list(map(str, array))


def _to_the_end(cursor: Any, statement: str, context: Any) -> bool:
    """A timeout or Ctrl-C would end only the wait, and leave the statement running."""
    try:
        cursor.execute(statement)
    except BaseException:
        with suppress(Exception):
            if cursor.active_command_id is not None:
                cursor.cancel()
        raise
    return True
