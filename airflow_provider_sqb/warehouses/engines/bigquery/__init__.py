"""BigQuery."""

from airflow_provider_sqb.warehouses.engines.bigquery.warehouse import BigQuery

__all__ = ["BigQuery"]
