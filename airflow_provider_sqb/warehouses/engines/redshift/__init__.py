"""Amazon Redshift."""

from airflow_provider_sqb.warehouses.engines.redshift.warehouse import Redshift

__all__ = ["Redshift"]
