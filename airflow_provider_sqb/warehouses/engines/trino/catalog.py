"""Reads of Trino's catalog."""

from collections import defaultdict
from collections.abc import Collection

from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.engines.trino.statements import TrinoStatements
from airflow_provider_sqb.warehouses.transaction import Transaction

_MOST_NAMES = 100
"""Trino looks up so many names one by one. For more, it lists their schemas."""


def entries(tx: Transaction, sql: TrinoStatements, relations: Collection[Relation]) -> dict[Relation, Entry]:
    """Two queries for each catalog that is named."""
    home, default = tx.driver.catalog.lower(), (tx.driver.schema or "").lower()
    asked: dict[str, dict[tuple[str, str], list[Relation]]] = defaultdict(lambda: defaultdict(list))
    for each in relations:
        asked[each.catalog.lower() or home][each.schema.lower() or default, each.name.lower()].append(each)
    present = {name for (name,) in tx.rows("SHOW CATALOGS")} if asked.keys() - {home} else {home}
    return {
        relation: Entry(Relation(*place, "" if catalog == home else catalog), "view" if is_view else "table", columns)
        for catalog in present & asked.keys()
        for place, (is_view, columns) in _read(tx, sql, catalog, asked[catalog]).items()
        for relation in asked[catalog].get(place, ())
    }


def _read(
    tx: Transaction, sql: TrinoStatements, catalog: str, places: Collection[tuple[str, str]]
) -> dict[tuple[str, str], tuple[bool, tuple[Column, ...]]]:
    schemas, names = (", ".join(map(sql.literal, sorted(set(part)))) for part in zip(*places, strict=True))
    test = f"table_schema IN ({schemas})" + f" AND table_name IN ({names})" * (len(places) <= _MOST_NAMES)

    def query(table: str, columns: str) -> str:
        source = f"{sql.name(catalog)}.information_schema.{table}"
        return f"SELECT table_schema, table_name, {columns} FROM {source} WHERE {test}"

    views = {(schema, name) for schema, name, kind in tx.rows(query("tables", "table_type")) if kind == "VIEW"}
    found = defaultdict(list)
    for schema, name, _, *column in sorted(
        tx.rows(query("columns", "ordinal_position, column_name, data_type")), key=tuple
    ):
        found[schema, name].append(Column(*column))
    return {place: (place in views, tuple(columns)) for place, columns in found.items()}
