"""Takes a snapshot of an Iceberg table, and finds the partitions that have changed since the last one."""

from typing import NamedTuple

from msgspec import DecodeError, Struct, msgpack, structs

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.warehouses.snapshot import MetadataSnapshot, Snapshot
from airflow_provider_sqb.warehouses.snapshots.iceberg.ends import Ends, find_ends
from airflow_provider_sqb.warehouses.snapshots.iceberg.history import History, Path, find_origin, find_path
from airflow_provider_sqb.warehouses.snapshots.iceberg.layout import Layout
from airflow_provider_sqb.warehouses.snapshots.iceberg.table import Table


class _Memo(Struct, frozen=True):
    """What the next observation compares with. It does not rest on this commit's metadata, which may expire."""

    commit: int | None
    origin: int | None
    """The commit that gave the table its rows. A compaction leaves it as it is."""
    fields: tuple[int, ...]
    has_deletes: bool
    layout: Layout | None


class _Difference(NamedTuple):
    """How the rows of two states of a table differ."""

    changed: Spans
    shrunk: Spans = NOTHING
    only_appended: bool = False
    """Whether `changed` is just the bounds of new files."""


def observe_metadata(table: Table, axis: Axis | None, last: Snapshot | None) -> MetadataSnapshot:
    """Take a snapshot of a table, and find the partitions that have changed since `last`."""
    old = _decode_memo(last)
    if last and old and _is_unchanged(table, axis, last, old):
        return MetadataSnapshot(structs.replace(last, version=_find_version(table)), NOTHING)

    files = table.list_files(axis) if axis else None  # first, while the table is least likely to have moved
    history = table.read_history()
    known_origins = {old.commit: old.origin} if old else {}
    layout = None
    if axis and files is not None:
        layout = Layout.from_files(files, axis)
    new = _Memo(
        commit=table.head,
        origin=find_origin(history, table.head, known_origins),
        fields=table.fields,
        has_deletes=_may_have_deletes(history, table.head),
        layout=layout,
    )

    if old is None or not _keeps_fields(old, new):
        difference = _Difference(EVERYTHING)
    elif new.origin == old.origin:
        difference = _Difference(NOTHING)
    elif last and axis and last.axis == axis:
        difference = _compare(table, axis, old, new, find_path(history, old.commit, new.commit))
    else:
        difference = _Difference(EVERYTHING)
    return _make_snapshot(table, axis, last, new, difference)


def _decode_memo(last: Snapshot | None) -> _Memo | None:
    if last is None or not last.memo:
        return None
    try:
        return msgpack.decode(last.memo, type=_Memo)
    except DecodeError:  # the memo is of another kind of table
        return None


def _is_unchanged(table: Table, axis: Axis | None, last: Snapshot, old: _Memo) -> bool:
    """Whether the last snapshot is of this very state of the table, and has the layout that the axis needs."""
    if old.commit != table.head or old.fields != table.fields:
        return False
    if last.columns != table.columns or last.axis != axis:
        return False
    return axis is None or old.layout is not None


def _find_version(table: Table) -> str:
    """Return the version that a query can be pinned to, or an empty text if there is none."""
    if table.head is not None and table.can_be_pinned():
        return str(table.head)
    return ""


def _may_have_deletes(history: History, head: int | None) -> bool:
    if head is None:
        return False
    return head not in history or history[head].has_deletes


def _keeps_fields(old: _Memo, new: _Memo) -> bool:
    """Whether the table still has the same columns, with at most some new ones after them."""
    return new.fields[: len(old.fields)] == old.fields


def _make_snapshot(
    table: Table, axis: Axis | None, last: Snapshot | None, memo: _Memo, difference: _Difference
) -> MetadataSnapshot:
    token = f"{memo.origin or 0}:{digest(memo.fields)[:8]}"
    snapshot = Snapshot(token, table.columns, axis, version=_find_version(table), memo=msgpack.encode(memo))
    changed = difference.changed
    if axis is None:
        return MetadataSnapshot(snapshot, changed)

    comparable = None
    if last and last.axis == axis and last.memo:
        comparable = last
    ends = find_ends(
        table,
        axis,
        comparable,
        changed=changed,
        covered=memo.layout.covered if memo.layout else EVERYTHING,
        has_deletes=memo.has_deletes,
        only_appended=difference.only_appended,
    )
    if comparable and changed != EVERYTHING:
        changed -= _find_still_empty(table, axis, memo, ends, expired=changed & comparable.gone)
    snapshot = structs.replace(snapshot, ends=ends, shrunk=difference.shrunk & changed)
    return MetadataSnapshot(snapshot, changed)


def _compare(table: Table, axis: Axis, old: _Memo, new: _Memo, path: Path | None) -> _Difference:
    """Find where two states of a table may differ: where their data files do, or where delete files were written."""
    before = old.layout
    after = new.layout
    if before is None or after is None:
        return _Difference(EVERYTHING)
    other_files = after.find_other_files(before)
    shrunk = before.find_more_rows(after)
    if path is None:
        if old.has_deletes or new.has_deletes:
            return _Difference(EVERYTHING, shrunk)
        return _Difference(other_files, shrunk)

    writes = path.writes
    if path.only_appends:
        has_compactions = len(writes) != len(path.made)
        if not has_compactions:
            return _Difference(other_files, only_appended=True)
        appended_rows = sum(commit.added_rows for commit in writes)
        if after.rows == before.rows + appended_rows:
            # No compaction has dropped a row, so a partition has changed only if it has grown or cannot be counted.
            other_files &= after.find_more_rows(before) | before.blurred | after.blurred

    touches = table.find_touches(axis, path)
    written = Spans.union(touch.data | touch.deletes for touch in touches.values())
    deletes = Spans.union(touch.deletes for touch in touches.values())
    changed = (other_files & written) | (deletes & (before.covered | after.covered))
    if path.only_appends:
        return _Difference(changed)

    pure_deletions = [commit for commit in writes if commit in path.made and not commit.added_rows]
    erased = Spans.union(touches[commit.id].deletes for commit in pure_deletions)
    return _Difference(changed, shrunk | erased)


def _find_still_empty(table: Table, axis: Axis, memo: _Memo, ends: Ends, expired: Spans) -> Spans:
    """Find those of these expired partitions that still have no rows.

    The bounds of a file may cover expired partitions. Readers would lose those if they seemed to have changed.
    """
    empty = expired
    if ends:
        empty = expired & Spans.between(end=ends[0])
    doubtful = expired - empty
    if memo.layout and not memo.has_deletes:
        empty |= doubtful - memo.layout.covered
        doubtful &= memo.layout.blurred
    if not doubtful:
        return empty
    occupied = table.find_occupied(axis, doubtful)
    if occupied is None:
        return empty
    return empty | (doubtful - occupied)
