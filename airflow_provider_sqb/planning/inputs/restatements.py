"""Turns a restatement into debts, which the plan treats as owed already."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import SqbError, UsageError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.keys import parse_interval, parse_keys
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.plan.request import Restatement
from airflow_provider_sqb.plan.start_records import PlannedRestatement
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.inputs.scope import Scope
from airflow_provider_sqb.state.changes import Change, Extent
from airflow_provider_sqb.state.records import PendingWork
from airflow_provider_sqb.warehouses.sql.statements import Statements


def restated_names(restatement: Restatement, graph: Graph) -> list[str]:
    """The sources, and then the models that hold rows."""
    names: list[str] = []
    for selector in restatement.models:
        for term in [selector] if selector in graph.nodes else selector.split():
            names += _matching(term, graph)
    if not names:
        raise SqbError(
            f"`{' '.join(restatement.models)}` names nothing that holds rows. Restate a view's inputs or readers."
        )
    return list(dict.fromkeys(names))


def select_restated(restatement: Restatement, graph: Graph) -> tuple[str, ...]:
    """Returns the restated models, and every model downstream of them or of a restated source."""
    nearest: set[str] = set()
    for name in restated_names(restatement, graph):
        if name in graph.nodes:
            nearest.add(name)
        else:
            nearest.update(graph.children[name])
    return tuple(sorted(graph.downstream(nearest)))


def _matching(term: str, graph: Graph) -> list[str]:
    sources = [name for name in graph.sources if term not in graph.nodes and fnmatchcase(name.lower(), term.lower())]
    try:
        return [*sources, *(name for name in graph.select([term]) if graph.nodes[name].holds_rows)]
    except SqbError:
        if sources:
            return sources
        raise


def planned_restatements(
    graph: Graph, scope: Scope, plan_inputs: PlanInputs, sql: Statements
) -> Iterator[PlannedRestatement]:
    restatement = scope.request.restate
    if restatement is None:
        return
    for name in restated_names(restatement, graph) if restatement.models else _by_time(graph, scope, plan_inputs):
        node, node_state = graph.nodes.get(name), plan_inputs.node_state(name)
        if node and node.settings.disable_restatement:
            raise SqbError(f"{node.path}: `{name}` has `disable_restatement true`. Leave it out, or remove that key.")
        axis = plan_inputs.axis(node) if node else plan_inputs.source_axes.get(name)
        spans = _spans(
            restatement,
            name,
            axis,
            whole=bool(node and not node.settings.keeps_rows),
            unbuilt=bool(node and not node_state.built),
        )
        change = Change("restatement")
        if axis and spans is not None:
            spans = spans if node and not node.settings.partitioned else axis.cover(spans)
            change = change.confined(Extent(sql.traits.fold(axis.column), axis.line, spans))
        identity = digest(
            name, restatement.token or node_state.seq, restatement.partitions, restatement.start, restatement.end
        )
        if identity not in node_state.restated and (node_state.built or not node):
            pending_work = PendingWork(id=identity, reason="restated", spans=spans, axis=axis, changes=(change,))
            yield PlannedRestatement(name=name, pending_work=pending_work, source=node is None)


def _by_time(graph: Graph, scope: Scope, plan_inputs: PlanInputs) -> list[str]:
    nodes = (node for node in scope.nodes if node.name in scope.selected and not node.settings.disable_restatement)
    nodes = (node for node in nodes if not plan_inputs.node_state(node.name).borrowed)
    return [node.name for node in nodes if (axis := plan_inputs.axis(node)) and axis.line == "time"]


def _spans(restatement: Restatement, name: str, axis: Axis | None, *, whole: bool, unbuilt: bool) -> Spans | None:
    """None for all of it. Keys are checked even where there is nothing to apply them to."""
    if restatement.partitions is None and not (restatement.start or restatement.end):
        return None
    if axis is None and not (whole or unbuilt):
        raise UsageError(f"`{name}` has no partitions. Restate all of it, or give it a `partition_column`.")
    written = restatement.partitions or restatement.start or restatement.end or ""
    along = axis or any_axis(written)
    if restatement.partitions is not None:
        spans = parse_keys(restatement.partitions, along)
    else:
        spans = parse_interval(restatement.start, restatement.end, along)
    return spans if axis else None


def any_axis(written: str) -> Axis:
    """One on which such a key or bound could lie, for checking its form."""
    return (
        Axis("the key", "zoned", "day")
        if "-" in written.lstrip("-")[:5] or not written[-1:].isdigit()
        else Axis("the key", "number", 1)
    )


def with_restatements(plan_inputs: PlanInputs, restatements: list[PlannedRestatement]) -> PlanInputs:
    node_states = dict(plan_inputs.node_states)
    for restatement in restatements:
        if not restatement.source:
            node_states[restatement.name] = structs.replace(
                node_states[restatement.name],
                pending_work=(*node_states[restatement.name].pending_work, restatement.pending_work),
            )
    return replace(plan_inputs, node_states=node_states)
