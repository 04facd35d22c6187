"""Connections to BigQuery, and its writes."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from msgspec import structs
from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.exc import NoSuchModuleError

from airflow_provider_sqb.errors import UnreachableError, UsageError, WarehouseError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.base import OwnViews
from airflow_provider_sqb.warehouses.catalog import Entry, Function, Kind
from airflow_provider_sqb.warehouses.engines.bigquery import catalog, errors, snapshots
from airflow_provider_sqb.warehouses.engines.bigquery.api import Api, Resource, new_job_id
from airflow_provider_sqb.warehouses.engines.bigquery.layout import kept_layout
from airflow_provider_sqb.warehouses.engines.bigquery.statements import BigQueryStatements
from airflow_provider_sqb.warehouses.engines.remote import RemoteWarehouse
from airflow_provider_sqb.warehouses.snapshot import MetadataSnapshot, Snapshot
from airflow_provider_sqb.warehouses.snapshots.rescanning import rescanned
from airflow_provider_sqb.warehouses.transaction import Transaction


class BigQuery(RemoteWarehouse):
    sql: BigQueryStatements = BigQueryStatements()

    @classmethod
    def make_engine(cls, url: URL, root: Path, **arguments: Any) -> Engine:
        """The driver finds its credentials at once."""
        if not url.host:
            raise UsageError("BigQuery needs a project to build in. Name it, as in bigquery://my-project?location=EU.")
        if isinstance(key := url.query.get("credentials_path"), str):
            url = url.update_query_dict({"credentials_path": str(root / Path(key).expanduser())})
        try:
            engine = create_engine(url, pool_size=0, connect_args=arguments | {"prefer_bqstorage_client": False})
        except (ImportError, NoSuchModuleError):
            raise UsageError("BigQuery needs its client. Install this package with its `bigquery` extra.") from None
        except Exception as error:  # its text may quote a key
            raise UnreachableError(
                f"BigQuery cannot be opened ({type(error).__name__}). Check the options in the target's url, and set"
                " `credentials_path` there, or GOOGLE_APPLICATION_CREDENTIALS."
            ) from None
        event.listen(engine, "do_execute_no_params", _as_job)
        return engine

    @property
    def address(self) -> tuple[str, ...]:
        return (self.engine.url.host or "",)

    def api(self, tx: Transaction) -> Api:
        return Api(tx.driver._client, self.engine.url.host or "")

    def begin(self, tx: Transaction) -> None:
        """Each statement is a job of its own, in UTC."""
        tx.connection.info["sqb_tag"] = tx.tag

    def interrupt(self, tx: Transaction) -> None:
        self.api(tx).cancel(tx.connection.info["sqb_job"])

    def abort(self, tag: str) -> None:
        """A job runs to its end, whatever becomes of its client."""

        def stop(tx: Transaction) -> None:
            while self.api(tx).cancel_tagged(tag):
                self.pause(1)

        self.atomically(stop)

    def driver_errors(self) -> tuple[type[Exception], ...]:
        return (
            import_module("google.api_core.exceptions").GoogleAPIError,
            import_module("google.auth.exceptions").GoogleAuthError,
            import_module("requests").RequestException,
        )

    def classify(self, error: BaseException) -> type[WarehouseError]:
        return errors.classify(error)

    def message(self, error: BaseException) -> str:
        return errors.message(error)

    def schemas(self, tx: Transaction) -> set[str]:
        return self.api(tx).datasets()

    def make_schemas(self, tx: Transaction, schemas: set[str]) -> None:
        """Unlike a column's, the case of a dataset's name counts."""
        for schema in sorted(schemas - self.schemas(tx)):
            tx.write(self.sql.create_schema(schema))

    def has_table(self, tx: Transaction, relation: Relation) -> bool:
        return self.api(tx).table_or_none(relation) is not None

    def catalog(self, tx: Transaction, relations: Collection[Relation]) -> dict[Relation, Entry]:
        return catalog.entries(tx, self.sql, relations, self.engine.url.database or "")

    def columns(self, tx: Transaction, relation: Relation) -> tuple[Column, ...]:
        """A view's are bound anew, since its schema is the one that it was made with."""
        table = self.api(tx).table(relation)
        if table["type"] == "VIEW":
            return self._columns_of(tx, f"SELECT * FROM {self.sql.relation(relation)}")
        return catalog.columns_of(self.sql, table["schema"]["fields"])

    def describe(self, tx: Transaction, query: str) -> tuple[Column, ...] | None:
        with errors.suppressing("invalid", "invalidQuery"):
            return self._columns_of(tx, query)
        return None

    def functions(self, tx: Transaction, names: Collection[str]) -> Mapping[str, Function]:
        return catalog.functions(tx, self.sql, self.api(tx).region, names)

    def routines(self, tx: Transaction, relations: Collection[Relation]) -> set[Relation]:
        return catalog.routines(tx, self.sql, relations)

    def observe_metadata(
        self, tx: Transaction, entry: Entry, axis: Axis | None, last: Snapshot | None
    ) -> MetadataSnapshot | None:
        if not entry.stored or not snapshots.tells_changes(table := self.api(tx).table(entry.relation)):
            return None
        entry = structs.replace(entry, columns=catalog.columns_of(self.sql, table["schema"]["fields"]))
        if axis and (own := snapshots.own_axis(table, axis)):
            return MetadataSnapshot(snapshots.by_partition(tx, self.sql, entry, table, own))
        return MetadataSnapshot(rescanned(self, tx, entry, axis, last, snapshots.whole(tx, self.sql, entry, table)))

    def row_hash(self, columns: Sequence[Column], stored: bool) -> str:
        return "CAST(FARM_FINGERPRINT(TO_JSON_STRING(sqb_row)) AS BIGNUMERIC)"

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
        """It goes by what is there now, which a killed try may have changed."""
        api, columns = self.api(tx), self._columns_of(tx, query)  # raises before anything is dropped
        table = api.table_or_none(relation)
        found = None if table is None else "view" if table["type"] == "VIEW" else "table"
        if axis and Column(axis.column, "FLOAT64") in columns:
            axis = None  # nothing is clustered by a float
        if table and kind == found == "table":
            self._rewrite(tx, relation, table, query, columns)
        else:
            with api.keeping_grants(relation, relation):
                super().replace(tx, kind, relation, query, found, own, axis)
        return self._count(tx, relation) if kind == "table" else None

    def move(self, tx: Transaction, kind: Kind, old: Relation, new: Relation) -> None:
        with self.api(tx).keeping_grants(old, new):
            super().move(tx, kind, old, new)

    def replace_function(self, tx: Transaction, relation: Relation, create: str, own: OwnViews) -> None:
        """A scalar function and a table function cannot replace each other."""
        found = self.api(tx).routine_type(relation)
        was_table = found == "TABLE_VALUED_FUNCTION"
        if found and was_table != create.startswith("CREATE OR REPLACE TABLE"):
            tx.write(f"DROP {'TABLE ' * was_table}FUNCTION IF EXISTS {self.sql.relation(relation)}")
        tx.write(create)

    def _rewrite(
        self, tx: Transaction, relation: Relation, table: Resource, query: str, columns: tuple[Column, ...]
    ) -> None:
        sql, reads_itself = self.sql, self.sql.relation(relation) in query
        if columns == catalog.columns_of(sql, table["schema"]["fields"]) and not reads_itself:
            tx.write(sql.refill(relation, query, [column.name for column in columns]))
            return
        if (layout := kept_layout(sql, table, columns)) is None:
            raise WarehouseError(
                "Its new columns do not fit the table's partitioning or clustering, which BigQuery cannot change."
                f" Keep those columns as they were, or drop {relation} and run again."
            )
        with self.api(tx).keeping_grants(relation, relation):
            tx.write(sql.create_table(relation, query, layout))

    def _columns_of(self, tx: Transaction, query: str) -> tuple[Column, ...]:
        return catalog.columns_of(self.sql, self.api(tx).fields(query))

    def _count(self, tx: Transaction, table: Relation) -> int:
        """Neither a script nor a CREATE tells how many rows it wrote."""
        return int(self.api(tx).table(table).get("numRows", 0))


def _as_job(cursor: Any, statement: str, context: Any) -> bool:
    """Names the job, so that it can be cancelled. The driver reads `%%` as `%`, even with no parameters."""
    info = context.root_connection.info
    info["sqb_job"] = job_id = new_job_id(info.get("sqb_tag", ""))
    try:
        cursor.execute(statement.replace("%", "%%"), job_id=job_id)
    except BaseException as error:
        if errors.reason(error) is None:  # a timeout or Ctrl-C ends only the wait
            with suppress(Exception):
                cursor.connection._client.cancel_job(job_id)
        raise
    return True
