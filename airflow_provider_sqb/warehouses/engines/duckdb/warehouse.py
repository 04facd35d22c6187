"""DuckDB: a file that one process holds at a time."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import duckdb
from sqlalchemy import URL, Engine, QueuePool, create_engine

from airflow_provider_sqb.errors import ConflictError, TransientError, UsageError, WarehouseError
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.base import Rows, Warehouse
from airflow_provider_sqb.warehouses.catalog import Entry, Function
from airflow_provider_sqb.warehouses.engines.duckdb.functions import functions
from airflow_provider_sqb.warehouses.engines.duckdb.statements import DuckDBStatements
from airflow_provider_sqb.warehouses.engines.duckdb.transaction import DuckDBTransaction, quoted_text
from airflow_provider_sqb.warehouses.transaction import Transaction

_PASSING = (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.InterruptException, duckdb.ConnectionException)
_ALL_ERRORS_ABORT = int(duckdb.__version__.partition(".")[0]) >= 2
"""Whether an error in parsing or binding a statement aborts its transaction, unless the transaction says otherwise."""
_SURVIVE_BINDING_ERRORS = "SET current_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'"
_HOSTED = re.compile(r"\w\w+:")
_CATALOG = """
SELECT database_name, schema_name, table_name, table_oid IN (SELECT view_oid FROM duckdb_views()),
       list(column_name ORDER BY column_index), list(data_type ORDER BY column_index)
FROM duckdb_columns() WHERE NOT internal GROUP BY database_name, schema_name, table_name, table_oid"""


class DuckDB(Warehouse):
    sql = DuckDBStatements()
    transaction = DuckDBTransaction
    row_locks = False
    optimistic = True

    def __init__(self, engine: Engine, root: Path) -> None:
        super().__init__(engine, root)
        self.sql = DuckDBStatements(Path(engine.url.database or "").name.partition(".")[0])

    @classmethod
    def make_engine(cls, url: URL, root: Path) -> Engine:
        database = url.database or ":memory:"
        if database.startswith(":memory:"):
            raise UsageError("An in-memory DuckDB would lose every build. Name a file: duckdb:///warehouse.duckdb")
        if not _HOSTED.match(database):
            url = url.set(database=str(root / Path(database).expanduser()))
            if "?" in str(url.database):
                raise UsageError(f"DuckDB cannot write {url.database}, since its path has a `?`. Rename or move it.")
        return _pooled(url)

    @contextmanager
    def opening(self) -> Iterator[None]:
        """A file's whole catalog is read as it opens. If that fails, the first transaction will say why."""
        with ThreadPoolExecutor(1) as pool:
            if Path(self.engine.url.database or "").is_file():
                pool.submit(lambda: self.engine.connect().close())
            yield

    def for_reading(self) -> Warehouse:
        database = self.engine.url.database or ""
        if _HOSTED.match(database) or Path(database).exists() or not Path(database).parent.is_dir():
            return self
        return DuckDB(_pooled(self.engine.url.set(database=":memory:")), self.root)

    def is_busy(self, message: str) -> bool:
        # DuckDB has no error class or code for these.
        return any(words in message for words in ("Could not set lock", "being used by another process"))

    def begin(self, tx: Transaction) -> None:
        """Sets up a transaction so that it outlives a statement that cannot be parsed or bound.

        DuckDB has no savepoints. `has_table`, `describe` and users' Python code try a statement and go on if it fails.
        """
        if _ALL_ERRORS_ABORT:
            tx.rows(_SURVIVE_BINDING_ERRORS)
        if not tx.connection.info.get("sqb"):
            tx.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            tx.execute(f"SET file_search_path = {quoted_text(str(self.root))}")
            tx.connection.info["sqb"] = True

    def interrupt(self, tx: Transaction) -> None:
        tx.driver.interrupt()

    def driver_errors(self) -> tuple[type[Exception], ...]:
        return (duckdb.Error,)

    def classify(self, error: BaseException) -> type[WarehouseError]:
        if isinstance(error, duckdb.TransactionException):
            return ConflictError if "onflict" in str(error) or "uplicate key" in str(error) else TransientError
        return TransientError if isinstance(error, _PASSING) else WarehouseError

    def schemas(self, tx: Transaction) -> set[str]:
        rows = tx.rows("SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()")
        return {name for (name,) in rows}

    def has_table(self, tx: Transaction, relation: Relation) -> bool:
        """Every task asks this, and reading the catalog takes as long as the catalog is large."""
        try:
            tx.rows(f"FROM {self.sql.relation(relation)} LIMIT 0")
        except duckdb.CatalogException:  # `begin` keeps the transaction usable.
            return False
        return True

    def catalog(self, tx: Transaction, relations: Collection[Relation]) -> dict[Relation, Entry]:
        home, default = (name.lower() for name in tx.rows("SELECT current_database(), current_schema()")[0])
        known = {(row[0].lower(), row[1].lower(), row[2].lower()): row for row in tx.rows(_CATALOG)}
        found = {}
        for relation in relations:
            catalog, schema, name = relation.catalog.lower(), relation.schema.lower(), relation.name.lower()
            row = known.get((catalog or home, schema or default, name)) or known.get((schema, "main", name))
            if row:
                resolved = Relation(row[1], row[2], "" if row[0].lower() == home else row[0])
                found[relation] = Entry(resolved, "view" if row[3] else "table", tuple(map(Column, row[4], row[5])))
        return found

    def columns(self, tx: Transaction, relation: Relation) -> tuple[Column, ...]:
        """Binds a query, since the catalog keeps a view's columns as they were when it was last read."""
        return tuple(Column(row[0], row[1]) for row in tx.rows(f"DESCRIBE FROM {self.sql.relation(relation)}"))

    def describe(self, tx: Transaction, query: str) -> tuple[Column, ...] | None:
        try:
            return tuple(Column(row[0], row[1]) for row in tx.rows(f"DESCRIBE FROM (\n{query}\n)"))
        except duckdb.BinderException:
            return None

    def files(self, tx: Transaction, pattern: str) -> list[str] | None:
        """DuckDB lists them itself, so that they are the ones that it will read."""
        return None if "://" in pattern else [path for (path,) in tx.rows(f"FROM glob({quoted_text(pattern)})")]

    def drop_function(self, tx: Transaction, function: Relation) -> None:
        for kind in ("MACRO TABLE", "MACRO") if self.routines(tx, [function]) else ():
            tx.write(f"DROP {kind} IF EXISTS {self.sql.relation(function)}")

    def functions(self, tx: Transaction, names: Collection[str]) -> Mapping[str, Function]:
        return functions(tx, names)

    def routines(self, tx: Transaction, relations: Collection[Relation]) -> set[Relation]:
        query = "SELECT lower(schema_name), lower(function_name) FROM duckdb_functions() WHERE NOT internal"
        found = set(map(tuple, tx.rows(f"{query} AND database_name = current_database()")))
        return {relation for relation in relations if (relation.schema.lower(), relation.name.lower()) in found}

    def staged(
        self, tx: Transaction, columns: Sequence[Column], rows: Rows, beside: Relation
    ) -> AbstractContextManager[str]:
        from airflow_provider_sqb.warehouses.engines.duckdb import loading

        return loading.staged(tx, self.sql, columns, rows)

    def row_hash(self, columns: Sequence[Column], stored: bool) -> str:
        # One hash of a row combines its columns by XOR, which a sum does not mix well enough.
        return "hash(hash(sqb_row))"


def _pooled(url: URL) -> Engine:
    return create_engine(url, poolclass=QueuePool, pool_size=0, pool_reset_on_return=None)
