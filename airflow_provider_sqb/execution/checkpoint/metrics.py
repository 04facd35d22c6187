"""Keeps the metrics' definitions in state."""

from collections.abc import Mapping

from msgspec import structs

from airflow_provider_sqb.project.metrics.metric import Metric, make_state_name
from airflow_provider_sqb.state.store import Store


def record_metrics(store: Store, metrics: Mapping[str, Metric | None]) -> None:
    """Save each metric's definition, or None for one that is removed.

    No step rests on a metric, so this adds to no log and does not move the state's version.
    """
    for name in sorted(metrics):
        node_state = store.lock(make_state_name(name))
        store.save(structs.replace(node_state, metric=metrics[name]))
