"""Stands in for the types that only a warehouse could tell."""

from collections.abc import Mapping
from dataclasses import dataclass

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis, Kind, kind_of
from airflow_provider_sqb.state.axes import axis_with, column_named
from airflow_provider_sqb.state.records import Built, NodeState


def is_foreseen(built: Built | None) -> bool:
    """Whether it was committed offline, so that its types and its extent are not known, nor perhaps its columns."""
    return (
        built is not None
        and built.materialized != "function"
        and not built.action
        and not any(column.type for column in built.columns)
    )


@dataclass(frozen=True)
class TypeGuesses:
    graph: Graph
    node_states: Mapping[str, NodeState]
    declared: Mapping[str, Kind]
    """The kind of each model's partition column, where the project's files state it."""

    def axis(self, node: Node, names: tuple[str, ...] | None) -> Axis:
        """Of an incremental model with these columns."""
        column = node.settings.ordered_by or ""
        column = (
            column_named(column, names, "partition_column" if node.settings.grain else "cursor") if names else column
        )
        return axis_with(node.settings, column, self.kind(node) or self._guess(node))

    def kind(self, node: Node) -> Kind | None:
        """Of its partition column or cursor, followed up through the models that pass it on. None for a mere guess."""
        from airflow_provider_sqb.analysis.casts import origin

        column = (node.settings.ordered_by or "").lower()
        while True:
            if column == (node.settings.ordered_by or "").lower() and node.name in self.declared:
                return self.declared[node.name]
            if seed := node.definition.seed:
                return next((kind_of(each.type) for each in seed.columns if each.name.lower() == column), None)
            cast, passed = origin(node.sql, node.definition.dialect, column)
            if cast or (seen := self._seen(node.name, column)):
                return cast or seen
            if not passed or len(inputs := node.parents + node.sources) != 1:
                return None
            if not node.parents:
                return self._seen(inputs[0], passed.lower())
            node, column = self.graph.nodes[inputs[0]], passed.lower()

    def _seen(self, name: str, column: str) -> Kind | None:
        node_state = self.node_states.get(name) or NodeState(name)
        known = node_state.built or node_state.snapshot
        return (
            next((kind_of(each.type) for each in known.columns if each.name.lower() == column), None) if known else None
        )

    def _guess(self, node: Node) -> Kind:
        settings, node_state = node.settings, self.node_states.get(node.name)
        last = node_state.built.axis if node_state and node_state.built else None
        if (settings.grain or "").isdigit() or (settings.lookback and not durations.is_time(settings.lookback)):
            return "number"
        regrained = settings.grain and last and (last.grain != settings.grain or settings.timezone)
        if last and last.column.lower() == (settings.ordered_by or "").lower() and not regrained:
            return last.kind
        return "date" if settings.grain in ("day", "week", "month") and not settings.timezone else "timestamp"
