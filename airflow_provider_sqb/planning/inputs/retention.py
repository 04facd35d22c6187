"""What a source's `retention` says of the partitions that have gone from it."""

from msgspec import structs

from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import NOTHING, Spans
from airflow_provider_sqb.project.sources import FOREVER, SourceSettings
from airflow_provider_sqb.warehouses.snapshot import Snapshot


def find_past_retention(axis: Axis, latest: int, retention: str) -> Spans:
    """Returns the partitions that may have expired, in a source whose latest partition starts at `latest`."""
    horizon = axis.earlier(latest, durations.distance(retention))
    return Spans.between(end=axis.ceiling(horizon + 1))


def apply_retention(snapshot: Snapshot, settings: SourceSettings) -> Snapshot:
    """Returns the snapshot with its gone partitions judged. Those that turn out to be deleted leave `gone`.

    What has expired under one duration stays expired under a longer one.
    """
    gone = snapshot.gone
    if settings.retention == FOREVER:
        return snapshot.release(gone)
    if not (gone and snapshot.axis):
        return snapshot
    if not settings.expires_after:
        return structs.replace(snapshot, vanished=gone - snapshot.expired)
    if durations.is_time(settings.expires_after) != (snapshot.axis.line == "time"):
        return snapshot

    starts = [snapshot.axis.floor(end - 1) for _, end in gone.ranges[-1:]]
    starts += snapshot.ends or ()
    past = find_past_retention(snapshot.axis, max(starts, default=0), settings.expires_after)
    judged = structs.replace(snapshot, expired=snapshot.expired | (gone & past), vanished=NOTHING)
    return judged.release(snapshot.vanished - past)


def find_unexplained(snapshot: Snapshot, settings: SourceSettings) -> Spans:
    """Returns the gone partitions of which nothing says whether they expired or were deleted."""
    if settings.retention:
        return snapshot.gone - snapshot.expired
    return snapshot.gone
