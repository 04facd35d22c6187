"""Which sources have moved past what their readers last consumed."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.errors import SqbError, did_you_mean
from airflow_provider_sqb.partitions.keys import key_ranges
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.plan.work import Observation
from airflow_provider_sqb.planning.inputs.columns import Columns
from airflow_provider_sqb.planning.inputs.ledger import Ledger
from airflow_provider_sqb.planning.inputs.plan_inputs import Situation
from airflow_provider_sqb.planning.inputs.scope import Scope, with_their_views
from airflow_provider_sqb.planning.staleness.propagation import Reach
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.warehouses.sql.statements import Statements

State = Literal["moved", "current", "waiting", "unobservable", "failed"]


class SourceStatus(Struct, frozen=True, kw_only=True):
    name: str
    method: str
    state: State
    token: str | None = None
    """New for every move, even one back to old contents, and the same until the next."""
    partitions: tuple[str, ...] = ()
    """Those that a reader has yet to consume, if they are known."""
    readers: tuple[str, ...] = ()
    """The selected models that are behind."""
    seconds: float = 0
    error: str | None = None


def sources_named(patterns: Sequence[str], graph: Graph, scope: Scope) -> list[str]:
    """With no pattern, all that the selection reads, directly or through views."""
    read = sorted({name for node in with_their_views(scope.selected, graph) for name in graph.nodes[node].sources})
    found = [] if patterns else read
    for pattern in patterns:
        matches = (
            [pattern] if pattern in read else [name for name in read if fnmatchcase(name.lower(), pattern.lower())]
        )
        if not matches:
            remedy = did_you_mean(pattern, read, f"They read: {', '.join(read) or 'none'}.")
            raise SqbError(f"No selected model reads a source `{pattern}`. {remedy}")
        found += matches
    return list(dict.fromkeys(found))


def freshness(
    names: Sequence[str], graph: Graph, scope: Scope, situation: Situation, sql: Statements
) -> tuple[list[SourceStatus], list[Observation]]:
    """Also gives the observations that only note when a tolerated move was first seen."""
    ledger = Ledger(graph, situation, (), sql.traits.fold)
    reach = Reach(graph, ledger, Columns(graph, situation, sql))
    behind: dict[str, dict[str, list[Change]]] = {name: {} for name in names}
    for node in scope.nodes:
        read = [name for name in ledger.live_inputs(node) if name in behind]
        if read and node.holds_rows and node.name in scope.selected:
            for name, changes in _unconsumed(node, read, situation, reach):
                behind[name][node.name] = changes
    waiting = [seen for seen in ledger.observations if seen.snapshot.waiting and not seen.changes]
    return [_status(name, behind[name], graph, situation, ledger) for name in names], waiting


def _unconsumed(node: Node, read: list[str], situation: Situation, reach: Reach) -> Iterator[tuple[str, list[Change]]]:
    head = situation.head(node.name)
    if head.borrowed:
        return
    if head.built is None:
        yield from ((name, [Change("data")]) for name in read)
        return
    origins = {each.origin for each in reach.arrivals(node, head.built.marks, head.owed) if reach.moves(node, each)}
    for name in origins.intersection(read):
        drift = (change for owed in head.owed if owed.source == name for change in owed.changes)
        yield name, [*reach.ledger.since(name, head.built.marks), *drift]


def _status(
    name: str, behind: dict[str, list[Change]], graph: Graph, situation: Situation, ledger: Ledger
) -> SourceStatus:
    sighting, source, found = situation.sightings[name], graph.sources[name], ledger.moves.get(name)
    snapshot = found.snapshot if found and sighting.snapshot else None
    state: State = "failed" if sighting.error else "unobservable"
    if snapshot:
        state = "moved" if behind else "waiting" if snapshot.waiting else "current"
    changes = [change for changes in behind.values() for change in changes]
    known = snapshot and changes and all(change.within for change in changes)
    spans = Spans.union(change.within[0].spans for change in changes) if known else None
    return SourceStatus(
        name=name,
        method="files" if source.files and source.settings.snapshot == "auto" else source.settings.snapshot,
        state=state,
        token=snapshot.stamp if snapshot else None,
        partitions=tuple(key_ranges(spans, snapshot.axis)) if spans and snapshot and snapshot.axis else (),
        readers=tuple(behind),
        seconds=sighting.seconds,
        error=str(sighting.error) if sighting.error else None,
    )
