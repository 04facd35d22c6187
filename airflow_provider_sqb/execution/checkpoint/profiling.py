"""Measures a model's columns, in one scan."""

from collections.abc import Iterator, Sequence

from airflow_provider_sqb.partitions.axis import kind_of
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.state.quality import ColumnProfile, Profile
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.transaction import Transaction

_AT_ONCE = 200
"""Columns in one query, since engines limit what it may select."""
_LONGEST = 80


def profile(tx: Transaction, sql: Statements, relation: Relation, columns: Sequence[Column]) -> Profile:
    rows, found = 0, {}
    for at in range(0, len(columns), _AT_ONCE):
        some = columns[at : at + _AT_ONCE]
        measures = ", ".join(measure for column in some for measure in _measures(sql, column))
        rows, *values = tx.rows(f"SELECT count(*), {measures} FROM {sql.relation(relation)}")[0]
        for place, column in enumerate(some):
            present, distinct, *ends = values[4 * place : 4 * place + 4]
            found[column.name] = ColumnProfile(rows - present, distinct, *(end and end[:_LONGEST] for end in ends))
    return Profile(rows, found)


def _measures(sql: Statements, column: Column) -> Iterator[str]:
    """A type with no order has no range, and may have no equality either."""
    name, kind = sql.name(column.name), kind_of(column.type)
    yield f"count({name})"
    yield f"count(DISTINCT {name if kind else sql.any_text(name, column.type)})"
    yield from (sql.text(f"{end}({name})", kind) if kind else "NULL" for end in ("min", "max"))
