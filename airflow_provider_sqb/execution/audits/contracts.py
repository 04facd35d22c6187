"""Compares a model's columns with those that it declares."""

from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_provider_sqb.project.models.quality import Declared
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.transaction import Transaction

_ALIKE = {exp.DType.VARCHAR: exp.DType.TEXT, exp.DType.TIMESTAMPNTZ: exp.DType.TIMESTAMP}


def breaches(
    warehouse: Warehouse, tx: Transaction, contract: Mapping[str, Declared], dialect: str, columns: Sequence[Column]
) -> Iterator[str]:
    """The order of the columns is free, and so is the size of a type that is declared with none."""
    present = {column.name.lower(): column for column in columns}
    for name, declared in contract.items():
        column = next((each for each in columns if each.name == name), None) or present.get(name.lower())
        if column is None:
            yield f"`{name}` is missing"
        elif declared.type and not _fits(warehouse, tx, _parsed(declared.type, dialect), column.type):
            yield f"`{name}` is {column.type}, not {declared.type}"
    known = set(map(str.lower, contract))
    yield from (f"`{column.name}` is not declared" for column in columns if column.name.lower() not in known)


def _fits(warehouse: Warehouse, tx: Transaction, declared: exp.DataType | None, reported: str) -> bool:
    sql = warehouse.sql
    actual = _parsed(sql.type(reported), sql.dialect)
    if declared is None:
        return False
    same = actual is not None and _ALIKE.get(declared.this, declared.this) == _ALIKE.get(actual.this, actual.this)
    if same and actual and declared.this != exp.DType.USERDEFINED and declared.expressions in ([], actual.expressions):
        return True
    # Only the warehouse knows all its names for one type.
    made = warehouse.describe(tx, f"SELECT CAST(NULL AS {declared.sql(sql.dialect)}) AS sqb_declared")
    return bool(made) and made is not None and sql.type(made[0].type) == sql.type(reported)


def _parsed(text: str, dialect: str) -> exp.DataType | None:
    try:
        return exp.DataType.build(text, dialect=dialect)
    except (SqlglotError, ValueError):
        return exp.DataType.build(text, udt=True) if text.replace(".", "").isidentifier() else None
