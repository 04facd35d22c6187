"""The history that an incremental model keeps because its sources no longer have the rows."""

from typing import NamedTuple

from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.planning.staleness.assessment import Staleness
from airflow_provider_sqb.planning.staleness.propagation import ArrivingChange
from airflow_provider_sqb.planning.staleness.replay import Replay


class Kept(NamedTuple):
    spans: Spans = NOTHING
    older: bool = False
    """Some expiry cannot be placed, so it keeps whatever is older than all that it computes."""


def kept_history(replay: Replay, stale: Staleness) -> Kept:
    """Less what a restatement asks for, or the very source that lost the rows brings back."""
    node, propagation = replay.node, replay.propagation
    all_restated = any(
        pending_work.reason == "restated" and pending_work.spans is None for pending_work in stale.own_pending_work
    )
    expired = [
        arrival
        for arrival in propagation.expired(node)
        if not propagation.moves(node, arrival)
        and (propagation.graph.sources[arrival.origin].settings.retention or not all_restated)
    ]
    if not expired:
        return Kept()

    def releases(arrival: ArrivingChange) -> bool:
        from_same = arrival.origin in propagation.graph.nodes or any(arrival.origin == each.origin for each in expired)
        return arrival.change.cause == "restatement" or (arrival.change.cause == "data" and from_same)

    places = [replay.place_of(arrival) for arrival in expired]
    asked = [replay.place_of(each.arrival) for each in stale.pending_changes if each.arrival and releases(each.arrival)]
    asked += (replay.axis_spans(each.spans, each.axis) for each in stale.own_pending_work)
    released = Spans.union(each for each in asked if each and each != EVERYTHING)
    return Kept(Spans.union(filter(None, places)) - released, None in places)
