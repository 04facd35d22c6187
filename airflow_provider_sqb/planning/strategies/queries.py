"""The rows that an incremental model's work takes and clears: the same in a run and in the SQL that a plan shows."""

from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.keys import parse_interval
from airflow_provider_sqb.partitions.spans import EVERYTHING
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.warehouses.sql.narrowing import CursorRange, lowest_high, partition_query
from airflow_provider_sqb.warehouses.sql.statements import Statements


def whole_query(sql: Statements, work: Work, axis: Axis) -> str:
    """With open bounds, but for a preview."""
    if work.write_scope.preview:
        interval = parse_interval(*work.write_scope.preview, axis)
        return partition_query(
            sql, work.query, axis, axis.cover(interval) if work.definition.settings.partitioned else interval
        )
    if work.definition.settings.partitioned:
        return partition_query(sql, work.query, axis, EVERYTHING)
    return CursorRange(sql, axis, cursor_cap(sql, work)).query(work.query)


def cursor_cap(sql: Statements, work: Work) -> str | None:
    reads = work.cursor_reads or [sql.relation(relation) for relation, _ in work.cursor_inputs]
    return lowest_high(sql, [(read, column) for read, (_, column) in zip(reads, work.cursor_inputs, strict=True)])


def cursor_range(sql: Statements, work: Work, axis: Axis, high: str | None, cap: str | None) -> CursorRange:
    settings, write_scope = work.definition.settings, work.write_scope
    lookback = durations.distance(settings.lookback)
    replays = write_scope.back is not None and write_scope.back >= lookback
    exclusive = settings.incremental_strategy == "append" and not replays
    return CursorRange(
        sql, axis, cap, high, max(lookback, write_scope.back or 0), exclusive, write_scope.spans, write_scope.keeps
    )


def cursor_clear(taken: CursorRange, work: Work, nulls_staged: str) -> str | None:
    """A replay replaces its range. So does any step with no key, which also replaces the rows with no cursor.

    `nulls_staged` is a test for whether it brings such rows.
    """
    if work.definition.settings.key:
        replays = work.write_scope.back is not None
        return taken.test(new=replays) if replays or taken.replay else None
    null = f"{taken.sql.name(taken.axis.column)} IS NULL"
    return {"FALSE": taken.test(), "TRUE": f"({taken.test()}) OR {null}"}.get(
        nulls_staged, f"({taken.test()}) OR {null} AND {nulls_staged}"
    )
