"""Which sources have moved past what their readers last consumed."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.errors import SqbError, did_you_mean
from airflow_provider_sqb.partitions.keys import key_ranges
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.plan.start_records import NewSnapshot
from airflow_provider_sqb.planning.inputs.columns import Columns
from airflow_provider_sqb.planning.inputs.ledger import Ledger
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.inputs.scope import Scope, with_their_views
from airflow_provider_sqb.planning.staleness.propagation import Propagation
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
    names: Sequence[str], graph: Graph, scope: Scope, plan_inputs: PlanInputs, sql: Statements
) -> tuple[list[SourceStatus], list[NewSnapshot]]:
    """Also gives the observations that only note when a tolerated move was first seen."""
    ledger = Ledger(graph, plan_inputs, (), sql.traits.fold)
    propagation = Propagation(graph, ledger, Columns(graph, plan_inputs, sql))
    behind: dict[str, dict[str, list[Change]]] = {name: {} for name in names}
    for node in scope.nodes:
        read = [name for name in ledger.live_inputs(node) if name in behind]
        if read and node.holds_rows and node.name in scope.selected:
            for name, changes in _unconsumed(node, read, plan_inputs, propagation):
                behind[name][node.name] = changes
    waiting = [seen for seen in ledger.new_snapshots if seen.snapshot.waiting and not seen.changes]
    return [_status(name, behind[name], graph, plan_inputs, ledger) for name in names], waiting


def _unconsumed(
    node: Node, read: list[str], plan_inputs: PlanInputs, propagation: Propagation
) -> Iterator[tuple[str, list[Change]]]:
    node_state = plan_inputs.node_state(node.name)
    if node_state.borrowed:
        return
    if node_state.built is None:
        yield from ((name, [Change("data")]) for name in read)
        return
    origins = {
        each.origin
        for each in propagation.arrivals(node, node_state.built.input_positions, node_state.pending_work)
        if propagation.moves(node, each)
    }
    for name in origins.intersection(read):
        drift = (
            change
            for pending_work in node_state.pending_work
            if pending_work.source == name
            for change in pending_work.changes
        )
        yield name, [*propagation.ledger.since(name, node_state.built.input_positions), *drift]


def _status(
    name: str, behind: dict[str, list[Change]], graph: Graph, plan_inputs: PlanInputs, ledger: Ledger
) -> SourceStatus:
    observation, source, found = plan_inputs.observations[name], graph.sources[name], ledger.source_changes.get(name)
    snapshot = found.snapshot if found and observation.snapshot else None
    state: State = "failed" if observation.error else "unobservable"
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
        seconds=observation.seconds,
        error=str(observation.error) if observation.error else None,
    )
