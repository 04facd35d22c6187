"""What models must hold: their SQL run in a database of its own, which the product never sees."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import duckdb
import psycopg

from properties.project import Model, Models

SETTINGS = {"threads": "1", "autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
REJECTIONS = (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError)
"""How DuckDB refuses a query."""
DRIVER_ERRORS = (duckdb.Error, psycopg.Error)
Connection = duckdb.DuckDBPyConnection | psycopg.Connection


class Contents(NamedTuple):
    columns: tuple[tuple[str, str], ...]
    """Names and types, in order."""
    rows: Counter

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.columns)

    def __str__(self) -> str:
        heading = ", ".join(map(" ".join, self.columns))
        return f"({heading}) {sorted(self.rows.elements(), key=repr)}"


def read(db: Connection, relation: str) -> Contents:
    """Names are folded, as DuckDB ignores their case."""
    cursor = db.execute(f"select * from {relation}")
    columns = tuple((column[0].lower(), str(column[1])) for column in cursor.description)
    return Contents(columns, Counter(cursor.fetchall()))


class Scratch:
    def __init__(self) -> None:
        self.db = duckdb.connect(config=SETTINGS)
        self._kinds: dict[str, str] = {}

    def close(self) -> None:
        self.db.close()

    def build(self, name: str, model: Model) -> Contents:
        """A view stays a view, since DuckDB can run some queries over a table that it cannot over a view."""
        kind = "view" if model.materialized == "view" else "table"
        if self._kinds.get(name, kind) != kind:
            self.db.execute(f"drop {self._kinds.pop(name)} {name}")
        self.db.execute(f"create or replace {kind} {name} as {model.query.sql}")
        self._kinds[name] = kind
        return read(self.db, name)

    def build_all(self, models: Models, names: Iterable[str]) -> dict[str, Contents]:
        return {name: self.build(name, models[name]) for name in names}

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes everything if the block raises."""
        kinds = dict(self._kinds)
        self.db.begin()
        if not duckdb.__version__.startswith("1."):
            # The block may go on after a query is rejected.
            self.db.execute("set current_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'")
        try:
            yield
        except Exception:
            self.db.rollback()
            self._kinds = kinds
            raise
        self.db.commit()


class PostgresScratch(Scratch):
    def __init__(self, db: psycopg.Connection) -> None:
        self.db = db

    def build(self, name: str, model: Model) -> Contents:
        """Views become tables, so that none depends on what is dropped."""
        self.db.execute(f"drop table if exists {name}; create table {name} as {model.query.sql}")
        return read(self.db, name)
