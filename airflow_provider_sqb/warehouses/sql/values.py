"""Rows of text as INSERT statements, where there is no way to load in bulk."""

from collections.abc import Iterable, Iterator, Sequence

from airflow_provider_sqb.project.seeds.types import parse_type
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.sql.statements import Statements

_MOST_CHARACTERS = 200_000
_MOST_ROWS = 5_000
"""Of one statement: well inside every engine's limits."""


def stage_for(sql: Statements, relation: Relation) -> Relation:
    """Where the texts wait."""
    stage = sql.stage_for(relation)
    return Relation(stage.schema, f"{stage.name}_text", stage.catalog)


def filling(sql: Statements, table: Relation, width: int, rows: Iterable[tuple[str | None, ...]]) -> Iterator[str]:
    """Makes a table of texts, and fills it. An empty text is NULL."""
    blanks = ", ".join(f"CAST(NULL AS {sql.types['text']}) AS c{at}" for at in range(width))
    yield sql.stage(table, f"SELECT {blanks} LIMIT 0")
    insert = f"INSERT INTO {sql.relation(table)} ({', '.join(f'c{at}' for at in range(width))}) VALUES\n"
    waiting, size = list[str](), 0
    for row in rows:
        waiting.append(f"({', '.join(sql.literal(cell) if cell else 'NULL' for cell in row)})")
        size += len(waiting[-1])
        if size > _MOST_CHARACTERS or len(waiting) == _MOST_ROWS:
            yield insert + ",\n".join(waiting)
            waiting, size = [], 0
    if waiting:
        yield insert + ",\n".join(waiting)


def reading(sql: Statements, table: Relation, columns: Sequence[Column]) -> str:
    """A query of such a table's rows, with a seed's names and types."""
    cells = (f"{sql.cell(f'c{at}', parse_type(c.type))} AS {sql.name(c.name)}" for at, c in enumerate(columns))
    return f"SELECT {', '.join(cells)} FROM {sql.relation(table)}"
