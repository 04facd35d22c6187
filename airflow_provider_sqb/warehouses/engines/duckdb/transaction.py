"""Goes straight to DuckDB's client, since SQLAlchemy's part of a small statement costs as much as the engine's."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, cast

import duckdb
from sqlalchemy import ClauseElement, Dialect
from sqlalchemy.exc import IntegrityError
from sqlalchemy.sql.compiler import SQLCompiler

from airflow_provider_sqb.warehouses.transaction import Rows, Transaction

_PLACEHOLDER = re.compile(r"\$(\d+)")


class DuckDBTransaction(Transaction):
    def rows(self, sql: str) -> Rows:
        self._check()
        return cast(Rows, self.driver.execute(sql).fetchall())

    def _written(self, sql: str) -> object:
        return self.value(sql)

    def bound(self, statement: ClauseElement, values: Mapping[str, Any] | None = None) -> Rows:
        """Values go in as constants. To bind one, the client imports pandas, or tries to each time."""
        state = _compiled(statement, tuple(values or ()), self.connection.dialect).construct_expanded_state(values)
        constants = list(map(_constant, state.positional_parameters))
        try:
            return self.rows(_PLACEHOLDER.sub(lambda found: constants[int(found[1]) - 1], state.statement))
        except duckdb.ConstraintException as error:
            raise IntegrityError(None, None, error) from None


def quoted_text(text: str) -> str:
    """Without sqlglot, since every connection needs it. A bare NUL would end the statement."""
    quoted = "'" + text.replace("'", "''").replace("\0", "', chr(0), '") + "'"
    return f"concat({quoted})" if "\0" in text else quoted


@lru_cache(maxsize=32)
def _compiled(statement: ClauseElement, keys: tuple[str, ...], dialect: Dialect) -> SQLCompiler:
    return cast(SQLCompiler, statement.compile(dialect=dialect, column_keys=keys))


def _constant(value: str | int | datetime) -> str:
    return f"{value:d}" if isinstance(value, int) else quoted_text(str(value))
