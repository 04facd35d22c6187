"""How a table that exists is partitioned and clustered, so that it can be made again in the same way."""

from collections.abc import Sequence

from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.warehouses.engines.bigquery.api import Resource
from airflow_provider_sqb.warehouses.engines.bigquery.catalog import columns_of
from airflow_provider_sqb.warehouses.engines.bigquery.statements import BigQueryStatements

_MILLISECONDS_A_DAY = 86_400_000


def kept_layout(sql: BigQueryStatements, table: Resource, columns: Sequence[Column]) -> str | None:
    """The clauses for it. None if the columns to come cannot be laid out so."""
    old, new = (
        {c.name.lower(): c.type for c in each} for each in (columns_of(sql, table["schema"]["fields"]), columns)
    )
    partitioning = table.get("timePartitioning") or table.get("rangePartitioning")
    clustered = table.get("clustering", {}).get("fields", [])
    if any(name.lower() not in new for name in clustered):
        return None
    clusters = [f"CLUSTER BY {', '.join(map(sql.name, clustered))}"] if clustered else []
    if not partitioning:
        return " ".join(clusters)
    field = partitioning.get("field", "")  # it has none if it goes by the time of ingestion
    if (kind := new.get(field.lower())) is None or kind != old[field.lower()]:
        return None
    partitions = _partitions(sql, partitioning, sql.name(field), sql.type(kind))
    return " ".join([f"PARTITION BY {partitions}", *clusters, *_options(table, partitioning)])


def _partitions(sql: BigQueryStatements, partitioning: Resource, column: str, kind: str) -> str:
    if "range" not in partitioning:
        return sql.by_time(column, kind, partitioning["type"])
    steps = ", ".join(str(int(partitioning["range"][key])) for key in ("start", "end", "interval"))
    return f"RANGE_BUCKET({column}, GENERATE_ARRAY({steps}))"


def _options(table: Resource, partitioning: Resource) -> list[str]:
    options = ["require_partition_filter = TRUE"] if table.get("requirePartitionFilter") else []
    if lifetime := partitioning.get("expirationMs"):
        options.append(f"partition_expiration_days = {int(lifetime) / _MILLISECONDS_A_DAY}")
    return [f"OPTIONS ({', '.join(options)})"] if options else []
