"""A DuckDB transaction outlives a statement that cannot be bound, on every version of DuckDB."""

from contextlib import suppress

import duckdb
import pytest

from airflow_provider_sqb.errors import WarehouseError
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.registry import open_url


@pytest.fixture
def warehouse(duckdb_url, tmp_path):
    warehouse = open_url(duckdb_url, tmp_path)
    with warehouse.connected():
        warehouse.atomically(lambda tx: tx.write("CREATE TABLE numbers (n INTEGER)"))
        yield warehouse


def between_writes(warehouse, action):
    """Runs an action between two writes of one transaction, checks that both commit, and returns its result."""

    def write_around(tx):
        tx.write("INSERT INTO numbers VALUES (1)")
        result = action(tx)
        tx.write("INSERT INTO numbers VALUES (2)")
        return result

    result = warehouse.atomically(write_around)
    assert warehouse.atomically(lambda tx: tx.rows("FROM numbers ORDER BY n")) == [(1,), (2,)]
    return result


@pytest.mark.parametrize(
    ("relation", "expected"),
    [(Relation("main", "numbers"), True), (Relation("main", "missing"), False), (Relation("missing", "t"), False)],
)
def test_asking_for_a_table_keeps_the_transaction(warehouse, relation, expected):
    assert between_writes(warehouse, lambda tx: warehouse.has_table(tx, relation)) is expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT n FROM numbers", (Column("n", "INTEGER"),)),
        ("SELECT missing FROM numbers", None),
        ("SELECT n FROM numbers WHERE n > DATE '2026-03-01'", None),
    ],
)
def test_describing_a_query_keeps_the_transaction(warehouse, query, expected):
    assert between_writes(warehouse, lambda tx: warehouse.describe(tx, query)) == expected


@pytest.mark.parametrize("statement", ["FROM missing", "SELECT missing", "SELEC 1"])
def test_a_caller_may_try_a_statement_and_go_on(warehouse, statement):
    def attempt(tx):
        with suppress(duckdb.Error):
            tx.rows(statement)

    between_writes(warehouse, attempt)


def test_an_error_that_nobody_catches_undoes_the_transaction(warehouse):
    def fail(tx):
        tx.write("INSERT INTO numbers VALUES (1)")
        tx.rows("FROM missing")

    with pytest.raises(WarehouseError, match="missing does not exist"):
        warehouse.atomically(fail)
    assert warehouse.atomically(lambda tx: tx.rows("FROM numbers")) == []
