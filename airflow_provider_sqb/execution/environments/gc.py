"""Drops garbage. State lists it as doomed before any of it goes, so an interruption forgets nothing."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.errors import TransientError, UsageError, WarehouseError, did_you_mean
from airflow_provider_sqb.execution.environments.activity import running
from airflow_provider_sqb.planning.environments.garbage import Collected, Dropped, Garbage, made_for
from airflow_provider_sqb.project.environments import PROD, versions_schema
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.environments import ACTIVITY, Activity
from airflow_provider_sqb.state.records import Namespace, NodeState, Retired
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.transaction import Transaction

Doomed = dict[str, list[Retired]]


@dataclass(frozen=True)
class Collector:
    backend: Backend
    namespace: Namespace
    ttl: timedelta
    named: Collection[str]
    models: Collection[str] | None
    """The names that the project still has a use for, if the tables of all others are to go."""
    sources: Collection[Relation] = ()
    """What the project reads. A removed model's table may be among them."""

    def collect(self, *, dry_run: bool) -> Collected:
        backend = self.backend.for_reading() if dry_run else self.backend
        garbage, doomed = backend.with_store(self.namespace, partial(self._doom, dry_run=dry_run))
        kept = list(garbage.kept())
        there = self._there(doomed, kept, dry_run=dry_run)
        refusals = {} if dry_run else self._drop(there)
        kept += (f"{relation} stays until the next `gc`: {error}" for relation, error in refusals.items())
        for environment, retired in () if dry_run else doomed.items():
            settled = {each.relation for each in retired} - refusals.keys()
            if environment in garbage.gone:
                self._drop_schemas({relation.schema for relation in settled})
            self.backend.with_store(structs.replace(self.namespace, environment=environment), partial(_forget, settled))
        dropped = (each for relation, each in there.items() if relation not in refusals)
        return Collected(environments=tuple(garbage.ending), relations=tuple(dropped), kept=tuple(kept))

    def _doom(self, store: Store, *, dry_run: bool) -> tuple[Garbage, Doomed]:
        exists = store.exists()
        live = store.environments() if exists else {}
        if unknown := [name for name in self.named if name not in live or name == PROD]:
            known = [name for name in live if name != PROD]
            remedy = did_you_mean(unknown[0], known, f"Known: {', '.join(known) or 'none'}.")
            raise UsageError(f"There is no environment `{unknown[0]}` to drop. {remedy}")
        names = sorted({PROD, *store.environments(dropped=True)}) if exists else []
        for name in () if dry_run else names:
            store.of(name).lock(ACTIVITY)
        node_states = {name: store.of(name).all_node_states() for name in names}
        activities = ((name, node_states[name].get(ACTIVITY, NodeState(ACTIVITY)).activity) for name in names)
        busy = [name for name, activity in activities if activity and running(store.of(name), activity)]
        built = (node_state for node_state in node_states.get(PROD, {}).values() if node_state.built)
        unused = (node_state for node_state in built if self.models is not None and node_state.name not in self.models)
        removed = [node_state.name for node_state in unused if not self._is_read(node_state)]
        garbage = Garbage(node_states, busy, clock.now(), self.ttl, self.named, removed)
        doomed = {name: garbage.doomed(name) for name in names}
        for name in () if dry_run else names:
            _record(store.of(name), garbage, doomed[name])
        return garbage, {name: retired for name, retired in doomed.items() if retired}

    def _is_read(self, node_state: NodeState) -> bool:
        read = {str(relation).lower() for relation in self.sources}
        made = (str(each.relation).lower() for each in made_for(node_state, clock.now()))
        return any(source == name or source.endswith(f".{name}") for name in made for source in read)

    def _there(self, doomed: Doomed, kept: list[str], *, dry_run: bool) -> dict[Relation, Dropped]:
        """What is left to drop. Branches may both list a table, and an environment may have been built again."""
        warehouse, found = self.backend.warehouse, dict[Relation, Dropped]()
        listed = [(environment, each) for environment, retired in doomed.items() for each in retired]
        if not listed:
            return found
        present = warehouse.atomically(lambda tx: warehouse.catalog(tx, [each.relation for _, each in listed]))
        used = set() if dry_run else self.backend.with_store(self.namespace, _in_use)
        for environment, each in listed:
            relation = each.relation
            if relation in used or (each.kind != "function" and relation not in present):
                continue
            kind = each.kind if each.kind == "function" else present[relation].kind
            if each.kind == "view" and kind != "view":
                kept.append(f"{relation} stays, since it is no longer the view that this project made.")
            else:
                found.setdefault(relation, Dropped(environment, kind, str(relation)))
        return found

    def _drop(self, doomed: dict[Relation, Dropped]) -> dict[Relation, WarehouseError]:
        """Gives what had to stay. An engine may refuse a relation until its readers are gone, so it goes in rounds."""
        warehouse, refusals = self.backend.warehouse, dict[Relation, WarehouseError]()
        waiting = {
            relation: each.kind for relation, each in sorted(doomed.items(), key=lambda pair: pair[1].kind != "view")
        }

        def drop(relation: Relation, tx: Transaction) -> None:
            if waiting[relation] == "function":
                warehouse.drop_function(tx, relation)
            else:
                tx.write(warehouse.sql.drop(waiting[relation], relation))

        while waiting:
            refusals = {}
            for relation in waiting:
                try:
                    warehouse.atomically(partial(drop, relation))
                except TransientError:
                    raise
                except WarehouseError as error:
                    refusals[relation] = error
            waiting = {relation: waiting[relation] for relation in refusals} if len(refusals) < len(waiting) else {}
        return refusals

    def _drop_schemas(self, schemas: set[str]) -> None:
        warehouse = self.backend.warehouse
        for schema in sorted(schemas) if warehouse.sql.spares_full_schemas else ():
            if schema != versions_schema(self.namespace.schema):
                with suppress(WarehouseError):  # someone keeps more in it
                    warehouse.atomically(partial(Transaction.write, sql=warehouse.sql.drop_schema(schema)))


def _record(store: Store, garbage: Garbage, doomed: list[Retired]) -> None:
    name = store.environment
    activity = garbage.node_states[name][ACTIVITY].activity
    if name in garbage.ending and activity:
        store.erase()
        activity = Activity(generation=activity.generation + 1)
    else:
        for node_state in garbage.after(name).values():
            if store.lock(node_state.name) == garbage.node_states[name][node_state.name]:
                store.save(node_state)
    listed = tuple(Retired(each.relation, each.at, each.kind) for each in doomed)
    store.save(structs.replace(store.lock(ACTIVITY), activity=activity, retired=listed))


def _in_use(store: Store) -> set[Relation]:
    stores = map(store.of, {PROD, *store.environments()})
    node_states = (
        node_state for each in stores for name, node_state in each.all_node_states().items() if name != ACTIVITY
    )
    return {each.relation for node_state in node_states for each in made_for(node_state, clock.now())}


def _forget(relations: set[Relation], store: Store) -> None:
    node_state = store.lock(ACTIVITY)
    store.save(
        structs.replace(
            node_state, retired=tuple(each for each in node_state.retired if each.relation not in relations)
        )
    )
