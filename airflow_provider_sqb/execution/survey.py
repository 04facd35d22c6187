"""Gathers what planning needs from the warehouse. It only reads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from airflow_provider_sqb import clock
from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.execution.sighting import sight
from airflow_provider_sqb.execution.threads import cancelling
from airflow_provider_sqb.planning.renames import as_renamed, pending_renames
from airflow_provider_sqb.planning.scope import Scope
from airflow_provider_sqb.planning.situation import Sighting, Situation, wanted_records
from airflow_provider_sqb.planning.source_axes import source_axes
from airflow_provider_sqb.state.records import Built, Head, Namespace, Shadow
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.snapshots import Snapshot
from airflow_provider_sqb.warehouses.transaction import Transaction

_OBSERVERS = 4


def survey(
    warehouse: Warehouse,
    graph: Graph,
    scope: Scope,
    namespace: Namespace,
    overwrite: bool,
    only: Sequence[str] | None = None,
) -> Situation:
    """State comes first and sources second, so a snapshot is never older than the record it is compared with."""

    def read(tx: Transaction) -> Situation:
        store = Store(warehouse, tx, namespace)
        stored = store.all_heads() if store.exists() else {}
        renames = pending_renames(graph, stored)
        heads = as_renamed(stored, renames)
        made = [
            (node, each.relation) for node in graph.nodes.values() for each in (node, *_builds(heads.get(node.name)))
        ]
        relations = {relation for _, relation in made} | {s.relation for s in graph.sources.values() if s.relation}
        ours = [relation for node, relation in made if node.kind == "function"]
        foreign = {call for node in scope.observed for call in node.foreign_calls}
        calls = {call for node in graph.nodes.values() for call in node.facts.calls}
        functions = warehouse.functions(tx, calls) if calls else {}
        return Situation(
            namespace=namespace,
            now=clock.now(),
            heads=heads,
            records=store.records(set(wanted_records(scope.nodes, heads, renames))),
            catalog=warehouse.catalog(tx, relations),
            sightings={
                f"{name}()": Sighting(None if function.body is None else Snapshot(digest(function.body)))
                for name, function in functions.items()
                if function.defined and name in foreign
            },
            routines=warehouse.routines(tx, ours) if ours else (),
            behaviours={name: function.behaviour for name, function in functions.items()},
            renames=renames,
            overwrite=overwrite,
        )

    names = sorted({name for node in scope.observed for name in node.sources}) if only is None else only
    with ThreadPoolExecutor(_OBSERVERS) as pool, cancelling(warehouse, pool):
        situation = pool.submit(warehouse.atomically, read).result()
        situation = replace(situation, source_axes=source_axes(graph, situation, warehouse.sql))
        seen = pool.map(lambda name: sight(warehouse, graph.sources[name], situation), names)
        return replace(situation, sightings={**dict(zip(names, seen, strict=True)), **situation.sightings})


def _builds(head: Head | None) -> list[Built | Shadow]:
    return [each for each in (head.built, head.shadow) if each] if head else []
