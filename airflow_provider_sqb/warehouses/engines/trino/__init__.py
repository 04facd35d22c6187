"""Trino, with tables in Iceberg."""

from airflow_provider_sqb.warehouses.engines.trino.warehouse import Trino

__all__ = ["Trino"]
