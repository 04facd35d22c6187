"""Observes sources and compares them with what their readers have consumed, without making a plan."""

from collections.abc import Sequence

from airflow_provider_sqb.execution import start
from airflow_provider_sqb.observation.inputs import gather_inputs
from airflow_provider_sqb.plan.request import Request
from airflow_provider_sqb.planning.inputs.scope import resolve_scope
from airflow_provider_sqb.planning.staleness.freshness import SourceStatus, assess_freshness, match_sources
from airflow_provider_sqb.workspace.connections import Connections
from airflow_provider_sqb.workspace.environment import EnvironmentChoice


def check_freshness(
    connections: Connections,
    environment: EnvironmentChoice,
    patterns: Sequence[str],
    request: Request,
    *,
    remember: bool,
) -> list[SourceStatus]:
    """Returns the status of each source that matches a pattern and that a selected model reads.

    With `remember`, state notes when a move inside `lag_tolerance` was first seen.
    """
    graph = connections.compile_graph()
    scope = resolve_scope(request, graph)
    names = match_sources(patterns, graph, scope)
    backend = connections.backend
    with backend.connected():
        plan_inputs = gather_inputs(backend, graph, scope, environment.namespace, overwrite=False, only=names)
        statuses, waiting = assess_freshness(names, graph, scope, plan_inputs, backend.warehouse.sql)
        start.remember(backend, environment.namespace, waiting if remember else ())
    graph.analyst.save()
    return statuses
