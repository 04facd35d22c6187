"""Looks at a step's sources once more, inside its transaction if there is one.

A query may have seen rows that no snapshot holds. If those were gone again by the next plan,
nothing else would show that the model is stale.
"""

from collections.abc import Iterator, Mapping

from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.planning.inputs.source_changes import differing
from airflow_provider_sqb.state.changes import Change, Extent
from airflow_provider_sqb.state.records import NodeState
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.snapshot import Snapshot, SnapshotMethod
from airflow_provider_sqb.warehouses.snapshots.scanning import Observer, of_files
from airflow_provider_sqb.warehouses.transaction import Transaction


def drifted(
    warehouse: Warehouse, tx: Transaction, work: Work, node_states: Mapping[str, NodeState], written: Spans
) -> Iterator[tuple[str, Change]]:
    """Each of these sources that is not as recorded, with where it differs."""
    for name, method in work.sources.items():
        if method is None or name not in node_states:
            continue
        recorded = node_states[name].snapshot or Snapshot("")
        spans = _differing(warehouse, tx, method, recorded, written)
        if spans == EVERYTHING or (spans and not recorded.axis):
            yield name, Change("data")
        elif spans and recorded.axis:
            extent = Extent(warehouse.sql.traits.fold(recorded.axis.column), recorded.axis.line, spans)
            yield name, Change("data", None, (extent,))


def _differing(
    warehouse: Warehouse, tx: Transaction, method: SnapshotMethod, recorded: Snapshot, written: Spans
) -> Spans:
    if method.pinned is not None:
        return NOTHING if method.pinned == recorded.token else EVERYTHING
    if method.from_metadata and method.relation:
        entry = Entry(method.relation, "table", warehouse.columns(tx, method.relation))
        from_metadata = warehouse.observe_metadata(tx, entry, recorded.axis, recorded)
        seen, reached = (from_metadata.snapshot, from_metadata.reached) if from_metadata else (None, None)
    else:
        seen, reached = _seen(warehouse, tx, method, recorded, written), None
    if seen is None or seen.columns != recorded.columns:
        return EVERYTHING
    return differing(recorded, seen) if reached is None else reached


def _seen(
    warehouse: Warehouse, tx: Transaction, method: SnapshotMethod, recorded: Snapshot, written: Spans
) -> Snapshot | None:
    if method.relation is None:
        return of_files(warehouse, tx, method.files or "")
    observer, axis, margin = (
        Observer(warehouse, tx, method.relation, stored=method.stored),
        recorded.axis,
        method.margin,
    )
    if axis is None or not recorded.packed or observer.columns != recorded.columns:
        return observer.contents()
    read = EVERYTHING if margin is None else axis.cover(written.mapped(lambda a: a - margin, lambda b: b + margin))
    return observer.contents(axis, read & recorded.scanned)
