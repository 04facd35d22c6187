"""Gathers what planning needs from the warehouse. It only reads."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from airflow_provider_sqb import clock
from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.observation.offline_builds import with_expired_history, with_real_tables, with_unknown_inputs
from airflow_provider_sqb.observation.sources import needs_warehouse, observe_source
from airflow_provider_sqb.partitions.axis import Kind
from airflow_provider_sqb.planning.inputs.plan_inputs import Observation, PlanInputs, wanted_records
from airflow_provider_sqb.planning.inputs.renames import as_renamed, pending_renames
from airflow_provider_sqb.planning.inputs.scope import Scope
from airflow_provider_sqb.planning.inputs.source_axes import source_axes
from airflow_provider_sqb.planning.offline.recorded_inputs import as_recorded, declared, seen_columns
from airflow_provider_sqb.planning.offline.type_guesses import TypeGuesses
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.records import Namespace
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.interrupts import cancelling
from airflow_provider_sqb.warehouses.snapshot import Snapshot
from airflow_provider_sqb.warehouses.transaction import Transaction

OBSERVERS = 4


def gather_inputs(
    backend: Backend,
    graph: Graph,
    scope: Scope,
    namespace: Namespace,
    overwrite: bool,
    only: Sequence[str] | None = None,
    *,
    virtual: bool = False,
    observe: bool = True,
) -> PlanInputs:
    """State comes first and sources second, so a snapshot is never older than the record it is compared with."""
    backend = backend.for_reading()
    warehouse, stored = backend.warehouse, partial(_stored, graph, scope, namespace, overwrite)

    def read() -> PlanInputs:
        if only is not None and not any(needs_warehouse(graph.sources[name]) for name in only):
            plan_inputs = backend.with_store(namespace, stored)
            last = ((name, plan_inputs.node_state(name).snapshot) for name in only)
            return replace(plan_inputs, source_axes={name: seen.axis for name, seen in last if seen and seen.axis})
        plan_inputs = backend.then(namespace, stored, partial(_with_catalog, warehouse, graph, scope))
        plan_inputs = without_newcomers(backend, plan_inputs, [node.relation for node in graph.nodes.values()])
        return replace(plan_inputs, source_axes=source_axes(graph, plan_inputs, warehouse.sql))

    names = (observed_sources(scope) if only is None else only) if observe else ()
    with warehouse.connected(), ThreadPoolExecutor(OBSERVERS) as pool, cancelling(warehouse, pool):
        plan_inputs = pool.submit(read).result()
        seen = pool.map(lambda name: observe_source(warehouse, graph.sources[name], plan_inputs), names)
        plan_inputs = replace(
            plan_inputs, observations={**dict(zip(names, seen, strict=True)), **plan_inputs.observations}
        )
    return replace(with_expired_history(plan_inputs, graph), versioned=virtual)


def gather_offline_inputs(
    backend: Backend, graph: Graph, scope: Scope, namespace: Namespace, kinds: Mapping[str, Kind]
) -> PlanInputs:
    """From state and the project's files. Only a source that needs no warehouse is observed."""
    warehouse = backend.warehouse
    stored = backend.with_store(namespace, partial(_stored, graph, scope, namespace, False))
    sources = [graph.sources[name] for name in observed_sources(scope)]
    # The first look at such a source tells its types, from which its partitions follow.
    new = (s for s in sources if not needs_warehouse(s) and not seen_columns(s, stored))
    stored = replace(stored, observations={source.name: observe_source(warehouse, source, stored) for source in new})
    plan_inputs = as_recorded(stored, TypeGuesses(graph, stored.node_states, kinds), scope.request.start, warehouse.sql)
    bare = replace(plan_inputs, catalog={})
    seen = {
        s.name: declared(s, plan_inputs) if needs_warehouse(s) else observe_source(warehouse, s, bare) for s in sources
    }
    return replace(plan_inputs, observations={name: observation for name, observation in seen.items() if observation})


def _stored(graph: Graph, scope: Scope, namespace: Namespace, overwrite: bool, store: Store) -> PlanInputs:
    found = with_unknown_inputs(store.all_node_states()) if store.exists() else {}
    renames = pending_renames(graph, found)
    node_states = as_renamed(found, renames)
    records = store.records(set(wanted_records(scope.nodes, node_states, renames)))
    return PlanInputs(namespace, clock.now(), node_states, records, {}, {}, renames=renames, overwrite=overwrite)


def _with_catalog(
    warehouse: Warehouse, graph: Graph, scope: Scope, tx: Transaction, plan_inputs: PlanInputs
) -> PlanInputs:
    made = [(node, each) for node in graph.nodes.values() for each in relations_of(node, plan_inputs)]
    relations = {relation for _, relation in made} | {s.relation for s in graph.sources.values() if s.relation}
    ours = [relation for node, relation in made if node.kind == "function"]
    if not warehouse.sql.stores_functions:  # only state can say that one was made
        ours = [relation for relation in ours if relation in plan_inputs.owners]
    foreign = {call for node in scope.observed for call in node.foreign_calls}
    calls = {call for node in graph.nodes.values() for call in node.facts.calls}
    functions, catalog = warehouse.functions(tx, calls) if calls else {}, warehouse.catalog(tx, relations)
    for node in graph.nodes.values():
        # A move that landed and was never recorded is planned again, and its step finds where the table is.
        node_state = plan_inputs.node_state(node.name)
        if (
            node_state.built
            and node_state.intent
            and (moved := [catalog[r] for r in node_state.intent.places if r in catalog])
        ):
            catalog.setdefault(node_state.built.relation, moved[0])
    return replace(
        with_real_tables(replace(plan_inputs, catalog=catalog), graph, tx, warehouse.sql),
        observations={
            f"{name}()": Observation(None if function.body is None else Snapshot(digest(function.body)))
            for name, function in functions.items()
            if function.defined and name in foreign
        },
        routines=warehouse.routines(tx, ours) if ours else (),
        behaviours={name: function.behaviour for name, function in functions.items()},
    )


def without_newcomers(backend: Backend, plan_inputs: PlanInputs, places: Sequence[Relation]) -> PlanInputs:
    """Less what another run made after state was read, which would look like someone else's. Steps find that out."""
    if backend.state_in_warehouse:
        return plan_inputs
    strangers = {each for each in places if each in plan_inputs.catalog or each in plan_inputs.routines}
    if not (strangers := strangers - plan_inputs.owners.keys()):
        return plan_inputs
    node_states = backend.with_store(
        plan_inputs.namespace, lambda store: store.all_node_states() if store.exists() else {}
    )
    new = strangers & replace(plan_inputs, node_states=node_states).owners.keys()
    catalog = {relation: entry for relation, entry in plan_inputs.catalog.items() if relation not in new}
    return replace(plan_inputs, catalog=catalog, routines=set(plan_inputs.routines) - new)


def observed_sources(scope: Scope) -> list[str]:
    audited = (name for audit in scope.audits for name in (audit.file.sources if audit.file else ()))
    return sorted({*(name for node in scope.observed for name in node.sources), *audited})


def relations_of(node: Node, plan_inputs: PlanInputs) -> list[Relation]:
    """Wherever it is, was or may come to be."""
    node_state = plan_inputs.node_state(node.name)
    returnable = (each for each in node_state.retired if each.built)
    return [
        each.relation for each in (node, node_state.built, node_state.shadow, node_state.intent, *returnable) if each
    ]
