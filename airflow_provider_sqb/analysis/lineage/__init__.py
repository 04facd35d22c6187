"""Column lineage, in one pass over a query's scopes."""

from airflow_provider_sqb.analysis.lineage.lineage import lineage

__all__ = ["lineage"]
