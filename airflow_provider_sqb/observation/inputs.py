"""Gathers what planning needs from the warehouse. It only reads."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from airflow_provider_sqb import clock
from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.observation.offline_builds import with_expired_history, with_real_tables, with_unknown_inputs
from airflow_provider_sqb.observation.sources import needs_warehouse, sight
from airflow_provider_sqb.partitions.axis import Kind
from airflow_provider_sqb.planning.inputs.plan_inputs import Sighting, Situation, wanted_records
from airflow_provider_sqb.planning.inputs.renames import as_renamed, pending_renames
from airflow_provider_sqb.planning.inputs.scope import Scope
from airflow_provider_sqb.planning.inputs.source_axes import source_axes
from airflow_provider_sqb.planning.offline.recorded_inputs import as_recorded, declared, seen_columns
from airflow_provider_sqb.planning.offline.type_guesses import Foresight
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.records import Namespace
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.interrupts import cancelling
from airflow_provider_sqb.warehouses.snapshot import Snapshot
from airflow_provider_sqb.warehouses.transaction import Transaction

OBSERVERS = 4


def survey(
    backend: Backend,
    graph: Graph,
    scope: Scope,
    namespace: Namespace,
    overwrite: bool,
    only: Sequence[str] | None = None,
    *,
    virtual: bool = False,
    observe: bool = True,
) -> Situation:
    """State comes first and sources second, so a snapshot is never older than the record it is compared with."""
    backend = backend.for_reading()
    warehouse, stored = backend.warehouse, partial(_stored, graph, scope, namespace, overwrite)

    def read() -> Situation:
        if only is not None and not any(needs_warehouse(graph.sources[name]) for name in only):
            situation = backend.with_store(namespace, stored)
            last = ((name, situation.head(name).snapshot) for name in only)
            return replace(situation, source_axes={name: seen.axis for name, seen in last if seen and seen.axis})
        situation = backend.then(namespace, stored, partial(_with_catalog, warehouse, graph, scope))
        situation = without_newcomers(backend, situation, [node.relation for node in graph.nodes.values()])
        return replace(situation, source_axes=source_axes(graph, situation, warehouse.sql))

    names = (observed_sources(scope) if only is None else only) if observe else ()
    with warehouse.held(), ThreadPoolExecutor(OBSERVERS) as pool, cancelling(warehouse, pool):
        situation = pool.submit(read).result()
        seen = pool.map(lambda name: sight(warehouse, graph.sources[name], situation), names)
        situation = replace(situation, sightings={**dict(zip(names, seen, strict=True)), **situation.sightings})
    return replace(with_expired_history(situation, graph), versioned=virtual)


def survey_offline(
    backend: Backend, graph: Graph, scope: Scope, namespace: Namespace, kinds: Mapping[str, Kind]
) -> Situation:
    """From state and the project's files. Only a source that needs no warehouse is observed."""
    warehouse = backend.warehouse
    stored = backend.with_store(namespace, partial(_stored, graph, scope, namespace, False))
    sources = [graph.sources[name] for name in observed_sources(scope)]
    # The first look at such a source tells its types, from which its partitions follow.
    new = (s for s in sources if not needs_warehouse(s) and not seen_columns(s, stored))
    stored = replace(stored, sightings={source.name: sight(warehouse, source, stored) for source in new})
    situation = as_recorded(stored, Foresight(graph, stored.heads, kinds), scope.request.start, warehouse.sql)
    bare = replace(situation, catalog={})
    seen = {s.name: declared(s, situation) if needs_warehouse(s) else sight(warehouse, s, bare) for s in sources}
    return replace(situation, sightings={name: sighting for name, sighting in seen.items() if sighting})


def _stored(graph: Graph, scope: Scope, namespace: Namespace, overwrite: bool, store: Store) -> Situation:
    found = with_unknown_inputs(store.all_heads()) if store.exists() else {}
    renames = pending_renames(graph, found)
    heads = as_renamed(found, renames)
    records = store.records(set(wanted_records(scope.nodes, heads, renames)))
    return Situation(namespace, clock.now(), heads, records, {}, {}, renames=renames, overwrite=overwrite)


def _with_catalog(warehouse: Warehouse, graph: Graph, scope: Scope, tx: Transaction, situation: Situation) -> Situation:
    made = [(node, each) for node in graph.nodes.values() for each in relations_of(node, situation)]
    relations = {relation for _, relation in made} | {s.relation for s in graph.sources.values() if s.relation}
    ours = [relation for node, relation in made if node.kind == "function"]
    if not warehouse.sql.stores_functions:  # only state can say that one was made
        ours = [relation for relation in ours if relation in situation.owners]
    foreign = {call for node in scope.observed for call in node.foreign_calls}
    calls = {call for node in graph.nodes.values() for call in node.facts.calls}
    functions, catalog = warehouse.functions(tx, calls) if calls else {}, warehouse.catalog(tx, relations)
    for node in graph.nodes.values():
        # A move that landed and was never recorded is planned again, and its step finds where the table is.
        head = situation.head(node.name)
        if head.built and head.intent and (moved := [catalog[r] for r in head.intent.places if r in catalog]):
            catalog.setdefault(head.built.relation, moved[0])
    return replace(
        with_real_tables(replace(situation, catalog=catalog), graph, tx, warehouse.sql),
        sightings={
            f"{name}()": Sighting(None if function.body is None else Snapshot(digest(function.body)))
            for name, function in functions.items()
            if function.defined and name in foreign
        },
        routines=warehouse.routines(tx, ours) if ours else (),
        behaviours={name: function.behaviour for name, function in functions.items()},
    )


def without_newcomers(backend: Backend, situation: Situation, places: Sequence[Relation]) -> Situation:
    """Less what another run made after state was read, which would look like someone else's. Steps find that out."""
    if backend.together:
        return situation
    strangers = {each for each in places if each in situation.catalog or each in situation.routines}
    if not (strangers := strangers - situation.owners.keys()):
        return situation
    heads = backend.with_store(situation.namespace, lambda store: store.all_heads() if store.exists() else {})
    new = strangers & replace(situation, heads=heads).owners.keys()
    catalog = {relation: entry for relation, entry in situation.catalog.items() if relation not in new}
    return replace(situation, catalog=catalog, routines=set(situation.routines) - new)


def observed_sources(scope: Scope) -> list[str]:
    audited = (name for audit in scope.audits for name in (audit.file.sources if audit.file else ()))
    return sorted({*(name for node in scope.observed for name in node.sources), *audited})


def relations_of(node: Node, situation: Situation) -> list[Relation]:
    """Wherever it is, was or may come to be."""
    head = situation.head(node.name)
    returnable = (each for each in head.retired if each.built)
    return [each.relation for each in (node, head.built, head.shadow, head.intent, *returnable) if each]
