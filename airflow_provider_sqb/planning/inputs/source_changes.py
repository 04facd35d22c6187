"""Compares a source's new snapshot with its last: what moved, and what merely expired."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import structs

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, NULL, OPEN, Spans
from airflow_provider_sqb.project.sources import SourceSettings
from airflow_provider_sqb.state.changes import Cause, Change, Extent, merge_changes
from airflow_provider_sqb.warehouses.snapshot import NULL_PARTITION, Snapshot

Fold = Callable[[str], str]
"""Spells a column's name as the engine compares it."""


@dataclass(frozen=True)
class SourceChange:
    """What happened to a source between two snapshots."""

    snapshot: Snapshot
    """What state should hold from now on."""
    changes: tuple[Change, ...] = ()
    expired: Spans = NOTHING
    """Partitions that have newly vanished, or shrunk past their retention."""
    returned: Spans = NOTHING
    """Partitions that had vanished, and have rows again."""


def compare_snapshots(
    old: Snapshot | None, new: Snapshot, reached: Spans | None, settings: SourceSettings, now: datetime, fold: Fold
) -> SourceChange:
    """Returns what changed from a source's old snapshot to its new one, and the snapshot to store.

    `reached` has the changed partitions, where a snapshot by column or from metadata found them.
    """
    if old is None:
        return SourceChange(structs.replace(new, stamp=digest(new.token), shrunk=NOTHING), (Change("data"),))
    if _is_tolerated(old, new, settings, now):
        return SourceChange(structs.replace(old, waiting=old.waiting or now))

    changed = find_differing_spans(old, new) if reached is None else reached
    expired = _find_expired(old, new, changed, settings)
    gone = old.gone if new.axis is None or new.axis.along(old.axis) else NOTHING
    returned = NOTHING
    if changed != EVERYTHING:
        changed -= expired
        returned = gone & changed
        gone -= changed
    changes = merge_changes(
        [
            _make_change("data", changed, new, fold),
            _make_change("expiry", expired, new, fold),
            _compare_columns(old, new, fold),
        ]
    )

    stamp = digest(old.stamp, changes, new.token) if changes else old.stamp
    axis = new.axis
    if axis is None and gone:
        axis = old.axis  # What expired is still to be found along it.
    to_store = structs.replace(new, axis=axis, gone=gone | expired, stamp=stamp, shrunk=NOTHING)
    return SourceChange(to_store, changes, expired=expired - gone, returned=returned)


def find_differing_spans(old: Snapshot, new: Snapshot) -> Spans:
    """Returns where the rows of two snapshots differ, as far as the new one scanned."""
    if old.token and new.axis and old.axis == new.axis and old.packed and new.packed:
        before = old.tallies
        after = new.tallies
        starts = (start for start in before.keys() | after.keys() if before.get(start) != after.get(start))
        return _span_partitions(starts, new.axis) & new.scanned
    if old.token == new.token and old.scanned == new.scanned:
        return NOTHING
    return EVERYTHING


def _span_partitions(starts: Iterable[int], axis: Axis) -> Spans:
    """Returns the spans of the partitions that begin at `starts`."""
    return Spans.union(NULL if start == NULL_PARTITION else axis.partition_of(start) for start in starts)


def _make_change(cause: Cause, spans: Spans, new: Snapshot, fold: Fold) -> Change:
    if not spans:
        return Change(cause, columns=())
    if spans == EVERYTHING or new.axis is None:
        return Change(cause)
    return Change(cause, within=(Extent(fold(new.axis.column), new.axis.line, spans),))


def _compare_columns(old: Snapshot, new: Snapshot, fold: Fold) -> Change:
    """Returns the change that a source's new columns make. Columns added at the end change nothing else."""
    old_count = len(old.columns)
    if new.columns[:old_count] != old.columns:
        return Change("data")
    return Change("data", columns=tuple(fold(column.name) for column in new.columns[old_count:]))


def _find_expired(old: Snapshot, new: Snapshot, changed: Spans, settings: SourceSettings) -> Spans:
    """Returns the oldest partitions, if they vanished.

    Under a retention, it is whatever vanished, shrank or returned before the retention's horizon.
    """
    axis = new.axis
    if axis is None or old.axis is None or not axis.along(old.axis) or old.ends is None:
        return NOTHING
    old_first, old_last = old.ends
    first_kept = old.axis.floor(new.ends[0]) if new.ends else old.axis.ceiling(old_last + 1)
    vanished = Spans.between(old_first, first_kept)
    if vanished and old.packed:
        already_empty = old.scanned - _span_partitions(old.tallies, old.axis)
        vanished -= already_empty
    elif old.memo and new.memo:
        vanished &= changed
    if not settings.retention:
        return vanished

    new_last = new.ends[1] if new.ends else -OPEN
    horizon = axis.earlier(max(old_last, new_last), durations.distance(settings.retention))
    past_retention = Spans.between(end=axis.ceiling(horizon + 1))
    returned = NOTHING if changed == EVERYTHING else old.gone & changed
    return (vanished | _find_shrunk(old, new, axis) | new.shrunk | returned) & past_retention


def _find_shrunk(old: Snapshot, new: Snapshot, axis: Axis) -> Spans:
    """Returns the partitions in which the new snapshot counted fewer rows than the old."""
    if old.axis != axis or new.memo:
        return NOTHING
    new_counts = {start: count for start, (count, _) in new.tallies.items()}
    starts = (start for start, (count, _) in old.tallies.items() if new_counts.get(start, 0) < count)
    return _span_partitions(starts, axis) & new.scanned


def _is_tolerated(old: Snapshot, new: Snapshot, settings: SourceSettings, now: datetime) -> bool:
    """Whether a move is a step forward that is small enough to wait under `lag_tolerance`.

    A step in time waits until the tolerance has passed on the clock. A number has no clock to wait for.
    """
    tolerance = settings.lag_tolerance
    if not tolerance or old.token == new.token or old.high is None or new.high is None or old.columns != new.columns:
        return False
    allowed = durations.distance(tolerance)
    try:
        if not durations.is_time(tolerance):
            return 0 <= Decimal(new.high) - Decimal(old.high) < allowed
        step = datetime.fromisoformat(new.high) - datetime.fromisoformat(old.high)
    except (ValueError, ArithmeticError, TypeError):
        return False
    waited = now - (old.waiting or now)
    return step >= timedelta(0) and max(step, waited) < timedelta(seconds=allowed)
