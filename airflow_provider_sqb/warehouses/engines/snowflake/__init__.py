"""Snowflake."""

from airflow_provider_sqb.warehouses.engines.snowflake.warehouse import Snowflake

__all__ = ["Snowflake"]
