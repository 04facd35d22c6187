"""Looks at a step's sources once more, inside its transaction."""

from collections.abc import Mapping

from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.planning.work import Work
from airflow_provider_sqb.state.records import Head
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.transaction import Transaction


def drifted(
    warehouse: Warehouse, tx: Transaction, work: Work, heads: Mapping[str, Head], written: Spans
) -> tuple[str, ...]:
    """The sources that the query saw in a state which no record holds. They could go back unnoticed."""
    probes = {name: probe for name, probe in work.sources.items() if probe}
    return tuple(
        name for name in probes if warehouse.snapshot(tx, probes[name]) != heads.get(name, Head(name)).snapshot
    )
