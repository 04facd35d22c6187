"""Looks at a step's sources once more, inside its transaction if there is one.

A query may have seen rows that no snapshot holds. If those were gone again by the next plan,
nothing else would show that the model is stale.
"""

from collections.abc import Iterator, Mapping

from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.planning.inputs.source_changes import differing
from airflow_provider_sqb.state.changes import Change, Extent
from airflow_provider_sqb.state.records import Head
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.snapshot import Probe, Snapshot
from airflow_provider_sqb.warehouses.snapshots.scanning import Observer, of_files
from airflow_provider_sqb.warehouses.transaction import Transaction


def drifted(
    warehouse: Warehouse, tx: Transaction, work: Work, heads: Mapping[str, Head], written: Spans
) -> Iterator[tuple[str, Change]]:
    """Each of these sources that is not as recorded, with where it differs."""
    for name, probe in work.sources.items():
        if probe is None or name not in heads:
            continue
        recorded = heads[name].snapshot or Snapshot("")
        spans = _differing(warehouse, tx, probe, recorded, written)
        if spans == EVERYTHING or (spans and not recorded.axis):
            yield name, Change("data")
        elif spans and recorded.axis:
            extent = Extent(warehouse.sql.traits.fold(recorded.axis.column), recorded.axis.line, spans)
            yield name, Change("data", None, (extent,))


def _differing(warehouse: Warehouse, tx: Transaction, probe: Probe, recorded: Snapshot, written: Spans) -> Spans:
    if probe.pinned is not None:
        return NOTHING if probe.pinned == recorded.token else EVERYTHING
    if probe.glances and probe.relation:
        entry = Entry(probe.relation, "table", warehouse.columns(tx, probe.relation))
        glance = warehouse.glance(tx, entry, recorded.axis, recorded)
        seen, reached = (glance.snapshot, glance.reached) if glance else (None, None)
    else:
        seen, reached = _seen(warehouse, tx, probe, recorded, written), None
    if seen is None or seen.columns != recorded.columns:
        return EVERYTHING
    return differing(recorded, seen) if reached is None else reached


def _seen(warehouse: Warehouse, tx: Transaction, probe: Probe, recorded: Snapshot, written: Spans) -> Snapshot | None:
    if probe.relation is None:
        return of_files(warehouse, tx, probe.files or "")
    observer, axis, margin = Observer(warehouse, tx, probe.relation, stored=probe.stored), recorded.axis, probe.margin
    if axis is None or not recorded.packed or observer.columns != recorded.columns:
        return observer.contents()
    read = EVERYTHING if margin is None else axis.cover(written.mapped(lambda a: a - margin, lambda b: b + margin))
    return observer.contents(axis, read & recorded.scanned)
