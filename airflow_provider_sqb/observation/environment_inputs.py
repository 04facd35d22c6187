"""Gathers what planning an environment needs: its own situation, and prod's. It only reads."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.observation.inputs import OBSERVERS, observed_sources, relations_of, without_newcomers
from airflow_provider_sqb.observation.sources import observe_source
from airflow_provider_sqb.partitions.spans import NOTHING
from airflow_provider_sqb.plan.start_records import Branch
from airflow_provider_sqb.planning.environments.mirrors import taken_over, wanted_of_prod
from airflow_provider_sqb.planning.environments.planner import EnvironmentInputs
from airflow_provider_sqb.planning.inputs.plan_inputs import Observation, PlanInputs, wanted_records
from airflow_provider_sqb.planning.inputs.scope import Scope
from airflow_provider_sqb.project.environments import PROD, relation_in, schema_in
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.environments import ACTIVITY
from airflow_provider_sqb.state.records import Namespace, NodeState
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.interrupts import cancelling
from airflow_provider_sqb.warehouses.snapshot import SnapshotMethod
from airflow_provider_sqb.warehouses.transaction import Transaction


def gather_environment_inputs(
    backend: Backend,
    graph: Graph,
    scope: Scope,
    namespace: Namespace,
    prod: PlanInputs,
    *,
    takes_over: str | None,
    refresh: bool,
) -> EnvironmentInputs:
    """`prod` has seen no source yet. Without `refresh`, a source that can be pinned stays as the environment has it."""
    backend = backend.for_reading()
    warehouse, environment = backend.warehouse, namespace.environment

    def stored(store: Store) -> EnvironmentInputs:
        known = store.environments() if store.exists() else {}
        _refuse_collision(warehouse, namespace, known)
        node_states, branch = store.all_node_states() if store.exists() else {}, None
        if takes_over and environment not in known:
            if takes_over not in known:
                raise UsageError(
                    f"There is no environment `{takes_over}` to take over. Known: {', '.join(known) or 'none'}."
                )
            store = store.of(takes_over)
            theirs = {name: node_state for name, node_state in store.all_node_states().items() if name != ACTIVITY}
            branch = Branch(takes_over, sum(node_state.seq for node_state in theirs.values()))
            node_states |= {name: taken_over(node_state) for name, node_state in theirs.items()}
        last = {name: prod.node_state(name).snapshot for name in graph.sources if name not in node_states}
        seeds = {name: NodeState(name, snapshot=snapshot) for name, snapshot in last.items() if snapshot}
        records = store.records(set(wanted_records(scope.nodes, node_states, {})))
        ours = replace(
            prod, namespace=namespace, node_states=node_states | seeds, records=records, renames={}, versioned=True
        )
        theirs_since = store.of(PROD).records(set(wanted_of_prod(ours, prod)) - prod.records.keys())
        return EnvironmentInputs(
            ours, replace(prod, records={**prod.records, **theirs_since}), frozenset(), frozenset(seeds), branch
        )

    def with_catalog(tx: Transaction, found: EnvironmentInputs) -> EnvironmentInputs:
        placed = [(node, relation_in(node.relation, environment)) for node in graph.nodes.values()]
        relations = {each for node, view in placed for each in (view, *relations_of(node, found.ours))}
        functions = [view for node, view in placed if node.kind == "function"]
        catalog = {**prod.catalog, **warehouse.catalog(tx, relations - prod.catalog.keys())}
        routines = {*prod.routines, *(warehouse.routines(tx, functions) if functions else ())}
        return replace(found, ours=replace(found.ours, catalog=catalog, routines=routines))

    with warehouse.connected(), ThreadPoolExecutor(OBSERVERS) as pool, cancelling(warehouse, pool):
        found = pool.submit(backend.then, namespace, stored, with_catalog).result()
        views = [relation_in(node.relation, environment) for node in graph.nodes.values()]
        found = replace(found, ours=pool.submit(without_newcomers, backend, found.ours, views).result())
        names = observed_sources(scope)
        pinned = {} if refresh else {n: s for n in set(names) - found.seeded if (s := _pinned(graph, found.ours, n))}
        live = [name for name in names if name not in pinned]
        seen = dict(zip(live, pool.map(lambda name: _both(warehouse, graph, found, name), live), strict=True))
    for name, pair in seen.items():
        if error := next((each.error for each in pair if each.error and each.error.retryable), None):
            raise type(error)(f"The source `{name}` cannot be observed just now: {error}")
    return replace(
        found,
        ours=replace(
            found.ours, observations={**prod.observations, **pinned, **{n: pair[0] for n, pair in seen.items()}}
        ),
        prod=replace(found.prod, observations={**prod.observations, **{n: pair[1] for n, pair in seen.items()}}),
        pinned=frozenset(pinned),
    )


def _refuse_collision(warehouse: Warehouse, namespace: Namespace, known: Collection[str]) -> None:
    def schema(environment: str) -> str:
        return warehouse.sql.traits.fold(schema_in(namespace.schema, environment))

    ours = namespace.environment
    if other := next((each for each in (PROD, *known) if each != ours and schema(each) == schema(ours)), None):
        raise UsageError(
            f"The environments `{ours}` and `{other}` would share the schema {schema(ours)}. Rename this one."
        )


def _pinned(graph: Graph, ours: PlanInputs, name: str) -> Observation | None:
    snapshot, relation = ours.node_state(name).snapshot, graph.sources[name].relation
    entry = ours.catalog.get(relation) if relation else None
    if not (snapshot and snapshot.version and entry and entry.columns == snapshot.columns):
        return None
    return Observation(snapshot, SnapshotMethod(entry.relation, from_metadata=True), NOTHING)


def _both(warehouse: Warehouse, graph: Graph, found: EnvironmentInputs, name: str) -> tuple[Observation, Observation]:
    """A look can depend on the one before. Prod's comes second, so that it misses nothing that ours has."""
    source = graph.sources[name]
    ours = observe_source(warehouse, source, found.ours)
    scanned = ours.method and not ours.method.from_metadata and not source.settings.snapshot_window
    alike = scanned or found.ours.node_state(name).snapshot == found.prod.node_state(name).snapshot
    return ours, ours if alike else observe_source(warehouse, source, found.prod)
