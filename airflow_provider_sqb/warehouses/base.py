"""What an engine must do to be a warehouse: write, describe itself, and tell when its tables change."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Entry, Function, Kind
from airflow_provider_sqb.warehouses.database import Database
from airflow_provider_sqb.warehouses.snapshot import MetadataSnapshot, Snapshot
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert
from airflow_provider_sqb.warehouses.transaction import Transaction

Rows = Iterable[tuple[str | None, ...]]
OwnViews = Callable[[Relation], str | None]
"""Gives the query of a view that this project built, and None for anyone else's."""


class Warehouse(Database):
    """Wherever a method takes an `axis`, it is how a partitioned model's table is to be laid out."""

    sql: Statements
    holds_state = True
    """Whether state can live in it, and so commit with a step's rows."""
    metadata_may_scan = True
    """Whether `glance` may read the whole table, which a user who chose a cheaper snapshot must be spared."""

    @property
    def address(self) -> tuple[str, ...]:
        """What tells this warehouse from another of its kind. It holds no secret."""
        url = self.engine.url
        return tuple(str(part) for part in (url.host, url.port, (url.database or "").partition("/")[0]) if part)

    def opening(self) -> AbstractContextManager[None]:
        """Around other work, while it is held. An engine may open itself meanwhile."""
        return nullcontext()

    def for_reading(self) -> "Warehouse":
        """Itself, unless it is a file that opening would create. Then an empty one stands in."""
        return self

    def confirm(self, tx: Transaction) -> None:
        """At the end of a step's transaction. Raises `ConflictError` if what it read cannot be trusted."""

    def abort(self, tag: str) -> None:
        """Stops the statements of a dead worker's transaction, on an engine that would let them finish."""

    def make_schemas(self, tx: Transaction, schemas: set[str]) -> None:
        present = set(map(self.sql.traits.fold, self.schemas(tx)))
        for schema in sorted(schemas):
            if self.sql.traits.fold(schema) not in present:
                tx.write(self.sql.create_schema(schema))

    def has_table(self, tx: Transaction, relation: Relation) -> bool:
        return bool(self.catalog(tx, [relation]))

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
        """Makes a relation hold a query's result, keeping its grants and the views on it. Returns the rows."""
        return [tx.write(sql) for sql in self.sql.replace(kind, relation, query, found, True, axis)][-1]

    def swap_in(
        self,
        tx: Transaction,
        relation: Relation,
        built: Relation,
        found: Kind | None,
        own: OwnViews,
        axis: Axis | None = None,
    ) -> None:
        """Like `replace`, for rows that wait in another table, which goes."""
        for statement in self.sql.swap_in(relation, built, found, True, axis):
            tx.write(statement)

    def move(self, tx: Transaction, kind: Kind, old: Relation, new: Relation) -> None:
        for statement in self.sql.move(kind, old, new):
            tx.write(statement)

    def drop_function(self, tx: Transaction, function: Relation) -> None:
        if self.sql.stores_functions:
            tx.write(self.sql.drop("function", function))

    def drop_view(self, tx: Transaction, view: Relation) -> bool:
        """False if it stays, on an engine that drops no view which others read."""
        tx.write(self.sql.drop("view", view))
        return True

    def stage(self, tx: Transaction, table: Relation, query: str) -> int | None:
        """Puts a query's rows in a table that only this step reads, in place of any that an earlier try left."""
        return tx.write(self.sql.stage(table, query))

    def upsert(self, tx: Transaction, upsert: Upsert) -> None:
        for statement in self.sql.upsert(upsert):
            tx.write(statement)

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
        """Changes the columns of a table that keeps its rows."""
        for statement in self.sql.alter(table, added, removed, retyped):
            tx.write(statement)

    def leftover_tables(self, relation: Relation) -> list[Relation]:
        """The tables that a failed or killed write of a relation can leave behind."""
        return []

    def index(self, tx: Transaction, table: Relation, keys: Sequence[Sequence[str]]) -> None:
        """Makes look-ups by each list of columns quick, on an engine that needs it."""

    def files(self, tx: Transaction, pattern: str) -> list[str] | None:
        """The local files that a query reads by this name. None if they are not local."""
        return None

    def replace_function(self, tx: Transaction, relation: Relation, create: str, own: OwnViews) -> None:
        tx.write(create)

    def observe_metadata(
        self, tx: Transaction, entry: Entry, axis: Axis | None, last: Snapshot | None
    ) -> MetadataSnapshot | None:
        """A snapshot from metadata alone. None if there is none to be had, so that the rows must be scanned."""
        return None

    @abstractmethod
    def schemas(self, tx: Transaction) -> set[str]: ...

    @abstractmethod
    def catalog(self, tx: Transaction, relations: Collection[Relation]) -> dict[Relation, Entry]:
        """Those of the relations that exist, in one batched read."""

    @abstractmethod
    def columns(self, tx: Transaction, relation: Relation) -> tuple[Column, ...]:
        """Of one relation that exists."""

    @abstractmethod
    def describe(self, tx: Transaction, query: str) -> tuple[Column, ...] | None:
        """A query's columns, without running it. None if it is not valid, which leaves the transaction usable."""

    @abstractmethod
    def functions(self, tx: Transaction, names: Collection[str]) -> Mapping[str, Function]:
        """Those of the names that are functions, in any schema."""

    @abstractmethod
    def routines(self, tx: Transaction, relations: Collection[Relation]) -> set[Relation]:
        """Those of the functions that exist, and perhaps others."""

    @abstractmethod
    def staged(
        self, tx: Transaction, columns: Sequence[Column], rows: Rows, beside: Relation
    ) -> AbstractContextManager[str]:
        """Loads rows of text in bulk, on their way to `beside`, and gives a query that reads them with their types."""

    @abstractmethod
    def row_hash(self, columns: Sequence[Column], stored: bool) -> str:
        """An integer over the row `sqb_row`, whose sum cannot overflow. With `stored`, any write may change it."""
