"""How an environment's models differ from prod's."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.errors import UsageError, WarehouseError, option
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.records import Built, Namespace, NodeState
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.comparing import Comparison, RowDiff
from airflow_provider_sqb.warehouses.interrupts import interruptibly
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.transaction import Transaction


class ColumnDiff(Struct, frozen=True):
    name: str
    before: str | None
    after: str | None
    """Its types. None where it is missing."""


class ModelDiff(Struct, frozen=True, kw_only=True):
    name: str
    state: Literal["added", "removed", "changed", "same"]
    columns: tuple[ColumnDiff, ...] = ()
    rows: RowDiff | None = None
    """Compared in the columns that both have. None for a function, or where they could not be read."""
    notes: tuple[str, ...] = ()


class Diff(Struct, frozen=True, kw_only=True):
    environment: str
    models: tuple[ModelDiff, ...]
    """Those that the environment has built for itself, and those that the project no longer has."""


@dataclass(frozen=True)
class Differ:
    backend: Backend
    namespace: Namespace
    graph: Graph
    samples: int

    def diff(self, names: Collection[str] | None) -> Diff:
        """With None, all of them."""
        ours, prods = self.backend.for_reading().with_store(self.namespace, self._node_states)
        return Diff(environment=self.namespace.environment, models=tuple(self._models(ours, prods, names)))

    def _node_states(self, store: Store) -> tuple[dict[str, NodeState], dict[str, NodeState]]:
        name = store.environment
        if name == PROD:
            raise UsageError("`diff` compares an environment with prod. Name one with --env.")
        if not (store.exists() and name in store.environments()):
            raise UsageError(f"The environment `{name}` has never run. Build it: `sqb run {option('--env', name)}`.")
        return store.all_node_states(), store.of(PROD).all_node_states()

    def _models(
        self, ours: dict[str, NodeState], prods: dict[str, NodeState], names: Collection[str] | None
    ) -> Iterator[ModelDiff]:
        nodes, built = (
            self.graph.nodes,
            {name: node_state.built for name, node_state in prods.items() if node_state.built},
        )
        previews = {
            name for name, node_state in ours.items() if node_state.fork and node_state.fork.origin == "preview"
        }
        incomplete = self.graph.downstream(previews)
        for name, node in nodes.items():
            node_state = ours.get(name)
            if (
                node_state
                and node_state.built
                and not (node_state.borrowed or node.is_action)
                and (names is None or name in names)
            ):
                old = next((built[each] for each in (name, *node.settings.migrate_from) if each in built), None)
                yield self._model(name, old, node_state.built, preview=name in previews, incomplete=name in incomplete)
        renamed = {old for node in nodes.values() for old in node.settings.migrate_from}
        for name in sorted(built.keys() - nodes.keys() - renamed) if names is None else ():
            yield ModelDiff(name=name, state="removed")

    def _model(self, name: str, old: Built | None, new: Built, *, preview: bool, incomplete: bool) -> ModelDiff:
        if new.materialized == "function":
            return ModelDiff(
                name=name, state="added" if old is None else "same" if old.definition == new.definition else "changed"
            )
        warehouse, notes = self.backend.warehouse, list[str]()
        if incomplete:
            notes.append(
                "A preview: only its own range is compared."
                if preview
                else "It reads a preview, so rows may be missing."
            )
        try:
            compare = partial(self._compare, name, old, new, preview, notes)
            columns, rows = interruptibly(warehouse, lambda: warehouse.atomically(compare))
        except WarehouseError as error:
            if error.retryable:
                raise
            return ModelDiff(name=name, state="changed", notes=(*notes, f"It cannot be compared: {error}"))
        state: Literal["added", "changed", "same"] = (
            "added" if old is None else "changed" if columns or rows else "same"
        )
        return ModelDiff(name=name, state=state, columns=columns, rows=rows, notes=tuple(dict.fromkeys(notes)))

    def _compare(
        self, name: str, old: Built | None, new: Built, preview: bool, notes: list[str], tx: Transaction
    ) -> tuple[tuple[ColumnDiff, ...], RowDiff]:
        warehouse, sql = self.backend.warehouse, self.backend.warehouse.sql
        before, after = (
            {sql.traits.fold(c.name): c for c in warehouse.columns(tx, b.relation)} if b else {} for b in (old, new)
        )
        common = [(before.get(key, column), column) for key, column in after.items() if key in before or old is None]
        source = sql.relation(old.relation) if old else None
        if source and preview and new.axis and new.extent and sql.traits.fold(new.axis.column) in before:
            held = Spans.between(new.extent[0], new.extent[1] + 1)
            held = new.axis.cover(held) if self.graph.nodes[name].settings.partitioned else held
            source += f" WHERE {ranges.within(sql, new.axis, held)}"
        comparison = Comparison(tx, sql, source, sql.relation(new.relation), common, self.samples)
        spelt = {column.name.lower(): column.name for _, column in common}
        key = [spelt.get(each.lower(), "") for each in self.graph.nodes[name].settings.unique_key]
        rows = comparison.by_key(key) if key and all(key) else None
        if key and rows is None:
            notes.append("Its `unique_key` is missing or not unique on one side, so whole rows are compared.")
        return tuple(_columns(before, after)), comparison.whole() if rows is None else rows


def _columns(before: dict[str, Column], after: dict[str, Column]) -> Iterator[ColumnDiff]:
    for key, column in (before | after).items():
        old, new = (side[key].type if key in side else None for side in (before, after))
        if old != new:
            yield ColumnDiff(column.name, old, new)
