"""Looks at one source, in the way that its settings say."""

import time
from dataclasses import replace

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Source
from airflow_provider_sqb.errors import SqbError, WarehouseError
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import kind_of
from airflow_provider_sqb.planning.situation import Sighting, Situation
from airflow_provider_sqb.state.axes import Misfit, column_named
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.observing import Observer, by_query, of_files
from airflow_provider_sqb.warehouses.snapshots import Probe
from airflow_provider_sqb.warehouses.transaction import Transaction


def sight(warehouse: Warehouse, source: Source, situation: Situation) -> Sighting:
    """A failure is part of the answer, so that it hides no other source."""
    began = time.monotonic()
    try:
        found = warehouse.atomically(lambda tx: _look(warehouse, tx, source, situation))
    except (WarehouseError, Misfit) as error:
        found = Sighting(error=error)
    return replace(found, seconds=round(time.monotonic() - began, 3))


def _look(warehouse: Warehouse, tx: Transaction, source: Source, situation: Situation) -> Sighting:
    settings, entry = source.settings, situation.catalog.get(source.relation) if source.relation else None
    if source.relation and entry is None:
        return Sighting(error=SqbError("It is not in the warehouse."))
    if settings.snapshot == "none":
        return Sighting()
    if settings.query:
        found = structs.replace(by_query(tx, settings.query), columns=entry.columns if entry else ())
        axis = situation.source_axes.get(source.name) if settings.retention else None
        ends = Observer(warehouse, tx, entry.relation).ends(axis) if entry and axis else None
        return Sighting(structs.replace(found, axis=axis, ends=ends))
    if source.files:
        return Sighting(of_files(warehouse, tx, source.files), Probe(files=source.files))
    return (
        _relation(Observer(warehouse, tx, entry.relation, stored=entry.stored), source, entry, situation)
        if entry
        else Sighting()
    )


def _relation(observer: Observer, source: Source, entry: Entry, situation: Situation) -> Sighting:
    settings, axis, last = source.settings, situation.source_axes.get(source.name), situation.head(source.name).snapshot
    if settings.partition_column:
        column_named(settings.partition_column, entry.names, "partition_column", "the source")
    for key in ("snapshot_window", "retention"):
        if axis and (value := getattr(settings, key)):
            _require_unit(key, value, axis.column, time=axis.line == "time")
    if settings.column:
        name = column_named(settings.column, entry.names, "column", "the source")
        column = next(column for column in entry.columns if column.name == name)
        if settings.lag_tolerance:
            _require_unit("lag_tolerance", settings.lag_tolerance, name, time=kind_of(column.type) != "number")
        snapshot, reached = observer.highest(column, axis, last)
        return Sighting(snapshot, reached=reached)
    window = durations.distance(settings.snapshot_window) if settings.snapshot_window else None
    found = observer.recent(axis, window, last) if axis and window is not None else observer.contents(axis)
    return Sighting(found, Probe(entry.relation, entry.stored))


def _require_unit(key: str, value: str, column: str, *, time: bool) -> None:
    if durations.is_time(value) != time:
        raise Misfit(
            f"`{key} = {value}` does not fit `{column}`. {'Add a unit, as in 3d' if time else 'Leave out the unit'}."
        )
