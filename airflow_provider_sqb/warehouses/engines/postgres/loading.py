"""Bulk loads rows into PostgreSQL, with COPY."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError

from airflow_provider_sqb.errors import WarehouseError
from airflow_provider_sqb.project.seeds.types import parse_type
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.transaction import Transaction

_ROWS = Relation("pg_temp", "sqb_seed")


@contextmanager
def staged(
    tx: Transaction, sql: Statements, columns: Sequence[Column], rows: Iterable[tuple[str | None, ...]]
) -> Iterator[str]:
    """Yields a query of the rows, which is valid until the block ends. After a failure, the rollback cleans up."""
    table = sql.relation(_ROWS)
    fields = ", ".join(f"c{at} {parse_type(column.type)}" for at, column in enumerate(columns))
    names = ", ".join(f"c{at} AS {sql.name(column.name)}" for at, column in enumerate(columns))
    tx.execute(f"CREATE TEMPORARY TABLE {table} ({fields}) ON COMMIT DROP")
    _copy(tx, f"COPY {table} FROM STDIN", rows)
    yield f"SELECT {names} FROM {table}"
    tx.execute(sql.drop("table", _ROWS))


def _copy(tx: Transaction, statement: str, rows: Iterable[tuple[str | None, ...]]) -> None:
    """SQLAlchemy has no COPY, so the driver's errors are wrapped here as it would wrap them."""
    import psycopg  # An extra, which planning without a warehouse does not need.

    try:
        with tx.driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except psycopg.Error as error:
        raise DBAPIError(statement, None, error) from error
    except UnicodeEncodeError as error:
        character = ascii(error.object[error.start])
        raise WarehouseError(f"The database's encoding has no character {character}. Use one in UTF8.") from None
