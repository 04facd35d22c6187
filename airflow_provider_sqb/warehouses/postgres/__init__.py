"""PostgreSQL."""

from airflow_provider_sqb.warehouses.postgres.warehouse import Postgres

__all__ = ["Postgres"]
