"""The history that an incremental model keeps because its sources no longer have the rows."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.errors import option
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.keys import key_ranges
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, NULL, Spans
from airflow_provider_sqb.planning.staleness.assessment import Staleness
from airflow_provider_sqb.planning.staleness.propagation import ArrivingChange, Propagation
from airflow_provider_sqb.planning.staleness.replay import EXPIRED
from airflow_provider_sqb.state.records import Built
from airflow_provider_sqb.wording import some


class Kept(NamedTuple):
    """The history that a write must leave as it is."""

    spans: Spans = NOTHING
    older: bool = False
    """Some expiry cannot be placed, so it keeps whatever is older than all that it computes."""
    sources: tuple[str, ...] = ()
    """The sources that lost the rows."""


def list_missing_rows(built: Built, propagation: Propagation) -> dict[str, Spans]:
    """Return the partitions that each source has lost, less those that a model's table never held."""
    return {name: gone - built.never_read.get(name, NOTHING) for name, gone in propagation.ledger.gone.items()}


def find_kept_history(
    node: Node, built: Built, axis: Axis, propagation: Propagation, missing: Mapping[str, Spans]
) -> Kept:
    """Return the history that a model holds, and that was computed from the `missing` partitions of its sources."""
    arrivals = [
        arrival for arrival in propagation.trace_expiry(node, missing) if not propagation.follows(node, arrival)
    ]
    return _locate_history(node, built, axis, propagation, arrivals)


def list_unwatched_sources(node: Node, stale: Staleness, propagation: Propagation) -> list[str]:
    """Return the sources that may have lost a model's oldest rows unseen, since they have no partitions.

    They are those with a duration as their retention. When a cursor model is restated, those with none count too.
    """
    graph = propagation.graph
    restated = any(work.reason == "restated" for work in stale.own_pending_work)
    names = []
    for name, source in graph.sources.items():
        undeclared = restated and not node.settings.partitioned and not source.settings.retention
        snapshot = propagation.ledger.snapshot(name)
        if (source.settings.expires_after or undeclared) and snapshot and not snapshot.axis:
            names.append(name)
    arrivals = propagation.trace_expiry(node, dict.fromkeys(names, EVERYTHING))
    return sorted({arrival.origin for arrival in arrivals if not propagation.follows(node, arrival)})


def explain_loss(node: Node, stale: Staleness, built: Built, axis: Axis | None, propagation: Propagation) -> str | None:
    """Return why an edit leaves no way to keep a model's expired history. None if it can, or holds none.

    `axis` is the model's new axis, if its table has the columns for one.
    """
    old_axis = built.axis
    if old_axis is None or old_axis == axis:
        return None
    missing = list_missing_rows(built, propagation)
    held = _locate_history(node, built, old_axis, propagation, propagation.trace_expiry(node, missing))
    if not held.sources:
        return None
    if not node.settings.keeps_rows:
        cause = "it is no longer incremental"
    elif axis is None:
        cause = "its table lacks a column that its cursor, partitions or key now go by"
    elif _can_regroup(stale, built, axis, held, find_kept_history(node, built, axis, propagation, missing)):
        return None
    else:
        cause = "its new partitions or cursor do not tell that history from the rest"
    return f"rows that {_quote(held.sources)} no longer has, and {cause}"


def describe_held_back(kept: Kept, spans: Spans, axis: Axis, stale: Staleness) -> str:
    """Return the note on a change that is not made in `spans`, since their source rows have expired."""
    change = f"The change in {_quote(sorted(stale.because_of))}" if stale.because_of else "This build"
    keys = some(list(key_ranges(spans, axis)))
    return (
        f"{change} is held back from {axis.column} {keys}, which was built from rows that {_quote(kept.sources)}"
        " no longer has. To compute it from the rows that are left, name the source's expired partitions in"
        f" `sqb restate {option('--model', kept.sources[0])} --partitions ...`."
    )


def describe_older(node: Node, kept: Kept) -> str:
    """Return the note on expired history that has no known place in a model."""
    return (
        f"It keeps the rows that are older than all that its query gives, which may have expired in"
        f" {_quote(kept.sources)}. `{option('--recreate', node.name)}` deletes them."
    )


def _locate_history(
    node: Node, built: Built, axis: Axis, propagation: Propagation, arrivals: Iterable[ArrivingChange]
) -> Kept:
    in_table = _find_held_partitions(built, axis)
    spans = NOTHING
    older = False
    sources = set()
    for arrival in arrivals:
        place = propagation.find_partitions(node, axis, arrival)
        if place is None:
            older = True
            spans |= _guess_partly_expired(arrival.origin, axis, propagation) & in_table
            sources.add(arrival.origin)
        elif place & in_table:
            spans |= place & in_table
            sources.add(arrival.origin)
    return Kept(spans, older, tuple(sorted(sources)))


def _find_held_partitions(built: Built, axis: Axis) -> Spans:
    """Return where a table may have rows."""
    measured = built.columns and all(column.type for column in built.columns)  # An offline commit measures nothing.
    if not (measured and axis.along(built.axis)):
        return EVERYTHING
    if built.extent is None:
        return EVERYTHING if axis.kind == "text" else NULL
    lowest, highest = built.extent
    return axis.cover(Spans.between(lowest, highest + 1)) | NULL


def _guess_partly_expired(source: str, axis: Axis, propagation: Propagation) -> Spans:
    """Return the model's partition around the source's oldest row, if the source has lost an earlier part of it."""
    snapshot = propagation.ledger.snapshot(source)
    if not (snapshot and snapshot.axis and snapshot.ends and snapshot.axis.line == axis.line):
        return NOTHING
    partition = axis.partition_of(snapshot.ends[0])
    return partition if partition & propagation.ledger.gone[source] else NOTHING


def _can_regroup(stale: Staleness, built: Built, axis: Axis, held: Kept, kept: Kept) -> bool:
    """Return whether what is `kept` along a new axis has all that was `held` along the old one."""
    same_rows = not stale.diff and all(part.built_by != EXPIRED for part in built.outdated)
    if not axis.along(built.axis):
        return same_rows and kept.sources == held.sources and not kept.older
    return same_rows or not held.spans - kept.spans


def _quote(names: Iterable[str]) -> str:
    return some([f"`{name}`" for name in names])
