"""Deletes the old records of the log that no plan can need."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from airflow_provider_sqb import clock
from airflow_provider_sqb.execution.environments.activity import find_active_runs
from airflow_provider_sqb.planning.environments.log_trimming import find_needed_records
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.state.store import Store


def trim_log(store: Store, ttl: timedelta, ending: Collection[str], *, dry_run: bool) -> int:
    """Delete the needless records that are `ttl` old, in every environment of a target. Return their number.

    The `ending` environments go whole, so they count as gone in a dry run too.
    """
    if not store.exists():
        return 0
    now = clock.now()
    before = now - min(ttl, now - datetime.fromtimestamp(0, UTC))  # a longer one may not fit a date
    activities = store.environments()
    stores = {name: store.for_environment(name) for name in sorted({PROD, *activities} - set(ending))}
    node_states = {name: stores[name].all_node_states() for name in stores}
    count = 0
    for name, own_store in stores.items():
        if name in activities and find_active_runs(own_store, activities[name]):
            continue
        needed = find_needed_records(name, node_states)
        needless = [key for key in own_store.list_record_keys(before) if key not in needed]
        if needless and not dry_run:
            own_store.delete_records(needless)
        count += len(needless)
    return count
