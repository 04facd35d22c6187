"""Checks that the settings of an incremental model fit together."""

from collections.abc import Collection, Iterator
from typing import Any
from zoneinfo import available_timezones

from airflow_provider_sqb.errors import did_you_mean
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.project.models.settings import Settings, too_large

_PARTITIONS = ("grain", "partition_column", "timezone", "batch_size", "window")
_CURSOR = ("cursor", "cursor_inputs")
REPLAY_KEYS = ("replay_on_change", "replay_on_upstream_change", "replay_on_data_change")
_INCREMENTAL = ("incremental_strategy", *_PARTITIONS, *_CURSOR, "lookback", *REPLAY_KEYS, "on_schema_change")


def applicable(values: dict[str, Any], stated: Collection[str]) -> dict[str, Any]:
    """Leaves out the defaults that are meant for another kind of model."""
    if values.get("materialized") != "incremental":
        return {key: value for key, value in values.items() if key not in _INCREMENTAL}
    other = _PARTITIONS if "cursor" in stated else _CURSOR if "grain" in stated else ()
    return {key: value for key, value in values.items() if key in stated or key not in other}


def conflicts(settings: Settings, stated: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each with the key to blame."""
    if settings.materialized != "incremental":
        if "materialized" not in stated and (key := next((key for key in _INCREMENTAL if key in stated), None)):
            yield key, f"`{key}` is for incremental models. Add `materialized incremental`, or remove it."
    elif settings.incremental_strategy is None:
        yield "materialized", "An incremental model needs an `incremental_strategy`, such as delete_insert or merge."
    elif settings.keeps_rows:
        yield from _kind(settings)
        yield from too_large(settings, "window", "batch_size", "lookback", *REPLAY_KEYS)
        if settings.incremental_strategy == "merge" and not settings.unique_key:
            yield "incremental_strategy", "`merge` needs a `unique_key`. Add one, such as `unique_key [id]`."


def _kind(settings: Settings) -> Iterator[tuple[str, str]]:
    by_partition = [key for key in _PARTITIONS if getattr(settings, key)]
    by_cursor = [key for key in _CURSOR if getattr(settings, key)]
    if by_partition and by_cursor:
        yield by_cursor[0], f"`{by_cursor[0]}` and `{by_partition[0]}` are for two kinds of model. Keep one kind."
    elif by_partition:
        yield from _partitioned(settings, by_partition[0])
    elif not settings.cursor:
        yield "materialized", "An incremental model needs a `cursor`, or a `grain` and a `partition_column`. Add them."
    elif settings.incremental_strategy in ("insert_overwrite", "replace_where"):
        yield "incremental_strategy", "A cursor model writes by append, delete_insert or merge. Choose one of those."


def _partitioned(settings: Settings, given: str) -> Iterator[tuple[str, str]]:
    for key in ("grain", "partition_column"):
        if not getattr(settings, key):
            yield given, f"A partitioned model needs a `{key}`. Add it."
    if settings.timezone and settings.timezone not in (zones := available_timezones()):
        remedy = did_you_mean(settings.timezone, zones, 'Name one such as "Europe/Berlin".')
        yield "timezone", f"`{settings.timezone}` is not a time zone. {remedy}"
    if settings.grain:
        yield from wrong_distances(settings, time=not settings.grain.isdigit())


def wrong_distances(settings: Settings, *, time: bool) -> Iterator[tuple[str, str]]:
    for key in ("lookback", *REPLAY_KEYS):
        value = getattr(settings, key)
        if value and value not in ("forward", "full") and durations.is_time(value) != time:
            remedy = "goes by time. Add a unit, as in 3d" if time else "counts in numbers. Leave out the unit"
            yield key, f"`{key} {value}` does not fit `{settings.ordered_by}`, which {remedy}."
