"""Databricks, with Delta tables in Unity Catalog."""

from airflow_provider_sqb.warehouses.engines.databricks.warehouse import Databricks

__all__ = ["Databricks"]
