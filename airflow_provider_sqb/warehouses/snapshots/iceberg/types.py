"""pyiceberg's types and values as text."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

from pyiceberg.types import DecimalType, IcebergType, ListType, MapType, StructType

_EPOCH = datetime(1970, 1, 1)
_NAMES = {
    "int": "integer",
    "long": "bigint",
    "float": "real",
    "string": "varchar",
    "binary": "varbinary",
    "fixed": "varbinary",
    "time": "time(6)",
    "timestamp": "timestamp(6)",
    "timestamptz": "timestamp(6) with time zone",
    "timestamp_ns": "timestamp(9)",
    "timestamptz_ns": "timestamp(9) with time zone",
}


def sql_type(kind: IcebergType) -> str:
    """As Trino spells it, so that a source can change between the two readers without seeming reshaped."""
    if isinstance(kind, StructType):
        return f"row({', '.join(f'{field.name} {sql_type(field.field_type)}' for field in kind.fields)})"
    if isinstance(kind, ListType):
        return f"array({sql_type(kind.element_type)})"
    if isinstance(kind, MapType):
        return f"map({sql_type(kind.key_type)}, {sql_type(kind.value_type)})"
    if isinstance(kind, DecimalType):
        return f"decimal({kind.precision},{kind.scale})"
    return _NAMES.get(str(kind).partition("[")[0], str(kind))


def printer(kind: IcebergType) -> Callable[[Any], str]:
    """Dates and times are stored as counts from 1970, in UTC."""
    name = str(kind)
    if name == "date":
        return lambda days: str(date(1970, 1, 1) + timedelta(days))
    if name.startswith("timestamp"):
        per_second = 10**9 if name.endswith("_ns") else 10**6
        return lambda ticks: str(_EPOCH + timedelta(seconds=ticks // per_second))
    return str
