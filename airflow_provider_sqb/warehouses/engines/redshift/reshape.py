"""Gives a table new rows and columns inside a transaction, where Redshift cannot change a column's type."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.engines.redshift import catalog
from airflow_provider_sqb.warehouses.engines.redshift.statements import RedshiftStatements
from airflow_provider_sqb.warehouses.transaction import Transaction


def refill(tx: Transaction, sql: RedshiftStatements, table: Relation, source: Relation) -> int | None:
    """Makes a table hold another's columns and rows. It stays the same object unless a key column must go."""
    found = catalog.entries(tx, sql, [table, source])
    present, wanted = found[table].columns, found[source].columns
    kept = next((at for at, (a, b) in enumerate(zip(present, wanted, strict=False)) if a != b), None)
    kept = min(len(present), len(wanted)) if kept is None else kept
    if gone := {column.name for column in present[kept:]}:
        keys = catalog.keys(tx, sql, table)
        if gone & {*keys.distributed_by, *keys.sorted_by}:
            with keeping_grants(tx, sql, table, table):
                tx.write(sql.drop("table", table))
                layout = keys.clause(sql, [column.name for column in wanted])
                return tx.write(sql.create_table(table, f"SELECT * FROM {sql.relation(source)}", layout))
    tx.write(sql.empty(table))
    for statement in _altering(sql, table, present[kept:], wanted[kept:], all_go=not kept):
        tx.write(statement)
    return tx.write(sql.fill(table, source, wanted))


def _altering(
    sql: RedshiftStatements, table: Relation, old: Sequence[Column], new: Sequence[Column], *, all_go: bool
) -> list[str]:
    """A table cannot be without columns, even for a moment."""
    spare = [Column("sqb_spare", "boolean")] if all_go else []
    return [*sql.alter(table, spare, old, ()), *sql.alter(table, new, spare, ())]


@contextmanager
def keeping_grants(tx: Transaction, sql: RedshiftStatements, old: Relation, new: Relation) -> Iterator[None]:
    """Around statements that drop one relation and make another."""
    grants = catalog.grants(tx, sql, old, new)
    yield
    for statement in grants:
        tx.write(statement)
