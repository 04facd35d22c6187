"""The statements that a plan shows, for those who run its SQL elsewhere. They need no look at the warehouse."""

from collections.abc import Iterator

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING
from airflow_provider_sqb.planning.columns import Shape
from airflow_provider_sqb.planning.plan import Sql
from airflow_provider_sqb.planning.work import Work
from airflow_provider_sqb.state.axes import axis_with
from airflow_provider_sqb.warehouses import ranges
from airflow_provider_sqb.warehouses.portions import CursorRange, partition_query
from airflow_provider_sqb.warehouses.statements import Statements
from airflow_provider_sqb.warehouses.upsert import Upsert


def by_hand(
    node: Node, work: Work, axis: Axis | None, columns: Shape, sql: Statements, *, reshaped: bool, empty: bool
) -> Sql | None:
    if node.materialized == "seed":
        return None
    statements = list(sql.move(work.found or "table", work.moves_from, work.relation) if work.moves_from else ())
    if signature := node.definition.signature:
        statements.append(sql.create_function(work.relation, signature, work.query))
    elif work.portion.mode == "whole" and not (work.portion.keeps or work.portion.keeps_older):
        statements += sql.replace(node.kind, work.relation, _whole_query(node, work, axis, sql), work.found, reshaped)
    elif axis and work.portion.mode != "nothing":
        statements += _portion(node, work, axis, Upsert(sql, work.relation, columns, node.settings.key), empty)
    return Sql(sql.dialect, tuple(statements), sql.atomic)


def _whole_query(node: Node, work: Work, axis: Axis | None, sql: Statements) -> str:
    settings = node.settings
    if not settings.ordered_by:
        return work.query
    axis = axis or axis_with(
        settings, settings.ordered_by, "number" if (settings.grain or "").isdigit() else "timestamp"
    )
    if settings.partitioned:
        return partition_query(sql, work.query, axis, EVERYTHING)
    return CursorRange(sql, axis, work.cursor_inputs).query(work.query)


def _portion(node: Node, work: Work, axis: Axis, upsert: Upsert, empty: bool) -> Iterator[str]:
    sql, settings, portion = upsert.sql, node.settings, work.portion
    if portion.mode != "cursor":
        spans = ~portion.keeps if portion.mode == "whole" else portion.spans
        clear, column = ranges.within(sql, axis, spans), sql.name(axis.column)
        if portion.keeps_older:
            oldest = f"(SELECT min({column}) FROM {sql.relation(sql.stage_table)})"
            clear = f"({clear}) AND ({column} >= {oldest} OR {column} IS NULL)"
        yield sql.stage(partition_query(sql, work.query, axis, spans))
        yield from upsert.statements(clear)
    else:
        high = None if empty else f"(SELECT max({sql.name(axis.column)}) FROM {sql.relation(work.relation)})"
        taken = cursor_range(sql, work, axis, high)
        yield sql.stage(taken.query(work.query))
        yield from upsert.statements(cursor_clear(taken, work), merge=settings.incremental_strategy == "merge")
    yield sql.drop("table", sql.stage_table)


def cursor_range(sql: Statements, work: Work, axis: Axis, high: str | None) -> CursorRange:
    settings, portion = work.definition.settings, work.portion
    lookback = durations.distance(settings.lookback)
    replays = portion.back is not None and portion.back >= lookback
    exclusive = settings.incremental_strategy == "append" and not replays
    return CursorRange(
        sql, axis, work.cursor_inputs, high, max(lookback, portion.back or 0), exclusive, portion.spans, portion.keeps
    )


def cursor_clear(taken: CursorRange, work: Work) -> str | None:
    """A replay replaces its range. So does any step with no key, which also replaces the rows with no cursor."""
    if work.definition.settings.key:
        replays = work.portion.back is not None
        return taken.test(new=replays) if replays or taken.replay else None
    sql, null = taken.sql, f"{taken.sql.name(taken.axis.column)} IS NULL"
    return f"({taken.test()}) OR {null} AND EXISTS (SELECT 1 FROM {sql.relation(sql.stage_table)} WHERE {null})"
