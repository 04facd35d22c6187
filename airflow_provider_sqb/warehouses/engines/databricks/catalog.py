"""Reads of Unity Catalog. One information schema covers every catalog, and its names are in lower case."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Entry, Function
from airflow_provider_sqb.warehouses.engines.routines import defined_functions
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.transaction import Transaction

_COLUMNS = """SELECT table_catalog, table_schema, table_name, t.table_type, t.data_source_format,
  c.column_name, c.full_data_type
FROM system.information_schema.tables AS t
JOIN system.information_schema.columns AS c USING (table_catalog, table_schema, table_name)
WHERE table_catalog IN ({}) AND table_schema IN ({}) AND table_name IN ({}) ORDER BY c.ordinal_position"""
_ROUTINES = """SELECT routine_schema, routine_name FROM system.information_schema.routines
WHERE routine_catalog = current_catalog()"""
_FUNCTIONS = """SELECT routine_name, CASE
  WHEN data_type = 'TABLE_TYPE' THEN 'set' WHEN upper(is_deterministic) IN ('YES', 'TRUE') THEN 'scalar'
  ELSE 'volatile' END, routine_definition
FROM system.information_schema.routines WHERE routine_type = 'FUNCTION' AND routine_catalog != 'system'"""
_STORED = ("MANAGED", "EXTERNAL", "MANAGED_SHALLOW_CLONE", "EXTERNAL_SHALLOW_CLONE")
LEGACY = "hive_metastore"


def entries(
    tx: Transaction, sql: Statements, relations: Collection[Relation], home: str, default: str
) -> dict[Relation, Entry]:
    """`home` is the session's catalog, and `default` its schema."""
    places = {r: ((r.catalog or home).lower(), (r.schema or default).lower(), r.name.lower()) for r in relations}
    if legacy := [str(relation) for relation, place in places.items() if place[0] == LEGACY]:
        raise UsageError(f"{min(legacy)} is not in Unity Catalog. Move it there, or read it through a view that is.")
    if not places:
        return {}
    lists = (", ".join(map(sql.literal, sorted(set(part)))) for part in zip(*places.values(), strict=True))
    found = defaultdict(list)
    for row in tx.rows(_COLUMNS.format(*lists)):
        found[tuple(row[:3])].append(row[3:])

    def entry(catalog: str, schema: str, name: str) -> Entry:
        rows = found[catalog, schema, name]
        kind, form = rows[0][:2]
        relation = Relation(schema, name, "" if catalog == home.lower() else catalog)
        columns = columns_of(row[2:] for row in rows)
        return Entry(relation, "view" if kind == "VIEW" else "table", columns, kind in _STORED and form == "DELTA")

    return {relation: entry(*place) for relation, place in places.items() if place in found}


def routines(tx: Transaction, relations: Collection[Relation]) -> set[Relation]:
    found = {(schema, name) for schema, name in tx.rows(_ROUTINES)}
    return {relation for relation in relations if (relation.schema.lower(), relation.name.lower()) in found}


def functions(tx: Transaction, names: Collection[str]) -> dict[str, Function]:
    return defined_functions(tx.rows(_FUNCTIONS), names)


def columns_of(rows: Iterable[Iterable[str]]) -> tuple[Column, ...]:
    """Each row starts with a name and a type."""
    return tuple(Column(name, "TIMESTAMPTZ" if kind.lower() == "timestamp" else kind) for name, kind, *_ in rows)
