"""PostgreSQL."""

from airflow_provider_sqb.warehouses.engines.postgres.warehouse import Postgres

__all__ = ["Postgres"]
