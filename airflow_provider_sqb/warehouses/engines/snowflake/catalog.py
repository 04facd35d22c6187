"""Reads of Snowflake's catalog."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from airflow_provider_sqb.analysis.capitals import ours, theirs
from airflow_provider_sqb.analysis.flows import Behaviour
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Entry, Function, Kind
from airflow_provider_sqb.warehouses.engines.snowflake.statements import SnowflakeStatements
from airflow_provider_sqb.warehouses.transaction import Transaction

_ENTRIES = """
SELECT c.table_schema, c.table_name, t.table_type, t.is_iceberg = 'NO' AND t.is_hybrid = 'NO',
  c.column_name, c.data_type, c.numeric_precision, c.numeric_scale,
  c.character_maximum_length, c.datetime_precision, c.collation_name
FROM {catalog}.columns c LEFT JOIN {catalog}.tables t ON t.table_schema = c.table_schema AND t.table_name = c.table_name
WHERE c.table_schema IN ({schemas}) AND c.table_name IN ({names}) ORDER BY c.ordinal_position"""
_DEFAULT_BINARY_LENGTH = 8388608
_TYPES_BY_CODE = {
    0: "NUMBER",
    1: "FLOAT",
    2: "VARCHAR",
    3: "DATE",
    4: "TIMESTAMP",
    6: "TIMESTAMP_LTZ",
    7: "TIMESTAMP_TZ",
    8: "TIMESTAMP_NTZ",
    11: "BINARY",
    12: "TIME",
    13: "BOOLEAN",
}
"""The codes are those of the driver's cursor descriptions."""

_ExactNames = dict[Relation, tuple[str, str]]
"""The schema and the name of each relation, as the catalog spells them."""


def read_entries(tx: Transaction, sql: SnowflakeStatements, relations: Collection[Relation]) -> dict[Relation, Entry]:
    """Return the entries of the relations that exist.

    It takes one query for each database that is named, and one to learn which of those databases exist.
    """
    default_schema = ""
    if any(not relation.schema for relation in relations):
        default_schema = tx.value("SELECT CURRENT_SCHEMA()") or ""

    by_database: dict[str, _ExactNames] = defaultdict(dict)
    for relation in relations:
        schema = theirs(relation.schema) or default_schema
        by_database[theirs(relation.catalog)][relation] = (schema, theirs(relation.name))

    existing_databases = {""}  # the session's own
    if by_database.keys() - existing_databases:
        existing_databases.update(row[1] for row in tx.rows("SHOW TERSE DATABASES"))

    entries: dict[Relation, Entry] = {}
    for database, exact_names in by_database.items():
        if database in existing_databases:
            entries |= _read_database(tx, sql, database, exact_names)
    return entries


def _read_database(
    tx: Transaction, sql: SnowflakeStatements, database: str, exact_names: _ExactNames
) -> dict[Relation, Entry]:
    information_schema = "information_schema"
    if database:
        information_schema = f"{sql.name(ours(database))}.information_schema"
    query = _ENTRIES.format(
        catalog=information_schema,
        schemas=_list_literals(sql, (schema for schema, _ in exact_names.values())),
        names=_list_literals(sql, (name for _, name in exact_names.values())),
    )
    rows_by_table = defaultdict(list)
    for schema, name, *details in tx.rows(query):
        rows_by_table[schema, name].append(details)

    entries = {}
    for requested, (schema, name) in exact_names.items():
        rows = rows_by_table.get((schema, name))
        if rows:
            entries[requested] = _make_entry(Relation(ours(schema), ours(name), ours(database)), rows)
    return entries


def _make_entry(relation: Relation, rows: Sequence[Sequence[Any]]) -> Entry:
    """Make an entry from a relation's rows of `_ENTRIES`, less their schema and name."""
    table_type, is_native = rows[0][:2]
    kind: Kind = "view" if table_type in ("VIEW", None) else "table"
    columns = tuple(Column(ours(name), _spell_type(*type_details)) for _, _, name, *type_details in rows)
    return Entry(relation, kind, columns, stored=table_type == "BASE TABLE" and bool(is_native))


def _spell_type(name: str, precision: int, scale: int, length: int, time_precision: int, collation: str | None) -> str:
    """Spell a type of the information schema as DESCRIBE does."""
    if name == "TEXT":
        if collation:
            return f"VARCHAR({length}) COLLATE '{collation}'"
        return f"VARCHAR({length})"
    if name == "BINARY":
        return f"BINARY({length or _DEFAULT_BINARY_LENGTH})"
    if name == "NUMBER":
        return f"NUMBER({precision},{scale})"
    if name.startswith("TIME"):
        return f"{name}({time_precision})"
    return name


def read_columns(tx: Transaction, sql: SnowflakeStatements, relation: Relation) -> tuple[Column, ...]:
    """Return the columns of a table or a view, with their full types."""
    rows = tx.rows(f"DESCRIBE TABLE {sql.relation(relation)}")
    return tuple(Column(ours(name), column_type) for name, column_type, *_ in rows)


def describe_query(tx: Transaction, query: str) -> tuple[Column, ...]:
    """Return the columns of a query's result. Their types are only as exact as an axis needs."""
    result = tx.execute(f"SELECT * FROM (\n{query}\n) AS sqb_rows LIMIT 0")
    description: Sequence[Any] = result.cursor.description if result.cursor else ()
    result.all()
    return tuple(Column(ours(column[0]), _TYPES_BY_CODE.get(column[1], "VARIANT")) for column in description)


def read_layout(
    tx: Transaction, sql: SnowflakeStatements, table: Relation, kept_columns: Sequence[Column]
) -> tuple[str, bool]:
    """Return a table's clustering key, and whether the table is transient.

    The key leaves out the parts that need a column which is not kept. It is empty if no part is left.
    """
    schema = sql.literal(theirs(table.schema))
    name = sql.literal(theirs(table.name))
    rows = tx.rows(
        "SELECT clustering_key, is_transient FROM information_schema.tables"
        f" WHERE table_schema = {schema} AND table_name = {name}"
    )
    if not rows:
        return "", False
    key, is_transient = rows[0]
    return _trim_clustering_key(sql, key, kept_columns), is_transient == "YES"


def _trim_clustering_key(sql: SnowflakeStatements, key: str | None, kept_columns: Sequence[Column]) -> str:
    """Turn a key such as `LINEAR(a, b)` into `(a)`, if only column `a` is kept."""
    from sqlglot import exp, parse_one

    if not key:
        return ""

    def get_exact_name(column: exp.Column) -> str:
        identifier = column.this
        name: str = identifier.name
        return name if identifier.args.get("quoted") else name.upper()

    kept_names = {theirs(column.name) for column in kept_columns}
    inside_brackets = key[key.index("(") + 1 : -1]
    kept_parts = []
    for part in parse_one(f"SELECT {inside_brackets}", sql.dialect).expressions:
        if all(get_exact_name(column) in kept_names for column in part.find_all(exp.Column)):
            kept_parts.append(part.sql(sql.dialect))
    if not kept_parts:
        return ""
    return f"({', '.join(kept_parts)})"


def read_functions(tx: Transaction, sql: SnowflakeStatements, names: Collection[str]) -> dict[str, Function]:
    """Return the users' functions in this database that have these names."""
    rows = tx.rows(
        "SELECT lower(function_name), data_type, function_language, volatility, argument_signature, function_definition"
        f" FROM information_schema.functions WHERE lower(function_name) IN ({_list_literals(sql, names)})"
    )
    overloads_by_name = defaultdict(list)
    for name, *overload in rows:
        overloads_by_name[name].append(overload)
    return {name: _merge_overloads(overloads) for name, overloads in overloads_by_name.items()}


def _merge_overloads(overloads: Sequence[Sequence[Any]]) -> Function:
    """Describe all the functions of one name as one. Only one that is declared IMMUTABLE is sure to read no table."""
    return_types, languages, volatilities, _, definitions = zip(*overloads, strict=True)
    immutable = set(volatilities) == {"IMMUTABLE"}

    behaviour: Behaviour
    if any(return_type.startswith("TABLE") for return_type in return_types):
        behaviour = "set"
    elif immutable or set(languages) == {"SQL"}:
        behaviour = "scalar"
    else:
        behaviour = "volatile"

    body = None
    if immutable and all(definitions):
        body = "\n".join(sorted(repr(overload) for overload in overloads))
    return Function(behaviour, defined=True, body=body)


def find_routines(tx: Transaction, sql: SnowflakeStatements, functions: Collection[Relation]) -> set[Relation]:
    """Return those of the functions that exist."""
    names = _list_literals(sql, (theirs(function.name) for function in functions))
    query = f"SELECT function_schema, function_name FROM information_schema.functions WHERE function_name IN ({names})"
    existing = {tuple(row) for row in tx.rows(query)}
    return {function for function in functions if (theirs(function.schema), theirs(function.name)) in existing}


def read_overloads(tx: Transaction, sql: SnowflakeStatements, function: Relation) -> list[str]:
    """Return the argument types of each of a function's overloads, in brackets, with the newest overload first."""
    schema = sql.literal(theirs(function.schema))
    name = sql.literal(theirs(function.name))
    rows = tx.rows(
        "SELECT argument_signature FROM information_schema.functions"
        f" WHERE function_schema = {schema} AND function_name = {name} ORDER BY created DESC"
    )
    return [_strip_argument_names(signature) for (signature,) in rows]


def _strip_argument_names(signature: str) -> str:
    """Turn `(A NUMBER, B VARCHAR)` into `(NUMBER, VARCHAR)`."""
    return re.sub(r"(^\(|, )[^\s,()]+ (?=[A-Z])", r"\1", signature)


def _list_literals(sql: SnowflakeStatements, texts: Iterable[str]) -> str:
    return ", ".join(sql.literal(text) for text in sorted(set(texts)))
