"""Renames, as planning sees them: pending ones as if they were done, and old names in state as the new."""

from collections.abc import Iterator, Mapping

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.state.records import Built, NodeState


def pending_renames(graph: Graph, node_states: Mapping[str, NodeState]) -> dict[str, str]:
    """For each model that is yet to take over a table, the model that has it."""
    built = {name for name, node_state in node_states.items() if node_state.built}
    return {
        node.name: old
        for node in graph.nodes.values()
        if node.name not in built and (old := next((n for n in node.settings.migrate_from if n in built), None))
    }


def as_renamed(node_states: Mapping[str, NodeState], renames: Mapping[str, str]) -> dict[str, NodeState]:
    result = dict(node_states)
    for new, old in renames.items():
        result[new], result[old] = (
            node_states.get(new, NodeState(new)).succeeding(node_states[old]),
            node_states[old].vacated(),
        )
    return result


def unseen(node_state: NodeState, positions: Mapping[str, int]) -> Iterator[tuple[str, int]] | None:
    """The records of a log that follow a reader's mark, under whichever names they were written."""
    logs = node_state.logs
    for at in reversed(range(len(logs))):
        name, first, last = logs[at]
        if first <= positions.get(name, -1) <= last:
            later = [(name, positions[name], last), *logs[at + 1 :]]
            return ((name, seq) for name, first, last in later for seq in range(first + 1, last + 1))
    return None


def new_names(node: Node, built: Built, node_states: Mapping[str, NodeState]) -> dict[str, str]:
    """Today's names of the inputs that a model's last build knew by others."""
    parents = (node_states[name] for name in node.parents if name in node_states and name not in built.input_positions)
    return {
        name: node_state.name
        for node_state in parents
        for name, first, last in node_state.formerly
        if first <= built.input_positions.get(name, -1) <= last
    }


def translated(built: Built, old: Definition, names: Mapping[str, str]) -> tuple[Built, Definition]:
    columns = {names.get(name, name): shape for name, shape in built.input_columns.items()}
    relations = {names.get(name, name): relation for name, relation in built.input_relations.items()}
    resolved = {key: names.get(name, name) for key, name in old.names.items()}
    return structs.replace(built, input_columns=columns, input_relations=relations), structs.replace(
        old, names=resolved
    )
