"""The history that an incremental model keeps because its sources no longer have the rows."""

from typing import NamedTuple

from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.planning.staleness.assessment import Staleness
from airflow_provider_sqb.planning.staleness.propagation import ArrivingChange
from airflow_provider_sqb.planning.staleness.replay import Replay


class Kept(NamedTuple):
    """The history that a write must leave as it is."""

    spans: Spans = NOTHING
    older: bool = False
    """Some expiry cannot be placed, so it keeps whatever is older than all that it computes."""


def find_kept_history(replay: Replay, stale: Staleness) -> Kept:
    """Return the history to keep because its source rows have expired.

    It leaves out what a restatement asks for, and what the very source that lost the rows brings back.
    """
    expired = _list_expired(replay, stale)
    if not expired:
        return Kept()
    places = [replay.locate(arrival) for arrival in expired]
    kept = Spans.union(place for place in places if place)
    return Kept(kept - _find_released(replay, stale, expired), older=None in places)


def _list_expired(replay: Replay, stale: Staleness) -> list[ArrivingChange]:
    """Return the expiries that the model does not follow."""
    propagation = replay.propagation
    all_restated = any(work.reason == "restated" and work.spans is None for work in stale.own_pending_work)
    expired = []
    for arrival in propagation.trace_expiry(replay.node):
        if propagation.follows(replay.node, arrival):
            continue
        if propagation.graph.sources[arrival.origin].settings.retention or not all_restated:
            expired.append(arrival)
    return expired


def _find_released(replay: Replay, stale: Staleness, expired: list[ArrivingChange]) -> Spans:
    """Return the history to write again in spite of an expiry. A change of all history releases none."""
    expired_sources = {arrival.origin for arrival in expired}
    places = []
    for pending_change in stale.pending_changes:
        arrival = pending_change.arrival
        if not arrival:
            continue
        may_bring_back = arrival.origin in replay.propagation.graph.nodes or arrival.origin in expired_sources
        if arrival.change.cause == "restatement" or (arrival.change.cause == "data" and may_bring_back):
            places.append(replay.locate(arrival))
    for pending_work in stale.own_pending_work:
        places.append(replay.map_to_axis(pending_work.spans, pending_work.axis))
    return Spans.union(place for place in places if place and place != EVERYTHING)
