"""What every engine shares: holding, transactions, waiting and cancelling."""

import random
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import URL, Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from airflow_provider_sqb.errors import ConflictError, TransientError, UnreachableError, UsageError, WarehouseError
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Entry, Function, Kind
from airflow_provider_sqb.warehouses.statements import Statements
from airflow_provider_sqb.warehouses.transaction import Transaction

T = TypeVar("T")
Rows = Iterable[tuple[str | None, ...]]
OwnViews = Callable[[Relation], str | None]
"""Gives the query of a view that this project built, and None for anyone else's."""

_PATIENCE = 6 * 3600
"""Seconds to wait for another run's lock. Shorter limits are the caller's: a task's timeout, or Ctrl-C."""


class Warehouse(ABC):
    sql: Statements
    row_locks = True
    """Whether SELECT can lock rows."""

    def __init__(self, engine: Engine, root: Path) -> None:
        self.engine, self.root = engine, root
        self._holders = 0
        self._guard = threading.RLock()
        self._active: dict[int, Any] = {}
        self._cancelled = threading.Event()

    @classmethod
    def from_url(cls, text: str, root: Path) -> Self:
        try:
            url = make_url(text)
        except (ArgumentError, ValueError):
            url = None
        if url is None or "@" in (url.host or ""):
            raise UsageError("The target's url cannot be read. Percent-encode any @, / or : in its password.")
        return cls(cls.make_engine(url, root), root)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps connections open until the outermost holder leaves. Then others may have an embedded file."""
        with self._guard:
            if not self._holders:
                self._cancelled.clear()
            self._holders += 1
        try:
            yield
        finally:
            with self._guard:
                self._holders -= 1
                if not self._holders:
                    self.engine.dispose()

    def atomically(self, action: Callable[[Transaction], T], log: Callable[[str], None] | None = None) -> T:
        """Runs an action in a transaction that sees one snapshot. After a clash it starts again."""
        with self.held():
            return self._patiently(lambda: self._attempt(action, log))

    def cancel(self) -> None:
        """Stops what is running, and refuses more until the warehouse is released."""
        self._cancelled.set()
        for connection in list(self._active.values()):
            with suppress(Exception):  # it may have just closed
                self.interrupt(connection)

    def _attempt(self, action: Callable[[Transaction], T], log: Callable[[str], None] | None) -> T:
        try:
            with self._connect() as connection, connection.begin():
                self._active[id(connection)] = connection.connection.driver_connection
                try:
                    transaction = Transaction(connection, self._check, log)
                    self.begin(transaction)
                    result = action(transaction)
                    self._check()
                finally:
                    del self._active[id(connection)]
            return result
        except DBAPIError as error:
            cause = error.orig or error
            raise self.classify(cause)(self._without_secrets(cause)) from None

    def _connect(self) -> Connection:
        try:
            return self.engine.connect()
        except DBAPIError as error:
            message = self._without_secrets(error.orig or error)
            if self.is_busy(message):
                raise ConflictError(message) from None
            raise UnreachableError(f"The warehouse cannot be opened: {message}\nCheck the target's address.") from None

    def _patiently(self, attempt: Callable[[], T]) -> T:
        deadline, pause = time.monotonic() + _PATIENCE, 0.02
        while True:
            self._check()
            try:
                return attempt()
            except ConflictError:
                if time.monotonic() > deadline:
                    raise
            self._cancelled.wait(pause * random.uniform(0.5, 1.5))
            pause = min(pause * 1.5, 0.5)

    def _check(self) -> None:
        if self._cancelled.is_set():
            raise TransientError("The run was cancelled.")

    def _without_secrets(self, error: BaseException) -> str:
        message, url = str(error).strip(), self.engine.url
        for secret in (url.password, *(value for key, value in url.query.items() if "token" in key or "pass" in key)):
            if isinstance(secret, str) and secret:
                message = message.replace(secret, "***")
        return message

    def is_busy(self, message: str) -> bool:
        """Whether a connection failed only because another process has the database."""
        return False

    def has_table(self, tx: Transaction, relation: Relation) -> bool:
        return bool(self.catalog(tx, [relation]))

    def replace(
        self, tx: Transaction, kind: Kind, relation: Relation, query: str, found: Kind | None, own: OwnViews
    ) -> int | None:
        """Makes a relation hold a query's result, keeping its grants and the views on it. Returns the rows."""
        return [tx.write(sql) for sql in self.sql.replace(kind, relation, query, found, reshaped=True)][-1]

    def swap_in(self, tx: Transaction, relation: Relation, built: Relation, found: Kind | None, own: OwnViews) -> None:
        """Like `replace`, for rows that wait in another table, which goes."""
        for statement in [
            *([self.sql.drop(found, relation)] if found else []),
            *self.sql.move("table", built, relation),
        ]:
            tx.write(statement)

    def alter(
        self,
        tx: Transaction,
        table: Relation,
        added: Sequence[Column],
        removed: Sequence[Column],
        retyped: Sequence[Column],
        own: OwnViews,
    ) -> None:
        """Changes the columns of a table that keeps its rows."""
        for statement in self.sql.alter(table, added, removed, retyped):
            tx.write(statement)

    def index(self, tx: Transaction, table: Relation, keys: Sequence[Sequence[str]]) -> None:  # noqa: B027
        """Makes look-ups by each list of columns quick, on an engine that needs it."""

    def files(self, tx: Transaction, pattern: str) -> list[str] | None:
        """The local files that a query reads by this name. None if they are not local."""
        return None

    def replace_function(self, tx: Transaction, relation: Relation, create: str, own: OwnViews) -> None:
        tx.write(create)

    @classmethod
    @abstractmethod
    def make_engine(cls, url: URL, root: Path) -> Engine: ...

    @abstractmethod
    def begin(self, tx: Transaction) -> None:
        """Sets up a new transaction. Its time zone is UTC, so that every worker computes the same rows."""

    @abstractmethod
    def interrupt(self, connection: Any) -> None: ...

    @abstractmethod
    def classify(self, error: BaseException) -> type[WarehouseError]: ...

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
    def staged(self, tx: Transaction, columns: Sequence[Column], rows: Rows) -> AbstractContextManager[str]:
        """Loads rows of text in bulk, and gives a query that reads them with their types."""

    @abstractmethod
    def row_hash(self, stored: bool) -> str:
        """An integer expression over the row `sqb_row`. With `stored`, it need only change when the row does."""
