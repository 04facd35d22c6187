"""Brings what a Python node returns into the warehouse, as a seed's rows go: typed, in bulk, as text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from airflow_provider_sqb.project.seeds.types import MAX_DIGITS
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.state.axes import ModelMismatchError
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.transaction import Transaction

Table = tuple[list[Column], Iterable[Sequence[Any]]]

_PLAIN = {bool: "boolean", int: "bigint", float: "double", str: "text", date: "date", time: "time", UUID: "uuid"}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_ARROW = {
    "boolean": ("bool",),
    "integer": ("int8", "int16", "int32", "uint8", "uint16"),
    "bigint": ("int64", "uint32"),
    "decimal(20,0)": ("uint64",),
    "double": ("halffloat", "float", "double"),
    "text": ("string", "large_string", "string_view", "null"),
    "date": ("date32", "date64"),
    "time": ("time32", "time64"),
}


@contextmanager
def as_query(
    warehouse: Warehouse, tx: Transaction, returned: Any, beside: Relation, like: Sequence[Column]
) -> Iterator[str]:
    """`like` has the columns of the table that it is for, which an empty list cannot tell."""
    sql = warehouse.sql
    if isinstance(returned, str):
        yield returned.strip().removesuffix(";")
        return
    if isinstance(returned, list | tuple | Iterator) and not (returned := list(returned)):
        if not like:
            raise ModelMismatchError(
                "It returned no rows, so its columns are not known. Return an Arrow table or a data frame."
            )
        blanks = (f"{sql.cast('NULL', column.type)} AS {sql.name(column.name)}" for column in like)
        yield f"SELECT {', '.join(blanks)} LIMIT 0"
        return
    columns, rows = _of_dicts(returned) if isinstance(returned, list) else _of_arrow(returned)
    if len({column.name.lower() for column in columns}) != len(columns) or not columns:
        raise ModelMismatchError("It returned no columns, or two of one name. Give each column a name of its own.")
    typed = {column.name.lower(): column.type for column in like}
    with warehouse.staged(
        tx, [Column(c.name, c.type or "text") for c in columns], (tuple(map(_text, row)) for row in rows), beside
    ) as query:
        values = (_value(warehouse, column, typed.get(column.name.lower())) for column in columns)
        yield f"SELECT {', '.join(values)} FROM (\n{query}\n) AS sqb_returned"


def _value(warehouse: Warehouse, column: Column, known: str | None) -> str:
    sql, name = warehouse.sql, warehouse.sql.name(column.name)
    if not column.type:
        return f"{sql.cast('NULL', known or sql.types['text'])} AS {name}"
    return f"substring({name}, 2) AS {name}" if column.type == "text" else name


def _text(value: Any) -> str | None:
    """A text gets a mark in front, since an empty one would load as NULL."""
    if value is None or isinstance(value, str):
        return value if value is None else "_" + value
    if isinstance(value, float):
        return _NOT_FINITE.get(text := float.__repr__(value), text)
    if isinstance(value, datetime):
        return datetime.isoformat(value.astimezone(UTC) if value.tzinfo else value, " ", "microseconds")
    return format(value, "f") if isinstance(value, Decimal) else str(value).lower()


def _of_dicts(rows: list[Any]) -> Table:
    if not all(isinstance(row, Mapping) for row in rows):
        raise ModelMismatchError("It returned a list whose items are not dicts. Return a dict for each row.")
    rows = [{name: _bare(value) for name, value in row.items()} for row in rows]
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = [
        Column(str(name), _type_of(name, [row[name] for row in rows if row.get(name) is not None])) for name in names
    ]
    return columns, ([row.get(name) for name in names] for row in rows)


def _bare(value: Any) -> Any:
    """Without the wrappers that enums, pandas and numpy put on a plain value."""
    kind = type(value)
    if isinstance(value, Enum):
        return value.value
    if kind.__name__ in ("NaTType", "NAType"):
        return None
    return value.item() if kind.__module__ == "numpy" and value.ndim == 0 and value.dtype.kind in "biuf" else value


def _type_of(name: str, values: list[Any]) -> str:
    """Empty if there are only NULLs."""
    kinds = {_kind(value) for value in values}
    if kinds == {"bigint"} and all(-(2**63) <= value < 2**63 for value in values):
        return "bigint"
    if kinds and kinds <= {"bigint", "decimal"}:
        return f"decimal({MAX_DIGITS},{max(0, *(-int(Decimal(value).as_tuple().exponent) for value in values))})"
    if kinds == {"bigint", "double"}:
        return "double"
    if len(kinds) > 1 or None in kinds:
        raise _unfit(name, " and ".join(sorted({type(value).__name__ for value in values})))
    return next(iter(kinds), "") or ""


def _kind(value: Any) -> str | None:
    if isinstance(value, datetime):
        return "timestamptz" if value.tzinfo else "timestamp"
    if isinstance(value, Decimal):
        return "decimal" if value.is_finite() else None
    return next((name for kind, name in _PLAIN.items() if isinstance(value, kind)), None)


def _of_arrow(returned: Any) -> Table:
    if not any(
        hasattr(returned, way) for way in ("__arrow_c_stream__", "__arrow_c_array__", "__dataframe__")
    ) and not isinstance(returned, Mapping):
        what = "nothing" if returned is None else f"a {type(returned).__name__}"
        raise ModelMismatchError(
            f"It returned {what}. Return an Arrow table, a data frame, a list of dicts or a query, or call ctx.skip()."
        )
    try:
        import pyarrow
    except ImportError:
        raise ModelMismatchError("A data frame needs pyarrow. Install this package with its `python` extra.") from None
    if type(returned).__module__.startswith("pandas"):  # an index is a column only if it has a name
        returned = pyarrow.Table.from_pandas(
            returned, preserve_index=any(name is not None for name in returned.index.names)
        )
    table = pyarrow.table(returned)
    columns = [Column(field.name, _arrow_type(field.name, field.type)) for field in table.schema]
    batches = ([each.to_pylist() for each in batch.columns] for batch in table.to_batches(10_000))
    return columns, (row for batch in batches for row in zip(*batch, strict=True))


def _arrow_type(name: str, kind: Any) -> str:
    family = str(kind).partition("[")[0].partition("(")[0].partition("<")[0]
    if family == "dictionary":
        return _arrow_type(name, kind.value_type)
    if family == "timestamp":
        return "timestamptz" if kind.tz else "timestamp"
    if family.startswith("decimal") and kind.precision <= MAX_DIGITS:
        return f"decimal({kind.precision},{kind.scale})"
    if found := next((ours for ours, theirs in _ARROW.items() if family in theirs), None):
        return "" if family == "null" else found
    raise _unfit(name, str(kind))


def _unfit(name: str, kind: str) -> ModelMismatchError:
    return ModelMismatchError(
        f"Its column `{name}` holds {kind}. Make it one plain type: text, number, boolean, date or time."
    )
