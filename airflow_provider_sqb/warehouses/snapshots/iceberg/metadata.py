"""Takes a snapshot of an Iceberg table, and finds the partitions that have changed since the last one."""

from typing import NamedTuple

from msgspec import DecodeError, Struct, msgpack, structs

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.warehouses.snapshot import MetadataSnapshot, Snapshot
from airflow_provider_sqb.warehouses.snapshots.iceberg.ends import Ends, ends_after
from airflow_provider_sqb.warehouses.snapshots.iceberg.history import Path, origin, path
from airflow_provider_sqb.warehouses.snapshots.iceberg.layout import Layout
from airflow_provider_sqb.warehouses.snapshots.iceberg.table import Table


class _Memo(Struct, frozen=True):
    """What the next look compares with. It does not rest on this commit's metadata, which may expire."""

    commit: int | None
    origin: int | None
    fields: tuple[int, ...]
    has_deletes: bool
    layout: Layout | None


class _Difference(NamedTuple):
    reached: Spans
    shrunk: Spans = NOTHING
    appended: bool = False
    """Whether `reached` is just the bounds of new files."""


def observe_metadata(table: Table, axis: Axis | None, last: Snapshot | None) -> MetadataSnapshot:
    old = _recall(last)
    if last and old and _is_unchanged(table, axis, last, old):
        return MetadataSnapshot(structs.replace(last, version=_version(table)), NOTHING)
    files = table.files(axis) if axis else None  # first, while the head is least likely to have moved
    history = table.history()
    new = _Memo(
        commit=table.head,
        origin=origin(history, table.head, {old.commit: old.origin} if old else {}),
        fields=table.fields,
        has_deletes=table.head is not None and (table.head not in history or history[table.head].has_deletes),
        layout=Layout.of(files, axis) if axis and files is not None else None,
    )
    if old is None or new.fields[: len(old.fields)] != old.fields:
        found = _Difference(EVERYTHING)
    elif new.origin == old.origin:
        found = _Difference(NOTHING)
    elif last and axis and last.axis == axis:
        found = _difference(table, axis, old, new, path(history, old.commit, new.commit))
    else:
        found = _Difference(EVERYTHING)
    return _placed(table, axis, last, new, found)


def _is_unchanged(table: Table, axis: Axis | None, last: Snapshot, old: _Memo) -> bool:
    same = (old.commit, old.fields, last.columns, last.axis) == (table.head, table.fields, table.columns, axis)
    return same and (axis is None or old.layout is not None)


def _version(table: Table) -> str:
    return str(table.head) if table.head is not None and table.can_be_pinned() else ""


def _recall(last: Snapshot | None) -> _Memo | None:
    try:
        return msgpack.decode(last.memo, type=_Memo) if last and last.memo else None
    except DecodeError:  # of another kind of table
        return None


def _placed(table: Table, axis: Axis | None, last: Snapshot | None, new: _Memo, found: _Difference) -> MetadataSnapshot:
    token = f"{new.origin or 0}:{digest(new.fields)[:8]}"
    snapshot = Snapshot(token, table.columns, axis, version=_version(table), memo=msgpack.encode(new))
    if axis is None:
        return MetadataSnapshot(snapshot, found.reached)
    before = last if last and last.axis == axis and last.memo else None
    held = new.layout.held if new.layout else EVERYTHING
    ends = ends_after(table, axis, before, found.reached, held, hidden=new.has_deletes, appended=found.appended)
    reached = found.reached
    if before and reached != EVERYTHING:
        reached -= _still_empty(table, axis, new, ends, reached & before.gone)
    return MetadataSnapshot(structs.replace(snapshot, ends=ends, shrunk=found.shrunk & reached), reached)


def _difference(table: Table, axis: Axis, old: _Memo, new: _Memo, between: Path | None) -> _Difference:
    """Rows differ only where the data files do, or where delete files were written."""
    before, after = old.layout, new.layout
    if before is None or after is None:
        return _Difference(EVERYTHING)
    refiled, shrunk = after.refiled(before), before.grown(after)
    if between is None:
        return _Difference(EVERYTHING if old.has_deletes or new.has_deletes else refiled, shrunk)
    writes = between.writes
    if between.only_appends and len(writes) == len(between.made):
        return _Difference(refiled, appended=True)
    if between.only_appends and after.rows == before.rows + sum(commit.added_rows for commit in writes):
        refiled &= after.grown(before) | before.blurred | after.blurred  # no compaction has dropped a row
    touches = table.touches(axis, between)
    written = Spans.union(touch.data | touch.deletes for touch in touches.values())
    deletes = Spans.union(touch.deletes for touch in touches.values())
    erased = Spans.union(touches[each.id].deletes for each in writes if each in between.made and not each.added_rows)
    reached = (refiled & written) | (deletes & (before.held | after.held))
    return _Difference(reached, NOTHING if between.only_appends else shrunk | erased)


def _still_empty(table: Table, axis: Axis, new: _Memo, ends: Ends, expired: Spans) -> Spans:
    """The bounds of a file may cover expired partitions. Readers would lose those if they seemed to have changed."""
    empty = expired & Spans.between(end=ends[0]) if ends else expired
    doubtful = expired - empty
    if new.layout and not new.has_deletes:
        empty |= doubtful - new.layout.held
        doubtful &= new.layout.blurred
    occupied = table.occupied(axis, doubtful) if doubtful else None
    return empty if occupied is None else empty | (doubtful - occupied)
