"""The history that an incremental model keeps because its sources no longer have the rows."""

from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.planning.replay import Replay
from airflow_provider_sqb.planning.staleness import Staleness


def kept_history(replay: Replay, stale: Staleness) -> Spans:
    """Less what a restatement, or a change in those very partitions, asks for."""
    node, reach = replay.node, replay.reach
    kept = NOTHING
    everything_restated = any(owed.reason == "restated" and owed.spans is None for owed in stale.debts)
    for arrival in reach.expired(node):
        if reach.moves(node, arrival) or (
            everything_restated and not reach.graph.sources[arrival.origin].settings.retention
        ):
            continue
        place = replay.place_of(arrival)
        unplaced = (e.spans for e in (arrival.before.within if arrival.before else ()) if e.line == replay.axis.line)
        kept |= replay.axis.cover(next(unplaced, NOTHING)) if place is None else place
    if not kept:
        return kept
    places = (replay.place_of(each.arrival) for each in stale.demands if each.arrival and each.trigger == "data")
    owed = (replay.axis_spans(each.spans, each.axis) for each in stale.debts)
    return kept - Spans.union(each for each in (*places, *owed) if each and each != EVERYTHING)
