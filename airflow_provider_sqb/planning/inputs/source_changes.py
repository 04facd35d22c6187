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
from airflow_provider_sqb.state.changes import Cause, Change, Extent, merged
from airflow_provider_sqb.warehouses.snapshot import NULL_PARTITION, Snapshot

Fold = Callable[[str], str]


@dataclass(frozen=True)
class SourceChange:
    snapshot: Snapshot
    """What state should hold from now on."""
    changes: tuple[Change, ...] = ()
    expired: Spans = NOTHING
    returned: Spans = NOTHING
    """Partitions that had vanished, and have rows again."""


def compare_snapshots(
    old: Snapshot | None, new: Snapshot, reached: Spans | None, settings: SourceSettings, now: datetime, fold: Fold
) -> SourceChange:
    """`reached` has the partitions that a snapshot by column, or from metadata, found."""
    if old is None:
        return SourceChange(structs.replace(new, stamp=digest(new.token), shrunk=NOTHING), (Change("data"),))
    if _is_tolerated(old, new, settings, now):
        return SourceChange(structs.replace(old, waiting=old.waiting or now))
    changed = differing(old, new) if reached is None else reached
    expired = _expired(old, new, changed, settings)
    gone = old.gone if new.axis is None or new.axis.along(old.axis) else NOTHING
    returned = NOTHING if changed == EVERYTHING else gone & (changed - expired)
    if changed != EVERYTHING:
        changed -= expired
        gone -= changed
    changes = merged(
        [_change("data", changed, new, fold), _change("expiry", expired, new, fold), _reshaped(old, new, fold)]
    )
    stamp = digest(old.stamp, changes, new.token) if changes else old.stamp
    axis = new.axis or (old.axis if gone else None)  # what expired is still to be found along it
    kept = structs.replace(new, axis=axis, gone=gone | expired, stamp=stamp, shrunk=NOTHING)
    return SourceChange(kept, changes, expired - gone, returned)


def differing(old: Snapshot, new: Snapshot) -> Spans:
    """Where two snapshots' rows differ, as far as the new one looked."""
    if old.token and new.axis and old.axis == new.axis and old.packed and new.packed:
        before, after = old.tallies, new.tallies
        starts = (start for start in before.keys() | after.keys() if before.get(start) != after.get(start))
        return _partitions(starts, new.axis) & new.scanned
    return NOTHING if old.token == new.token and old.scanned == new.scanned else EVERYTHING


def _partitions(starts: Iterable[int], axis: Axis) -> Spans:
    return Spans.union(NULL if start == NULL_PARTITION else axis.partition_of(start) for start in starts)


def _change(cause: Cause, spans: Spans, new: Snapshot, fold: Fold) -> Change:
    if spans == EVERYTHING or not spans or new.axis is None:
        return Change(cause, None if spans else ())
    return Change(cause, None, (Extent(fold(new.axis.column), new.axis.line, spans),))


def _reshaped(old: Snapshot, new: Snapshot, fold: Fold) -> Change:
    """Columns added at the end change nothing else."""
    if new.columns[: len(old.columns)] != old.columns:
        return Change("data")
    return Change("data", tuple(fold(column.name) for column in new.columns[len(old.columns) :]))


def _expired(old: Snapshot, new: Snapshot, changed: Spans, settings: SourceSettings) -> Spans:
    """The oldest partitions, if they vanished. Under a retention, whatever shrank or returned before its horizon."""
    axis = new.axis
    if axis is None or old.axis is None or not axis.along(old.axis) or old.ends is None:
        return NOTHING
    vanished = Spans.between(
        old.ends[0], old.axis.floor(new.ends[0]) if new.ends else old.axis.ceiling(old.ends[1] + 1)
    )
    if vanished and old.packed:
        vanished -= old.scanned - _partitions(old.tallies, old.axis)
    elif old.memo and new.memo:
        vanished &= changed
    if not settings.retention:
        return vanished
    latest = max(old.ends[1], new.ends[1] if new.ends else -OPEN)
    past = Spans.between(end=axis.ceiling(axis.earlier(latest, durations.distance(settings.retention)) + 1))
    before, after = (each.tallies if old.axis == axis and not new.memo else {} for each in (old, new))
    shrunk = _partitions((s for s, (count, _) in before.items() if after.get(s, (0, 0))[0] < count), axis)
    back = old.gone & changed if changed != EVERYTHING else NOTHING
    return (vanished | (shrunk & new.scanned) | new.shrunk | back) & past


def _is_tolerated(old: Snapshot, new: Snapshot, settings: SourceSettings, now: datetime) -> bool:
    """A small step forward waits, until the tolerance has passed on the clock. A number has no clock to wait for."""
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
    return step >= timedelta(0) and max(step, now - (old.waiting or now)) < timedelta(seconds=allowed)
