"""Tests for cursor values that lie ahead of the real ones, such as a date in 2099. No step starts from those."""

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.sql.statements import Statements

_OUTLIER_FACTOR = 10


def find_number_horizon(lowest: int, highest: int) -> int:
    """Return from where a number is an outlier beside those in a range: ten times its width beyond it."""
    return highest + _OUTLIER_FACTOR * (highest - lowest + 1) + 1


def write_ahead_test(sql: Statements, axis: Axis, horizon: int) -> str:
    """Return a test that the cursor is at or past a place. Text that is no date is never past it."""
    column = sql.name(axis.column)
    test = f"{column} >= {ranges.value(sql, horizon, axis)}"
    if axis.kind == "text":
        return f"{test} AND {column} LIKE '____-__%'"
    return test


def write_future_test(sql: Statements, value: str) -> str:
    """Return a test that a value of any type is a date or a time after the warehouse's today."""
    day = sql.prefix(sql.text(value, None), len("2026-06-20"))
    is_later = f"{day} LIKE '____-__-__' AND {day} > {sql.text('CURRENT_DATE', 'date')}"
    return f"({is_later} OR {day} = 'infinity')"
