"""Reads of Snowflake's catalog."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from airflow_provider_sqb.analysis.capitals import ours, theirs
from airflow_provider_sqb.analysis.flows import Behaviour
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Entry, Function
from airflow_provider_sqb.warehouses.engines.snowflake.statements import SnowflakeStatements
from airflow_provider_sqb.warehouses.transaction import Transaction

_ENTRIES = """
SELECT c.table_schema, c.table_name, t.table_type, t.is_iceberg = 'NO' AND t.is_hybrid = 'NO',
  c.column_name, c.data_type, c.numeric_precision, c.numeric_scale,
  c.character_maximum_length, c.datetime_precision, c.collation_name
FROM {catalog}.columns c LEFT JOIN {catalog}.tables t ON t.table_schema = c.table_schema AND t.table_name = c.table_name
WHERE c.table_schema IN ({schemas}) AND c.table_name IN ({names}) ORDER BY c.ordinal_position"""
_BINARY_LENGTH = 8388608
_TYPE_CODES = {0: "NUMBER", 1: "FLOAT", 2: "VARCHAR", 3: "DATE", 4: "TIMESTAMP", 6: "TIMESTAMP_LTZ"}
_TYPE_CODES |= {7: "TIMESTAMP_TZ", 8: "TIMESTAMP_NTZ", 11: "BINARY", 12: "TIME", 13: "BOOLEAN"}


def entries(tx: Transaction, sql: SnowflakeStatements, relations: Collection[Relation]) -> dict[Relation, Entry]:
    """One query for each database that is named, and one to learn which of them exist."""
    default = tx.value("SELECT CURRENT_SCHEMA()") if not all(each.schema for each in relations) else None
    asked: dict[str, dict[Relation, tuple[str, str]]] = defaultdict(dict)
    for each in relations:
        asked[theirs(each.catalog)][each] = (theirs(each.schema) or default or "", theirs(each.name))
    if asked.keys() - {""}:
        present = {"", *(row[1] for row in tx.rows("SHOW TERSE DATABASES"))}
        asked = {database: places for database, places in asked.items() if database in present}
    return dict(pair for database, places in asked.items() for pair in _read(tx, sql, database, places))


def _read(
    tx: Transaction, sql: SnowflakeStatements, database: str, places: dict[Relation, tuple[str, str]]
) -> Iterator[tuple[Relation, Entry]]:
    schemas, names = (_listed(sql, part) for part in zip(*places.values(), strict=True))
    catalog = f"{sql.name(ours(database))}.information_schema" if database else "information_schema"
    found = defaultdict(list)
    for schema, name, *rest in tx.rows(_ENTRIES.format(catalog=catalog, schemas=schemas, names=names)):
        found[schema, name].append(rest)
    for relation, (schema, name) in places.items():
        if rows := found.get((schema, name)):
            kind, native = rows[0][:2]
            columns = tuple(Column(ours(row[2]), _type(*row[3:])) for row in rows)
            exact = Relation(ours(schema), ours(name), ours(database))
            stored = kind == "BASE TABLE" and bool(native)
            yield relation, Entry(exact, "view" if kind in ("VIEW", None) else "table", columns, stored)


def _type(name: str, digits: int, scale: int, length: int, fraction: int, collation: str | None) -> str:
    """As DESCRIBE spells it."""
    if name == "TEXT":
        return f"VARCHAR({length})" + f" COLLATE '{collation}'" * bool(collation)
    if name == "BINARY":
        return f"BINARY({length or _BINARY_LENGTH})"
    return f"NUMBER({digits},{scale})" if name == "NUMBER" else f"{name}({fraction})" if name[:4] == "TIME" else name


def _listed(sql: SnowflakeStatements, texts: Iterable[str]) -> str:
    return ", ".join(map(sql.literal, sorted(set(texts))))


def columns(tx: Transaction, sql: SnowflakeStatements, relation: Relation) -> tuple[Column, ...]:
    """With their full types. It serves views too."""
    return tuple(Column(ours(row[0]), row[1]) for row in tx.rows(f"DESCRIBE TABLE {sql.relation(relation)}"))


def columns_of(tx: Transaction, query: str) -> tuple[Column, ...]:
    """Their types are only as exact as an axis needs."""
    result = tx.execute(f"SELECT * FROM (\n{query}\n) AS sqb_rows LIMIT 0")
    described: Sequence[Any] = result.cursor.description if result.cursor else ()
    result.all()
    return tuple(Column(ours(column[0]), _TYPE_CODES.get(column[1], "VARIANT")) for column in described)


def layout(tx: Transaction, sql: SnowflakeStatements, table: Relation, kept: Sequence[Column]) -> tuple[str, bool]:
    """A table's clustering key, less the parts that need a column which is not kept, and whether it is transient."""
    from sqlglot import exp, parse_one

    schema, name = (sql.literal(theirs(part)) for part in (table.schema, table.name))
    query = "SELECT clustering_key, is_transient FROM information_schema.tables"
    key, transient = next(iter(tx.rows(f"{query} WHERE table_schema = {schema} AND table_name = {name}")), ("", ""))
    names = {theirs(column.name) for column in kept}

    def fits(part: exp.Expr) -> bool:
        used = (column.this for column in part.find_all(exp.Column))
        return all((each.name if each.args.get("quoted") else each.name.upper()) in names for each in used)

    parts = parse_one(f"SELECT {key[key.index('(') + 1 : -1]}", sql.dialect).expressions if key else []
    listed = ", ".join(part.sql(sql.dialect) for part in parts if fits(part))
    return listed and f"({listed})", transient == "YES"


def functions(tx: Transaction, sql: SnowflakeStatements, names: Collection[str]) -> dict[str, Function]:
    """Users' functions in this database. Only one that is declared IMMUTABLE is sure to read no table."""
    found = defaultdict(list)
    for name, *rest in tx.rows(
        "SELECT lower(function_name), data_type, function_language, volatility, argument_signature, function_definition"
        f" FROM information_schema.functions WHERE lower(function_name) IN ({_listed(sql, names)})"
    ):
        found[name].append(rest)
    return {name: _function(overloads) for name, overloads in found.items()}


def _function(overloads: Sequence[Sequence[Any]]) -> Function:
    returns, languages, volatilities, _, definitions = zip(*overloads, strict=True)
    immutable = set(volatilities) == {"IMMUTABLE"}
    behaviour: Behaviour = "scalar" if immutable or set(languages) == {"SQL"} else "volatile"
    body = "\n".join(sorted(map(repr, overloads))) if immutable and all(definitions) else None
    return Function("set" if any(kind.startswith("TABLE") for kind in returns) else behaviour, True, body)


def routines(tx: Transaction, sql: SnowflakeStatements, relations: Collection[Relation]) -> set[Relation]:
    names = _listed(sql, (theirs(relation.name) for relation in relations))
    query = f"SELECT function_schema, function_name FROM information_schema.functions WHERE function_name IN ({names})"
    found = set(map(tuple, tx.rows(query)))
    return {relation for relation in relations if (theirs(relation.schema), theirs(relation.name)) in found}


def overloads(tx: Transaction, sql: SnowflakeStatements, function: Relation) -> list[str]:
    """The argument types of each, in brackets, with the newest first."""
    schema, name = (sql.literal(theirs(part)) for part in (function.schema, function.name))
    rows = tx.rows(
        "SELECT argument_signature FROM information_schema.functions"
        f" WHERE function_schema = {schema} AND function_name = {name} ORDER BY created DESC"
    )
    return [re.sub(r"(^\(|, )[^\s,()]+ (?=[A-Z])", r"\1", signature) for (signature,) in rows]
