"""DuckDB."""

from airflow_provider_sqb.warehouses.duckdb.warehouse import DuckDB

__all__ = ["DuckDB"]
