"""pyiceberg's types and values as text."""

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


def format_type(iceberg_type: IcebergType) -> str:
    """Spell a type as Trino does, so that a source can change between the two readers without seeming reshaped."""
    if isinstance(iceberg_type, StructType):
        fields = ", ".join(f"{field.name} {format_type(field.field_type)}" for field in iceberg_type.fields)
        return f"row({fields})"
    if isinstance(iceberg_type, ListType):
        return f"array({format_type(iceberg_type.element_type)})"
    if isinstance(iceberg_type, MapType):
        return f"map({format_type(iceberg_type.key_type)}, {format_type(iceberg_type.value_type)})"
    if isinstance(iceberg_type, DecimalType):
        return f"decimal({iceberg_type.precision},{iceberg_type.scale})"
    name = str(iceberg_type)
    name_without_length = name.partition("[")[0]
    return _NAMES.get(name_without_length, name)


def format_value(iceberg_type: IcebergType, value: Any) -> str:
    """Turn a value from a table's metadata into text. There, dates and times are counts from 1970, in UTC."""
    name = str(iceberg_type)
    if name == "date":
        return str(date(1970, 1, 1) + timedelta(days=value))
    if name.startswith("timestamp"):
        ticks_per_second = 10**9 if name.endswith("_ns") else 10**6
        return str(_EPOCH + timedelta(seconds=value // ticks_per_second))
    return str(value)
