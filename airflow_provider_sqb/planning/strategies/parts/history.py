"""Keeps a write in place away from expired history whose partitions are not known."""

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING
from airflow_provider_sqb.plan.work import TableWork
from airflow_provider_sqb.warehouses.sql.narrowing import narrow_to_partitions
from airflow_provider_sqb.warehouses.sql.statements import Statements


def spare_older_rows(sql: Statements, work: TableWork, axis: Axis, test: str) -> str:
    """Narrow a test for the old rows that go, so that it spares those older than all of the query's if it must."""
    if not work.write_scope.keeps_older:
        return test
    column = sql.name(axis.column)
    query = narrow_to_partitions(sql, work.query, axis, EVERYTHING)
    oldest = f"(SELECT min({column}) FROM (\n{query}\n) AS sqb_rows)"
    return f"({test}) AND ({column} IS NULL OR {column} >= {oldest})"
