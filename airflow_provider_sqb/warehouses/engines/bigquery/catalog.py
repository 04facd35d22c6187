"""Reads of BigQuery's catalog. Datasets may be missing or lie in different regions, so each has its own query."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Entry, Function
from airflow_provider_sqb.warehouses.engines.bigquery.api import Resource
from airflow_provider_sqb.warehouses.engines.bigquery.errors import suppressing
from airflow_provider_sqb.warehouses.engines.bigquery.statements import BigQueryStatements, bare_type
from airflow_provider_sqb.warehouses.engines.routines import defined_functions
from airflow_provider_sqb.warehouses.transaction import Transaction

_COLUMNS = """SELECT table_name, t.table_type, c.column_name, c.data_type
FROM {views}.TABLES AS t JOIN {views}.COLUMNS AS c USING (table_name)
WHERE table_name IN ({names}) AND c.is_hidden = 'NO' ORDER BY table_name, c.ordinal_position"""
_ROUTINES = "SELECT routine_name FROM {views}.ROUTINES WHERE routine_name IN ({names})"
_FUNCTIONS = """SELECT routine_name, CASE
  WHEN routine_type = 'TABLE FUNCTION' THEN 'set' WHEN routine_type = 'AGGREGATE FUNCTION' THEN 'aggregate'
  WHEN routine_body = 'SQL' OR is_deterministic = 'YES' THEN 'scalar' ELSE 'volatile' END,
  NULLIF(routine_definition, '')
FROM {views}.ROUTINES WHERE routine_type != 'PROCEDURE'"""
_STORED = ("BASE TABLE", "CLONE", "SNAPSHOT")
_STANDARD = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}


def entries(
    tx: Transaction, sql: BigQueryStatements, relations: Collection[Relation], default: str
) -> dict[Relation, Entry]:
    found = {}
    for asked, relation, rows in _by_dataset(tx, sql, _COLUMNS, relations, default):
        columns = tuple(Column(name, _reported(bare_type(kind))) for _, name, kind in rows)
        found[asked] = Entry(relation, "view" if rows[0][0] == "VIEW" else "table", columns, rows[0][0] in _STORED)
    return found


def routines(tx: Transaction, sql: BigQueryStatements, relations: Collection[Relation]) -> set[Relation]:
    return {asked for asked, _, _ in _by_dataset(tx, sql, _ROUTINES, relations, "")}


def functions(tx: Transaction, sql: BigQueryStatements, region: str, names: Collection[str]) -> dict[str, Function]:
    with suppressing("accessDenied"):
        return defined_functions(tx.rows(_FUNCTIONS.format(views=sql.views(Relation(region, "")))), names)
    return {}


def columns_of(sql: BigQueryStatements, fields: Iterable[Resource]) -> tuple[Column, ...]:
    """From the API's form of a schema."""
    return tuple(Column(field["name"], _reported(_type_of(sql, field))) for field in fields)


def _type_of(sql: BigQueryStatements, field: Resource) -> str:
    kind = _STANDARD.get(field["type"]) or str(field["type"])
    if kind in ("RECORD", "STRUCT"):
        members = (f"{sql.name(each['name'])} {_type_of(sql, each)}" for each in field["fields"])
        kind = f"STRUCT<{', '.join(members)}>"
    elif kind == "RANGE":
        kind = f"RANGE<{field['rangeElementType']['type']}>"
    return f"ARRAY<{kind}>" if field.get("mode") == "REPEATED" else kind


def _reported(kind: str) -> str:
    return "TIMESTAMPTZ" if kind == "TIMESTAMP" else kind


def _by_dataset(
    tx: Transaction, sql: BigQueryStatements, query: str, relations: Collection[Relation], default: str
) -> Iterator[tuple[Relation, Relation, list[tuple[Any, ...]]]]:
    """Each relation that has rows: as it was asked for, with its dataset, and those rows less its name."""
    datasets: dict[str, dict[Relation, Relation]] = defaultdict(dict)
    for asked in relations:
        if (relation := Relation(asked.schema or default, asked.name, asked.catalog)).schema:
            datasets[sql.views(relation)][asked] = relation
    for place, wanted in sorted(datasets.items()):
        names, rows = ", ".join(sorted({sql.literal(each.name) for each in wanted})), defaultdict(list)
        with suppressing("notFound"):
            for name, *rest in tx.rows(query.format(views=place, names=names)):
                rows[name].append(tuple(rest))
        yield from ((asked, each, rows[each.name]) for asked, each in wanted.items() if each.name in rows)
