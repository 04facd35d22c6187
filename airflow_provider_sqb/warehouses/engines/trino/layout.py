"""Fits a write to Iceberg's types, and to Trino's limit on the partitions that one statement writes."""

import re
from collections.abc import Sequence

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.warehouses.engines.trino.statements import TrinoStatements
from airflow_provider_sqb.warehouses.transaction import Transaction

_MOST_PARTITIONS = 100
_FIELD = re.compile(r'(?:^row\(|, )("(?:[^"]|"")+"|[^ ]+) ')
_STORED = (
    (r"(tiny|small)int", "integer"),
    (r"char\(\d+\)|unknown", "varchar"),
    (r"(time|timestamp)\(\d+\)", r"\1(6)"),
)


def storable(sql: TrinoStatements, query: str, columns: Sequence[Column]) -> str:
    """The query with each type that Iceberg lacks cast to the nearest that it has."""
    if all(_stored(column.type) == column.type for column in columns):
        return query
    values = (f"{_value(sql, column)} AS {sql.name(column.name)}" for column in columns)
    return f"SELECT {', '.join(values)} FROM (\n{query}\n) AS sqb_rows"


def _value(sql: TrinoStatements, column: Column) -> str:
    name = sql.name(column.name)
    return f"json_format({name})" if column.type == "json" else sql.cast(name, _stored(column.type))


def _stored(kind: str) -> str:
    for pattern, stored in _STORED:
        kind = re.sub(rf"\b(?:{pattern})(?=$|[,)]| with)", stored, kind)
    return "varchar" if kind == "json" else kind


def choices(sql: TrinoStatements, axis: Axis, columns: Sequence[Column]) -> list[str]:
    """The transforms that a table can have. Iceberg names each after its column, and no column may have that name."""
    types, own = {column.name: _stored(column.type) for column in columns}, axis.column.lower()
    if isinstance(axis.grain, int) and not re.fullmatch(r"integer|bigint|decimal\(\d+,0\)", types[own]):
        return [""]
    suffixes = {each: each.partition("(")[0].replace("truncate", "trunc") for each in sql.transforms(axis)}
    return [each for each, suffix in suffixes.items() if "(" not in each or f"{own}_{suffix}" not in types]


def fitting(tx: Transaction, sql: TrinoStatements, axis: Axis, among: Sequence[str], source: str) -> str:
    """The finest of the choices under which one statement can write the rows of a FROM."""
    *transforms, none = among
    if not transforms:
        return none
    column = sql.name(axis.column)
    counts = ", ".join(f"count(DISTINCT {_value_of(transform, column, axis)})" for transform in transforms)
    found = tx.rows(f"SELECT {counts} FROM {source}")[0]
    # NULL is one more partition.
    return next((each for each, count in zip(transforms, found, strict=True) if count < _MOST_PARTITIONS), none)


def obstacles(partition_type: str, old: Sequence[Column], new: Sequence[Column]) -> list[str]:
    """The columns whose change Iceberg cannot follow, as it remembers every partitioning that a table has had.

    Those are the ones partitioned by that go or get another type, and new ones with the name of a partition field.
    """
    before, after = ({column.name: _stored(column.type) for column in columns} for columns in (old, new))
    fields = {name.strip('"').replace('""', '"') for name in _FIELD.findall(partition_type)}
    sources = {field if field in before else field.rpartition("_")[0] for field in fields} & before.keys()
    changed = {name for name in sources if before[name] != after.get(name)}
    return sorted(changed | fields & (after.keys() - before.keys()))


def _value_of(transform: str, column: str, axis: Axis) -> str:
    if isinstance(axis.grain, int):
        return f"{column} - ((({column} % {axis.grain}) + {axis.grain}) % {axis.grain})"
    if axis.kind == "text":
        return f"substr({column}, 1, {len(axis.key(0))})"
    return column if axis.kind == "number" else f"date_trunc('{transform.partition('(')[0]}', {column})"
