"""An upsert as one MERGE, which is atomic with no transaction and gives the same rows when it is repeated.

Its source is the staged rows, and markers that match the old rows that must go. The source's columns are
numbered, so that they hide none of the table's.
"""

from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert


def in_one_merge(sql: Statements, upsert: Upsert) -> str:
    """It needs the upsert's columns."""
    names = [sql.name(column) for column in upsert.columns or ()]
    values = [f"sqb_new.sqb_{at}" for at in range(len(names))]
    numbered = ", ".join(f"{name} AS sqb_{at}" for at, name in enumerate(names))
    source = [f"SELECT 0 AS sqb_gone, {numbered} FROM {upsert.source(sql)} AS sqb_staged"]
    source += [_markers(sql, upsert)] if upsert.clear else []
    clauses = ["WHEN MATCHED AND sqb_new.sqb_gone = 1 THEN DELETE"] if upsert.clear else []
    if upsert.key:
        settings = [f"{name} = {value}" for name, value in zip(names, values, strict=True)]
        settings += () if upsert.merge else (f"{sql.name(other)} = NULL" for other in upsert.others)
        clauses.append(f"WHEN MATCHED THEN UPDATE SET {', '.join(settings)}")
    insert = f"INSERT ({', '.join(names)}) VALUES ({', '.join(values)})"
    return "\n".join(
        [
            f"MERGE INTO {sql.relation(upsert.table)} AS sqb_old USING (",
            "\nUNION ALL\n".join(source),
            f") AS sqb_new ON {_match(sql, upsert)}",
            *clauses,
            f"WHEN NOT MATCHED AND sqb_new.sqb_gone = 0 THEN {insert}",
        ]
    )


def _markers(sql: Statements, upsert: Upsert) -> str:
    """One for each key that is cleared and not staged again. With no key, one for all that is cleared."""
    values = ", ".join(sql.name(column) if column in upsert.key else "NULL" for column in upsert.columns or ())
    if not upsert.key:
        return f"SELECT 1, {values}"
    cleared = f"({upsert.clear}) AND NOT {upsert.is_staged(sql)}"
    return f"SELECT 1, {values} FROM {sql.relation(upsert.table)} AS sqb_old WHERE {cleared}"


def _match(sql: Statements, upsert: Upsert) -> str:
    if not upsert.key:
        # The equality makes it a hash join, and the bare test lets the engine skip other partitions.
        return f"sqb_new.sqb_gone = CASE WHEN {upsert.clear or 'FALSE'} THEN 1 END AND ({upsert.clear or 'TRUE'})"
    places = {column: at for at, column in enumerate(upsert.columns or ())}
    return " AND ".join(upsert.equal(sql, n, f"sqb_old.{sql.name(n)}", f"sqb_new.sqb_{places[n]}") for n in upsert.key)
