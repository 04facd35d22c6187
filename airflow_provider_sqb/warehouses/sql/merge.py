"""An upsert as one MERGE, which is atomic with no transaction and gives the same rows when it is repeated.

Its source is the staged rows, and markers that match the old rows that must go. The source's columns are
numbered, so that they hide none of the table's.
"""

from collections.abc import Sequence

from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert


def write_merge(sql: Statements, upsert: Upsert) -> str:
    """Return the MERGE statement that carries out an upsert. The upsert's columns must be known."""
    names = [sql.name(column) for column in upsert.columns or ()]
    values = [f"sqb_new.sqb_{position}" for position in range(len(names))]
    numbered = ", ".join(f"{name} AS sqb_{position}" for position, name in enumerate(names))

    lines = [
        f"MERGE INTO {sql.relation(upsert.table)} AS sqb_old USING (",
        f"SELECT 0 AS sqb_gone, {numbered} FROM {upsert.source(sql)} AS sqb_staged",
    ]
    if upsert.clear:
        lines.append("UNION ALL")
        lines.append(_select_markers(sql, upsert))
    lines.append(f") AS sqb_new ON {_write_match(sql, upsert)}")
    if upsert.clear:
        lines.append("WHEN MATCHED AND sqb_new.sqb_gone = 1 THEN DELETE")
    if upsert.key:
        assignments = [f"{name} = {value}" for name, value in zip(names, values, strict=True)]
        if not upsert.merge:
            assignments.extend(f"{sql.name(other)} = NULL" for other in upsert.others)
        lines.append(f"WHEN MATCHED THEN UPDATE SET {', '.join(assignments)}")
    insert = f"INSERT ({', '.join(names)}) VALUES ({', '.join(values)})"
    lines.append(f"WHEN NOT MATCHED AND sqb_new.sqb_gone = 0 THEN {insert}")
    return "\n".join(lines)


def _select_markers(sql: Statements, upsert: Upsert) -> str:
    """Select a marker for each key that is cleared and not staged again.

    With no key, one marker stands for all. But an ON cannot hold every subquery, so then each cleared value gets one.
    """
    table = sql.relation(upsert.table)
    marked = _find_marked_columns(sql, upsert)
    values = ", ".join(sql.name(column) if column in marked else "NULL" for column in upsert.columns or ())
    if upsert.key:
        is_gone = f"({upsert.clear}) AND NOT {upsert.is_staged(sql)}"
        return f"SELECT 1, {values} FROM {table} AS sqb_old WHERE {is_gone}"
    if marked:
        cleared = f"SELECT DISTINCT {sql.name(marked[0])} FROM {table} WHERE {upsert.clear}"
        return f"SELECT 1, {values} FROM ({cleared}) AS sqb_cleared"
    return f"SELECT 1, {values}"


def _find_marked_columns(sql: Statements, upsert: Upsert) -> Sequence[str]:
    """Return the columns by which a marker finds its rows."""
    if upsert.key or not upsert.clear_column:
        return upsert.key
    wanted = sql.traits.fold(upsert.clear_column)
    return [column for column in upsert.columns or () if sql.traits.fold(column) == wanted]


def _write_match(sql: Statements, upsert: Upsert) -> str:
    """Write the ON condition, which pairs a row of the table with a staged row or a marker."""
    marked = _find_marked_columns(sql, upsert)
    if not marked:
        # The equality makes it a hash join, and the bare test lets the engine skip other partitions.
        equality = f"sqb_new.sqb_gone = CASE WHEN {upsert.clear or 'FALSE'} THEN 1 END"
        return f"{equality} AND ({upsert.clear or 'TRUE'})"
    positions = {column: position for position, column in enumerate(upsert.columns or ())}
    equalities = []
    for column in marked:
        old_value = f"sqb_old.{sql.name(column)}"
        new_value = f"sqb_new.sqb_{positions[column]}"
        if upsert.key:
            equalities.append(upsert.equal(sql, column, old_value, new_value))
        else:
            equalities.append(f"sqb_new.sqb_gone = 1 AND {sql.same(old_value, new_value)}")
    return " AND ".join(equalities)
