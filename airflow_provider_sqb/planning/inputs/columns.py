"""The columns that each input will have when a step runs, and the lineage that follows from them."""

from msgspec import structs

from airflow_provider_sqb.analysis.flows import Lineage
from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.state.records import Built
from airflow_provider_sqb.warehouses.sql.statements import Statements

Shape = tuple[str, ...] | None


class Columns:
    """Lineage is worked out only for the models that a change comes near."""

    def __init__(self, graph: Graph, plan_inputs: PlanInputs, sql: Statements) -> None:
        self._graph, self._plan_inputs = graph, plan_inputs
        self._traits = structs.replace(sql.traits, functions=dict(plan_inputs.behaviours))
        self.fold = sql.traits.fold
        self._foreseen: dict[str, Shape] = {}
        self._rigid_views, self._retyped = sql.rigid_views, set[str]()
        self._lineages: dict[str, Lineage] = {}

    def present(self, name: str) -> Shape:
        if name in self._graph.nodes:
            built = self._plan_inputs.node_state(name).built
            return tuple(column.name for column in built.columns) if built else None
        return self._plan_inputs.source_columns(self._graph.sources.get(name))

    def of(self, name: str) -> Shape:
        return self._foreseen[name] if name in self._foreseen else self.present(name)

    def foresee(self, node: Node, *, needed: bool = True) -> None:
        """Notes that a step may give a model other columns."""
        self._foreseen[node.name] = self.lineage(node).names if needed else None

    def foresee_in_place(self, node: Node) -> None:
        """Likewise for a step that keeps the table, whose columns follow `on_schema_change`."""
        present, new, policy = self.present(node.name) or (), self.lineage(node).names, node.settings.on_schema_change
        if policy in ("ignore", "fail") or (
            new is None and self._plan_inputs.built_definition(node) is node.definition
        ):
            return
        had, has = set(map(self.fold, present)), set(map(self.fold, new or ()))
        kept = (name for name in present if policy == "append_new_columns" or self.fold(name) in has)
        self._foreseen[node.name] = new and (*kept, *(name for name in new if self.fold(name) not in had))

    def types(self, name: str) -> str:
        """A digest of an input's columns as they are now."""
        return digest(self._typed(name))

    def foresee_types(self, node: Node, *, edited: bool) -> None:
        """Notes that a step may give a model's columns other types."""
        if self._rigid_views and (edited or any(map(self._may_be_retyped, node.parents + node.sources))):
            self._retyped.add(node.name)

    def upsetting(self, view: Node, built: Built) -> list[str]:
        """The inputs whose types may no longer be those that a view was made with, where that breaks it."""
        inputs = view.parents + view.sources if self._rigid_views else ()
        return [n for n in inputs if n in self._retyped or built.input_types.get(n, self.types(n)) != self.types(n)]

    def _may_be_retyped(self, name: str) -> bool:
        last = self._plan_inputs.node_state(name).snapshot
        return name in self._retyped or bool(last and last.columns and last.columns != self._typed(name))

    def _typed(self, name: str) -> tuple[Column, ...]:
        built, source = self._plan_inputs.node_state(name).built, self._graph.sources.get(name)
        entry = self._plan_inputs.catalog.get(source.relation) if source and source.relation else None
        return entry.columns if entry else built.columns if built else ()

    def type_of(self, name: str, column: str) -> str:
        """As it is in the warehouse now. Empty if it is not there."""
        return next((each.type for each in self._typed(name) if self.fold(each.name) == column), "")

    def recipe(self, node: Node) -> str:
        return digest(
            node.fingerprint, node.settings.ordered_by, node.settings.grain, node.settings.timezone, self.read_by(node)
        )

    def read_by(self, node: Node) -> dict[str, Shape]:
        return {name: self.of(name) for name in (*node.parents, *node.sources)}

    def lineage(self, node: Node) -> Lineage:
        if node.name not in self._lineages:
            self._lineages[node.name] = self.lineage_of(node.definition, self.read_by(node))
        return self._lineages[node.name]

    def lineage_of(self, definition: Definition, columns: dict[str, Shape]) -> Lineage:
        return self._graph.analyst.lineage(definition, columns, self._traits)
