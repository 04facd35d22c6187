"""Reads of BigQuery's catalog. Datasets may be missing or lie in different regions, so each has its own query."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Entry, Function, Kind
from airflow_provider_sqb.warehouses.engines.bigquery.api import Resource
from airflow_provider_sqb.warehouses.engines.bigquery.errors import suppress_reasons
from airflow_provider_sqb.warehouses.engines.bigquery.statements import BigQueryStatements, strip_type
from airflow_provider_sqb.warehouses.engines.routines import describe_functions
from airflow_provider_sqb.warehouses.transaction import Transaction

_COLUMNS = """SELECT table_name, t.table_type, c.column_name, c.data_type
FROM {information_schema}.TABLES AS t JOIN {information_schema}.COLUMNS AS c USING (table_name)
WHERE table_name IN ({names}) AND c.is_hidden = 'NO' ORDER BY table_name, c.ordinal_position"""
_ROUTINES = "SELECT routine_name FROM {information_schema}.ROUTINES WHERE routine_name IN ({names})"
_FUNCTIONS = """SELECT routine_name, CASE
  WHEN routine_type = 'TABLE FUNCTION' THEN 'set' WHEN routine_type = 'AGGREGATE FUNCTION' THEN 'aggregate'
  WHEN routine_body = 'SQL' OR is_deterministic = 'YES' THEN 'scalar' ELSE 'volatile' END,
  NULLIF(routine_definition, '')
FROM {information_schema}.ROUTINES WHERE routine_type != 'PROCEDURE'"""
_STORED_TYPES = ("BASE TABLE", "CLONE", "SNAPSHOT")
_STANDARD_TYPES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
"""The names in SQL of the types that the API calls otherwise."""


def read_entries(
    tx: Transaction, sql: BigQueryStatements, relations: Collection[Relation], default_dataset: str
) -> dict[Relation, Entry]:
    """Return the entries of the relations that exist."""
    entries = {}
    for requested, rows in _query_each_dataset(tx, sql, _COLUMNS, relations, default_dataset).items():
        table_type = rows[0][0]
        kind: Kind = "view" if table_type == "VIEW" else "table"
        columns = tuple(_make_column(name, strip_type(column_type)) for _, name, column_type in rows)
        relation = _add_dataset(requested, default_dataset)
        entries[requested] = Entry(relation, kind, columns, stored=table_type in _STORED_TYPES)
    return entries


def find_routines(tx: Transaction, sql: BigQueryStatements, functions: Collection[Relation]) -> set[Relation]:
    """Return those of the functions that exist."""
    return set(_query_each_dataset(tx, sql, _ROUTINES, functions, default_dataset=""))


def read_functions(
    tx: Transaction, sql: BigQueryStatements, region: str, names: Collection[str]
) -> dict[str, Function]:
    """Return the users' functions in a region that have these names, or none if this account may not list them."""
    query = _FUNCTIONS.format(information_schema=sql.name_information_schema(Relation(region, "")))
    with suppress_reasons("accessDenied"):
        return describe_functions(tx.rows(query), names)
    return {}


def convert_fields(sql: BigQueryStatements, fields: Iterable[Resource]) -> tuple[Column, ...]:
    """Convert the fields of a schema, as the API gives them, to columns."""
    return tuple(_make_column(field["name"], _spell_type(sql, field)) for field in fields)


def get_columns(sql: BigQueryStatements, table: Resource) -> tuple[Column, ...]:
    """Return the columns that a table's resource lists."""
    return convert_fields(sql, table["schema"]["fields"])


def _spell_type(sql: BigQueryStatements, field: Resource) -> str:
    """Spell a field's type as SQL does."""
    api_type: str = field["type"]
    field_type = _STANDARD_TYPES.get(api_type, api_type)
    if field_type in ("RECORD", "STRUCT"):
        members = ", ".join(f"{sql.name(member['name'])} {_spell_type(sql, member)}" for member in field["fields"])
        field_type = f"STRUCT<{members}>"
    elif field_type == "RANGE":
        field_type = f"RANGE<{field['rangeElementType']['type']}>"
    if field.get("mode") == "REPEATED":
        return f"ARRAY<{field_type}>"
    return field_type


def _make_column(name: str, column_type: str) -> Column:
    if column_type == "TIMESTAMP":  # it is an instant here
        return Column(name, "TIMESTAMPTZ")
    return Column(name, column_type)


def _add_dataset(relation: Relation, default_dataset: str) -> Relation:
    return Relation(relation.schema or default_dataset, relation.name, relation.catalog)


def _query_each_dataset(
    tx: Transaction, sql: BigQueryStatements, template: str, relations: Collection[Relation], default_dataset: str
) -> dict[Relation, list[Sequence[Any]]]:
    """Run a query on the information schema of each of the relations' datasets, and return each relation's rows.

    The query's first column is a relation's name, and is taken off. A relation with no rows is left out.
    """
    by_dataset = defaultdict(list)
    for requested in relations:
        relation = _add_dataset(requested, default_dataset)
        if relation.schema:
            by_dataset[sql.name_information_schema(relation)].append(requested)

    rows_by_relation = {}
    for information_schema, members in sorted(by_dataset.items()):
        literals = {sql.literal(relation.name) for relation in members}
        query = template.format(information_schema=information_schema, names=", ".join(sorted(literals)))
        rows_by_name: dict[str, list[Sequence[Any]]] = defaultdict(list)
        with suppress_reasons("notFound"):
            for name, *details in tx.rows(query):
                rows_by_name[name].append(details)
        for relation in members:
            if relation.name in rows_by_name:
                rows_by_relation[relation] = rows_by_name[relation.name]
    return rows_by_relation
