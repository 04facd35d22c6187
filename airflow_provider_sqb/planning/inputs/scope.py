"""Which models a request may build, and which of them it builds even if they are fresh."""

from dataclasses import dataclass

from airflow_provider_sqb.compiler.graph import AuditNode, Graph, Node
from airflow_provider_sqb.compiler.selectors import model_named
from airflow_provider_sqb.plan.request import Request


@dataclass(frozen=True)
class Scope:
    request: Request
    selected: frozenset[str]
    forced: frozenset[str]
    recreated: frozenset[str]
    needed: frozenset[str]
    """Built if they are stale in any way, whatever the scope."""
    spared: frozenset[str]
    """Protected models that a full refresh passes by."""
    nodes: list[Node]
    """The selection and all that is upstream of it, in topological order."""
    observed: list[Node]
    """The models whose sources must be looked at."""
    audits: tuple[AuditNode, ...] = ()
    """Those that read a selected model."""


def scope_of(request: Request, graph: Graph) -> Scope:
    selected = frozenset(graph.select(request.select, request.exclude))
    if request.models:
        selected &= graph.downstream(model_named(graph, name) for name in request.models)
    recreated = selected & {model_named(graph, name) for name in request.recreate}
    spared = frozenset(
        name for name in selected if request.full_refresh and not graph.nodes[name].settings.full_refresh
    )
    upstream = graph.upstream(selected)
    nodes = [node for node in graph.nodes.values() if node.name in upstream]
    observed = upstream if request.observe_upstream else with_their_views(selected, graph)
    whole = len(selected) == len(graph.nodes)
    return Scope(
        audits=tuple(audit for audit in graph.audits if whole or not selected.isdisjoint(audit.inputs)),
        request=request,
        selected=selected,
        forced=(selected - spared if request.forces else frozenset()) | recreated,
        spared=spared,
        recreated=recreated,
        needed=frozenset(),
        nodes=nodes,
        observed=[node for node in nodes if node.name in observed],
    )


def with_their_views(names: frozenset[str], graph: Graph) -> set[str]:
    found = set(names)
    for node in reversed(graph.nodes.values()):
        if node.name in found:
            found.update(name for name in node.parents if not graph.nodes[name].holds_rows)
    return found
