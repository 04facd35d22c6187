"""The oldest and the latest partition of a table, which decide what has expired.

Bounds give them, unless a file has none or delete files may hide its rows. Then the column is read, near the two ends.
"""

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import OPEN, Spans
from airflow_provider_sqb.warehouses.snapshot import Snapshot
from airflow_provider_sqb.warehouses.snapshots.iceberg.bounds import ANY_VALUE
from airflow_provider_sqb.warehouses.snapshots.iceberg.table import Table
from airflow_provider_sqb.warehouses.snapshots.scanning import far_future

Ends = tuple[int, int] | None


def ends_after(
    table: Table, axis: Axis, last: Snapshot | None, reached: Spans, held: Spans, *, hidden: bool, appended: bool
) -> Ends:
    """`held` is where the table has files, and `hidden` says that delete files may hide rows of them."""
    if not held.ranges or (not hidden and _is_sharp(held, axis)):
        return _ends(held, axis)
    known = last.ends if last else None
    if known and not reached & _margins(known, axis):
        return known
    if known and appended and _is_sharp(reached, axis):
        return _ends(Spans.union([reached, *map(axis.partition_of, known)]), axis)
    if guess := known or _ends(held, axis):
        found = _ends(table.occupied(axis, _margins(guess, axis)) or Spans(), axis)
        if found and found[0] <= guess[0] and found[1] >= guess[1]:
            return found
    occupied = table.occupied(axis, ANY_VALUE)
    if occupied is None:
        return _ends(held, axis) if _is_sharp(held, axis) else known
    return _ends(occupied, axis)


def _margins(ends: tuple[int, int], axis: Axis) -> Spans:
    """The partitions at the ends, and all beyond them."""
    far = far_future(axis)
    return Spans.of([(-OPEN, axis.ceiling(ends[0] + 1)), (ends[1], far if ends[1] < far else OPEN)])


def _is_sharp(spans: Spans, axis: Axis) -> bool:
    """Whether real rows set the bounds, and no sentinel."""
    far = far_future(axis)
    return not any(start == -OPEN or start < far <= end for start, end in spans.ranges)


def _ends(spans: Spans, axis: Axis) -> Ends:
    far, ranges = far_future(axis), [each for each in spans.ranges if each[0] != -OPEN]
    ranges = [(start, min(end, far)) for start, end in ranges if start < far] or ranges
    if not ranges:
        return None
    start, end = ranges[-1]
    return ranges[0][0], start if end == OPEN else axis.floor(end - 1)
