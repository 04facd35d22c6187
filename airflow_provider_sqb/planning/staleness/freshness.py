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
from airflow_provider_sqb.planning.inputs.plan_inputs import Observation, PlanInputs
from airflow_provider_sqb.planning.inputs.scope import Scope, include_views
from airflow_provider_sqb.planning.staleness.propagation import Propagation
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.warehouses.snapshot import Snapshot
from airflow_provider_sqb.warehouses.sql.statements import Statements

State = Literal["moved", "current", "waiting", "unobservable", "failed"]


class SourceStatus(Struct, frozen=True, kw_only=True):
    """Whether a source has moved past the selected models that read it."""

    name: str
    method: str
    state: State
    token: str | None = None
    """New for every move, even one back to old contents, and the same until the next."""
    partitions: tuple[str, ...] = ()
    """The partitions that a reader has yet to consume, if they are known."""
    readers: tuple[str, ...] = ()
    """The selected models that are behind."""
    seconds: float = 0
    error: str | None = None


def match_sources(patterns: Sequence[str], graph: Graph, scope: Scope) -> list[str]:
    """Returns the sources that match a name or glob, among those that the selection reads, directly or through views.

    With no pattern, it returns all of those.
    """
    readers = include_views(scope.selected, graph)
    sources = sorted({name for reader in readers for name in graph.nodes[reader].sources})
    if not patterns:
        return sources
    matched = []
    for pattern in patterns:
        if pattern in sources:
            matches = [pattern]
        else:
            matches = [name for name in sources if fnmatchcase(name.lower(), pattern.lower())]
        if not matches:
            remedy = did_you_mean(pattern, sources, f"They read: {', '.join(sources) or 'none'}.")
            raise SqbError(f"No selected model reads a source `{pattern}`. {remedy}")
        matched += matches
    return list(dict.fromkeys(matched))


def assess_freshness(
    names: Sequence[str], graph: Graph, scope: Scope, plan_inputs: PlanInputs, sql: Statements
) -> tuple[list[SourceStatus], list[NewSnapshot]]:
    """Returns each named source's status, and the snapshots that only note when a tolerated move was first seen."""
    ledger = Ledger(graph, plan_inputs, (), sql.traits.fold)
    propagation = Propagation(graph, ledger, Columns(graph, plan_inputs, sql))
    unconsumed: dict[str, dict[str, list[Change]]] = {name: {} for name in names}  # By source, and then by reader.
    for node in scope.nodes:
        sources = [name for name in ledger.live_inputs(node) if name in unconsumed]
        if sources and node.holds_rows and node.name in scope.selected:
            for name, changes in _find_unconsumed(node, sources, plan_inputs, propagation):
                unconsumed[name][node.name] = changes
    statuses = [_make_status(name, unconsumed[name], graph, plan_inputs, ledger) for name in names]
    waiting = [new for new in ledger.new_snapshots if new.snapshot.waiting and not new.changes]
    return statuses, waiting


def _find_unconsumed(
    node: Node, sources: list[str], plan_inputs: PlanInputs, propagation: Propagation
) -> Iterator[tuple[str, list[Change]]]:
    """Yields each of the sources that a model is behind, with the changes that it has yet to consume."""
    node_state = plan_inputs.node_state(node.name)
    if node_state.borrowed:
        return
    if node_state.built is None:
        for name in sources:
            yield name, [Change("data")]
        return
    positions = node_state.built.input_positions
    arrivals = propagation.trace_changes(node, positions, node_state.pending_work)
    origins = {arrival.origin for arrival in arrivals if propagation.follows(node, arrival)}
    for name in origins.intersection(sources):
        changes = list(propagation.ledger.list_changes_since(name, positions))
        for pending_work in node_state.pending_work:
            if pending_work.source == name:
                changes += pending_work.changes
        yield name, changes


def _make_status(
    name: str, changes_by_reader: dict[str, list[Change]], graph: Graph, plan_inputs: PlanInputs, ledger: Ledger
) -> SourceStatus:
    observation = plan_inputs.observations[name]
    snapshot = ledger.snapshot(name) if observation.snapshot else None
    changes = [change for reader_changes in changes_by_reader.values() for change in reader_changes]
    source = graph.sources[name]
    return SourceStatus(
        name=name,
        method="files" if source.files and source.settings.snapshot == "auto" else source.settings.snapshot,
        state=_classify(observation, snapshot, readers_behind=bool(changes_by_reader)),
        token=snapshot.stamp if snapshot else None,
        partitions=_list_partitions(snapshot, changes),
        readers=tuple(changes_by_reader),
        seconds=observation.seconds,
        error=str(observation.error) if observation.error else None,
    )


def _classify(observation: Observation, snapshot: Snapshot | None, *, readers_behind: bool) -> State:
    if snapshot is None:
        return "failed" if observation.error else "unobservable"
    if readers_behind:
        return "moved"
    return "waiting" if snapshot.waiting else "current"


def _list_partitions(snapshot: Snapshot | None, changes: list[Change]) -> tuple[str, ...]:
    """Returns the keys of the partitions that changed, or none if any change could be anywhere."""
    if snapshot is None or snapshot.axis is None or not all(change.within for change in changes):
        return ()
    spans = Spans.union(change.within[0].spans for change in changes)
    return tuple(key_ranges(spans, snapshot.axis)) if spans else ()
