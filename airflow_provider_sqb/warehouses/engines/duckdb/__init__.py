"""DuckDB."""

from airflow_provider_sqb.warehouses.engines.duckdb.warehouse import DuckDB

__all__ = ["DuckDB"]
