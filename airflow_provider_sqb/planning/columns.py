"""The columns that each input will have when a step runs, and the lineage that follows from them."""

from msgspec import structs

from airflow_provider_sqb.analysis.flows import Lineage
from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.warehouses.statements import Statements

Shape = tuple[str, ...] | None


class Columns:
    """Lineage is worked out only for the models that a change comes near."""

    def __init__(self, graph: Graph, situation: Situation, sql: Statements) -> None:
        self._graph, self._situation = graph, situation
        self._traits = structs.replace(sql.traits, functions=dict(situation.behaviours))
        self.fold = sql.traits.fold
        self._foreseen: dict[str, Shape] = {}
        self._lineages: dict[str, Lineage] = {}

    def present(self, name: str) -> Shape:
        if name in self._graph.nodes:
            built = self._situation.head(name).built
            return tuple(column.name for column in built.columns) if built else None
        return self._situation.source_columns(self._graph.sources.get(name))

    def of(self, name: str) -> Shape:
        return self._foreseen[name] if name in self._foreseen else self.present(name)

    def foresee(self, node: Node, *, needed: bool = True) -> None:
        """Notes that a step may give a model other columns."""
        self._foreseen[node.name] = self.lineage(node).names if needed else None

    def read_by(self, node: Node) -> dict[str, Shape]:
        return {name: self.of(name) for name in (*node.parents, *node.sources)}

    def lineage(self, node: Node) -> Lineage:
        if node.name not in self._lineages:
            self._lineages[node.name] = self.lineage_of(node.definition, self.read_by(node))
        return self._lineages[node.name]

    def lineage_of(self, definition: Definition, columns: dict[str, Shape]) -> Lineage:
        return self._graph.analyst.lineage(definition, columns, self._traits)
