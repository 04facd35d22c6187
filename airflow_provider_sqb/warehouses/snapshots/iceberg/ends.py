"""The oldest and the latest partition of a table, which decide what has expired.

Bounds give them, unless a file has none or delete files may hide its rows. Then the column is read, near the two ends.
"""

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import OPEN, Spans
from airflow_provider_sqb.warehouses.snapshot import Snapshot
from airflow_provider_sqb.warehouses.snapshots.iceberg.bounds import ANY_VALUE
from airflow_provider_sqb.warehouses.snapshots.iceberg.table import Table
from airflow_provider_sqb.warehouses.snapshots.scanning import find_far_future

Ends = tuple[int, int] | None
"""Where the oldest and the latest partition start. None if there are no partitions."""


def find_ends(
    table: Table,
    axis: Axis,
    last: Snapshot | None,
    *,
    changed: Spans,
    covered: Spans,
    has_deletes: bool,
    only_appended: bool,
) -> Ends:
    """Find a table's ends, reading as little of its data as possible.

    `changed` is where rows may have changed since the last snapshot, and `only_appended` says that it is just the
    bounds of new files. `covered` is where the table has files, and `has_deletes` says that delete files may hide rows
    of them.
    """
    if not covered.ranges:
        return None
    if not has_deletes and _has_real_bounds(covered, axis):
        return _get_ends(covered, axis)

    last_ends = last.ends if last else None
    if last_ends:
        if not changed & _get_margins(last_ends, axis):
            return last_ends
        if only_appended and _has_real_bounds(changed, axis):
            oldest, latest = last_ends
            return _get_ends(Spans.union([changed, axis.partition_of(oldest), axis.partition_of(latest)]), axis)

    guess = last_ends or _get_ends(covered, axis)
    if guess:
        ends = _read_ends_near(table, axis, guess)
        if ends:
            return ends

    occupied = table.find_occupied(axis, ANY_VALUE)
    if occupied is not None:
        return _get_ends(occupied, axis)
    if _has_real_bounds(covered, axis):
        return _get_ends(covered, axis)
    return last_ends


def _read_ends_near(table: Table, axis: Axis, guess: tuple[int, int]) -> Ends:
    """Read the column at the guessed ends and beyond them. Return None unless there are rows at both sides."""
    occupied = table.find_occupied(axis, _get_margins(guess, axis))
    if occupied is None:
        return None
    ends = _get_ends(occupied, axis)
    if ends and ends[0] <= guess[0] and ends[1] >= guess[1]:
        return ends
    return None


def _get_margins(ends: tuple[int, int], axis: Axis) -> Spans:
    """Return the partitions at the two ends and all beyond them, short of the far future unless the latest is there."""
    oldest, latest = ends
    far = find_far_future(axis)
    limit = far if latest < far else OPEN
    return Spans.of([(-OPEN, axis.ceiling(oldest + 1)), (latest, limit)])


def _has_real_bounds(spans: Spans, axis: Axis) -> bool:
    """Whether real rows set the bounds of these spans, and no sentinel."""
    far = find_far_future(axis)
    return not any(start == -OPEN or start < far <= end for start, end in spans.ranges)


def _get_ends(spans: Spans, axis: Axis) -> Ends:
    """Return the ends of these spans. What lies in the far future counts only if there is nothing else."""
    far = find_far_future(axis)
    bounded = [(start, end) for start, end in spans.ranges if start != -OPEN]
    near = [(start, min(end, far)) for start, end in bounded if start < far]
    ranges = near or bounded
    if not ranges:
        return None
    oldest = ranges[0][0]
    last_start, last_end = ranges[-1]
    if last_end == OPEN:
        return oldest, last_start
    return oldest, axis.floor(last_end - 1)
