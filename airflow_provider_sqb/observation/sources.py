"""Looks at one source, in the way that its settings say."""

import time
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Source
from airflow_provider_sqb.errors import SqbError, UsageError, WarehouseError
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis, kind_of
from airflow_provider_sqb.planning.inputs.plan_inputs import Observation, PlanInputs
from airflow_provider_sqb.project.sources import SourceSettings
from airflow_provider_sqb.state.axes import ModelMismatchError, column_named
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.snapshot import Snapshot, SnapshotMethod
from airflow_provider_sqb.warehouses.snapshots.iceberg import catalog
from airflow_provider_sqb.warehouses.snapshots.scanning import Observer, by_query, of_files
from airflow_provider_sqb.warehouses.transaction import Transaction


def needs_warehouse(source: Source) -> bool:
    return source.settings.snapshot != "iceberg"


def observe_source(warehouse: Warehouse, source: Source, plan_inputs: PlanInputs) -> Observation:
    """A failure is part of the answer, so that it hides no other source."""
    began = time.monotonic()
    try:
        if needs_warehouse(source):
            found = warehouse.atomically(lambda tx: _observe(warehouse, tx, source, plan_inputs))
        else:
            found = _through_catalog(warehouse, source, plan_inputs)
    except (WarehouseError, ModelMismatchError) as error:
        found = Observation(error=error)
    return replace(found, seconds=round(time.monotonic() - began, 3))


def _observe(warehouse: Warehouse, tx: Transaction, source: Source, plan_inputs: PlanInputs) -> Observation:
    settings, entry = source.settings, plan_inputs.catalog.get(source.relation) if source.relation else None
    if source.relation and entry is None:
        return Observation(error=SqbError("It is not in the warehouse."))
    if settings.snapshot == "none":
        return Observation()
    if settings.query:
        found = structs.replace(by_query(tx, settings.query), columns=entry.columns if entry else ())
        axis = plan_inputs.source_axes.get(source.name) if settings.retention else None
        ends = Observer(warehouse, tx, entry.relation).ends(axis) if entry and axis else None
        return Observation(_with_version(warehouse, tx, entry, structs.replace(found, axis=axis, ends=ends)))
    if source.files:
        return Observation(of_files(warehouse, tx, source.files), SnapshotMethod(files=source.files))
    return _relation(warehouse, tx, source, entry, plan_inputs) if entry else Observation()


def _relation(
    warehouse: Warehouse, tx: Transaction, source: Source, entry: Entry, plan_inputs: PlanInputs
) -> Observation:
    settings, axis, last = (
        source.settings,
        plan_inputs.source_axes.get(source.name),
        plan_inputs.node_state(source.name).snapshot,
    )
    _check_partitions(settings, entry.names, axis)
    from_metadata = settings.snapshot == "auto" and not (
        axis and settings.snapshot_window and warehouse.metadata_may_scan
    )
    if from_metadata and (seen := warehouse.observe_metadata(tx, entry, axis, last)):
        return Observation(
            seen.snapshot, SnapshotMethod(entry.relation, entry.stored, from_metadata=True), seen.reached
        )
    observer = Observer(warehouse, tx, entry.relation, stored=entry.stored)
    if settings.column:
        name = column_named(settings.column, entry.names, "column", "the source")
        column = next(column for column in entry.columns if column.name == name)
        if settings.lag_tolerance:
            _require_unit("lag_tolerance", settings.lag_tolerance, name, time=kind_of(column.type) != "number")
        snapshot, reached = observer.highest(column, axis, last)
        return Observation(_with_version(warehouse, tx, entry, snapshot), reached=reached)
    window = durations.distance(settings.snapshot_window) if settings.snapshot_window else None
    found = observer.recent(axis, window, last) if axis and window is not None else observer.contents(axis)
    return Observation(found, SnapshotMethod(entry.relation, entry.stored))


def _with_version(warehouse: Warehouse, tx: Transaction, entry: Entry | None, snapshot: Snapshot) -> Snapshot:
    """Taken after the snapshot, so that a pinned query reads at least what was observed."""
    seen = warehouse.observe_metadata(tx, entry, None, None) if entry and not warehouse.metadata_may_scan else None
    return structs.replace(snapshot, version=seen.snapshot.version) if seen else snapshot


def _through_catalog(warehouse: Warehouse, source: Source, plan_inputs: PlanInputs) -> Observation:
    """The warehouse is asked only if it has been already, and only whether it can read this very snapshot."""
    settings, axis, last = (
        source.settings,
        plan_inputs.source_axes.get(source.name),
        plan_inputs.node_state(source.name).snapshot,
    )
    table = (
        tuple(settings.table.split(".")) if settings.table else source.relation.parts[-2:] if source.relation else ()
    )
    if len(table) < 2:
        raise ModelMismatchError(
            "Its name gives no Iceberg table. Set its `table` to a namespace and a name, such as raw.visits."
        )
    try:
        properties = settings.expanded_properties()
        seen = catalog.observe_metadata(
            settings.catalog or "", properties, table, axis, last, warehouse.sql.traits.fold
        )
    except UsageError as error:
        raise ModelMismatchError(str(error)) from None
    entry, snapshot = plan_inputs.catalog.get(source.relation) if source.relation else None, seen.snapshot
    _check_partitions(settings, [column.name for column in snapshot.columns], snapshot.axis)
    found = Observation(structs.replace(snapshot, version=""), reached=seen.reached)
    if entry is None or warehouse.metadata_may_scan:
        return found
    return warehouse.atomically(lambda tx: _tied(warehouse, tx, entry, snapshot, found))


def _tied(
    warehouse: Warehouse, tx: Transaction, entry: Entry, snapshot: Snapshot, unpinned: Observation
) -> Observation:
    """Pinned if the warehouse's table has the catalog's snapshot. Otherwise steps look again, if it is that table."""
    own, sql = warehouse.observe_metadata(tx, entry, None, snapshot), warehouse.sql
    if own is None or not own.snapshot.memo:
        return unpinned
    method = SnapshotMethod(entry.relation, entry.stored, from_metadata=True)
    pinned = snapshot.version and sql.pinned(sql.relation(entry.relation), snapshot.version)
    if pinned and (own.snapshot.version == snapshot.version or warehouse.describe(tx, f"SELECT * FROM {pinned}")):
        return replace(unpinned, snapshot=snapshot, method=method)
    return replace(unpinned, method=method) if own.snapshot.token == snapshot.token else unpinned


def _check_partitions(settings: SourceSettings, names: Sequence[str], axis: Axis | None) -> None:
    if settings.partition_column:
        column_named(settings.partition_column, names, "partition_column", "the source")
    for key in ("snapshot_window", "retention"):
        if axis and (value := getattr(settings, key)):
            _require_unit(key, value, axis.column, time=axis.line == "time")


def _require_unit(key: str, value: str, column: str, *, time: bool) -> None:
    if durations.is_time(value) != time:
        raise ModelMismatchError(
            f"`{key} = {value}` does not fit `{column}`. {'Add a unit, as in 3d' if time else 'Leave out the unit'}."
        )
