"""Reads of Redshift's catalog. Each query stands alone, since the leader's tables cannot be joined to the others."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from msgspec import Struct

from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Entry, Function
from airflow_provider_sqb.warehouses.engines.redshift.statements import RedshiftStatements
from airflow_provider_sqb.warehouses.transaction import Transaction

_CLASSES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_LIVE = "a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
_LOCAL = f"""
SELECT n.nspname, c.relname, c.relkind = 'v', pg_table_is_visible(c.oid),
  a.attname, format_type(a.atttypid, a.atttypmod)
FROM {_CLASSES} LEFT JOIN pg_attribute a ON {_LIVE}
WHERE c.relkind IN ('r', 'v') AND c.relname IN ({{names}}) ORDER BY a.attnum"""
_LATE = """
SELECT view_schema, view_name, col_name, col_type FROM pg_get_late_binding_view_cols()
  AS cols(view_schema name, view_name name, col_name name, col_type varchar, col_num int)
WHERE view_name IN ({names}) ORDER BY col_num"""
_EXTERNAL = """
SELECT schemaname, tablename, columnname, external_type FROM svv_external_columns
WHERE schemaname IN ({schemas}) AND tablename IN ({names}) ORDER BY columnnum"""
_ELSEWHERE = """
SELECT database_name, schema_name, table_name, column_name, data_type, numeric_precision, numeric_scale
FROM svv_all_columns WHERE database_name IN ({catalogs}) AND table_name IN ({names}) ORDER BY ordinal_position"""
_KEYS = f"""
SELECT c.reldiststyle, a.attname, a.attisdistkey, a.attsortkeyord FROM {_CLASSES} JOIN pg_attribute a ON {_LIVE}
WHERE n.nspname = {{schema}} AND c.relname = {{name}} ORDER BY abs(a.attsortkeyord)"""
_GRANTS = """
SELECT privilege_type, identity_type, identity_name, admin_option FROM svv_relation_privileges
WHERE namespace_name = {schema} AND relation_name = {name} ORDER BY 2, 3, 1"""
_FUNCTIONS = """
SELECT n.nspname, p.proname, oidvectortypes(p.proargtypes), format_type(p.prorettype, NULL),
  p.provolatile = 'v', p.provolatile = 'i' AND l.lanname = 'sql', p.prosrc
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang
WHERE n.nspname NOT IN ('pg_catalog', 'information_schema') AND p.proname IN ({names}) ORDER BY 1, 2, 3"""
_STYLES = {0: "EVEN", 1: "KEY", 8: "ALL"}


class Keys(Struct, frozen=True):
    """How a table is distributed and sorted."""

    style: str
    distributed_by: tuple[str, ...]
    sorted_by: tuple[str, ...]
    interleaved: bool

    def clause(self, sql: RedshiftStatements, columns: Collection[str]) -> str:
        """For a table that has these columns."""
        by = [sql.name(name) for name in self.distributed_by if name in columns and self.style == "KEY"]
        style = f"KEY DISTKEY ({by[0]})" if by else "AUTO" if self.style == "KEY" else self.style
        order = ", ".join(sql.name(name) for name in self.sorted_by if name in columns)
        return f"DISTSTYLE {style}" + f" {'INTERLEAVED ' * self.interleaved}SORTKEY ({order})" * bool(order)


def entries(tx: Transaction, sql: RedshiftStatements, relations: Collection[Relation]) -> dict[Relation, Entry]:
    """At most four queries: for local relations, late-binding views, external tables and other databases."""
    exact = {each: Relation.of(tuple(map(sql.traits.fold, each.parts))) for each in relations}
    local = {each for each in exact.values() if not each.catalog}
    found = _local(tx, sql, local) if local else {}
    if missing := [each for each in local if each.schema and each not in found]:
        schemas, names = _listed(sql, (each.schema for each in missing)), _names(sql, missing)
        found |= _foreign(_grouped(tx.rows(_EXTERNAL.format(schemas=schemas, names=names))))
    if others := set(exact.values()) - local:
        found |= _foreign(_elsewhere(tx, sql, others))
    return {each: found[place] for each, place in exact.items() if place in found}


def _local(tx: Transaction, sql: RedshiftStatements, asked: Collection[Relation]) -> dict[Relation, Entry]:
    heads, columns = {}, defaultdict[Relation, list[Column]](list)
    for schema, name, is_view, visible, column, kind in tx.rows(_LOCAL.format(names=_names(sql, asked))):
        heads[Relation(schema, name)] = is_view, visible
        columns[Relation(schema, name)] += [Column(column, kind)] if column else []
    if late := [each for each in heads if not columns[each]]:
        columns.update(_grouped(tx.rows(_LATE.format(names=_names(sql, late)))))
    found: dict[Relation, Entry] = {}
    for each, (is_view, visible) in heads.items():
        entry = Entry(each, "view" if is_view else "table", tuple(columns[each]), not is_view, bool(columns[each]))
        found |= {each: entry, Relation("", each.name): entry} if visible else {each: entry}
    return found


def _elsewhere(tx: Transaction, sql: RedshiftStatements, asked: Collection[Relation]) -> dict[Relation, list[Column]]:
    query = _ELSEWHERE.format(catalogs=_listed(sql, (each.catalog for each in asked)), names=_names(sql, asked))
    found = defaultdict(list)
    for database, schema, name, column, kind, precision, scale in tx.rows(query):
        sized = f"numeric({precision},{scale})" if kind == "numeric" else kind
        found[Relation(schema, name, database)].append(Column(column, sized))
    return found


def _grouped(rows: Iterable[Sequence[Any]]) -> dict[Relation, list[Column]]:
    found = defaultdict(list)
    for schema, name, column, kind in rows:
        found[Relation(schema, name)].append(Column(column, kind))
    return found


def _foreign(columns: dict[Relation, list[Column]]) -> dict[Relation, Entry]:
    return {each: Entry(each, "table", tuple(columns[each]), stored=False) for each in columns}


def keys(tx: Transaction, sql: RedshiftStatements, table: Relation) -> Keys:
    rows = tx.rows(_about(sql, _KEYS, table))
    return Keys(
        style=_STYLES.get(rows[0][0], "AUTO"),
        distributed_by=tuple(name for _, name, distributes, _ in rows if distributes),
        sorted_by=tuple(name for _, name, _, place in rows if place),
        interleaved=any(place < 0 for *_, place in rows),
    )


def grants(tx: Transaction, sql: RedshiftStatements, relation: Relation, heir: Relation) -> list[str]:
    """Statements that give `heir` the grants that a relation has now."""
    statements = []
    for privilege, kind, name, passes_on in tx.rows(_about(sql, _GRANTS, relation)):
        quoted = '"' + name.replace('"', '""') + '"'  # the names of IAM identities keep their capitals
        whom = {"public": "PUBLIC", "user": quoted}.get(kind, f"{kind.upper()} {quoted}")
        if privilege not in ("RULE", "TRIGGER"):  # these are listed, but cannot be granted
            statements.append(f"GRANT {privilege} ON {sql.relation(heir)} TO {whom}{' WITH GRANT OPTION' * passes_on}")
    return statements


def functions(tx: Transaction, sql: RedshiftStatements, names: Collection[str]) -> dict[str, Function]:
    """Users' functions. Only an IMMUTABLE one in SQL is sure to give what its text says."""
    found = defaultdict(list)
    for row in tx.rows(_FUNCTIONS.format(names=_listed(sql, names))):
        found[row[1]].append(tuple(row))
    return {name: _function(rows) for name, rows in found.items()}


def _function(rows: Sequence[Sequence[Any]]) -> Function:
    volatile, known = any(row[4] for row in rows), all(row[5] for row in rows)
    return Function("volatile" if volatile else "scalar", True, repr(rows) if known else None)


def overloads(tx: Transaction, sql: RedshiftStatements, asked: Collection[Relation]) -> dict[Relation, dict[str, str]]:
    """For each of the functions that exist, the type that it returns for each list of argument types."""
    found: dict[Relation, dict[str, str]] = defaultdict(dict)
    for schema, name, arguments, returns, *_ in tx.rows(_FUNCTIONS.format(names=_names(sql, asked))):
        found[Relation(schema, name)][arguments] = returns
    exact = {each: Relation(sql.traits.fold(each.schema), sql.traits.fold(each.name)) for each in asked}
    return {each: found[place] for each, place in exact.items() if place in found}


def _about(sql: RedshiftStatements, query: str, relation: Relation) -> str:
    return query.format(schema=_listed(sql, [relation.schema]), name=_listed(sql, [relation.name]))


def _names(sql: RedshiftStatements, relations: Iterable[Relation]) -> str:
    return _listed(sql, (each.name for each in relations))


def _listed(sql: RedshiftStatements, names: Iterable[str]) -> str:
    return ", ".join(map(sql.literal, sorted(set(map(sql.traits.fold, names)))))
