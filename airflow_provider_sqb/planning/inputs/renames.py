"""Renames, as planning sees them: pending ones as if they were done, and old names in state as the new."""

from collections.abc import Iterator, Mapping

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.state.records import Built, Head


def pending_renames(graph: Graph, heads: Mapping[str, Head]) -> dict[str, str]:
    """For each model that is yet to take over a table, the model that has it."""
    built = {name for name, head in heads.items() if head.built}
    return {
        node.name: old
        for node in graph.nodes.values()
        if node.name not in built and (old := next((n for n in node.settings.migrate_from if n in built), None))
    }


def as_renamed(heads: Mapping[str, Head], renames: Mapping[str, str]) -> dict[str, Head]:
    result = dict(heads)
    for new, old in renames.items():
        result[new], result[old] = heads.get(new, Head(new)).succeeding(heads[old]), heads[old].vacated()
    return result


def unseen(head: Head, marks: Mapping[str, int]) -> Iterator[tuple[str, int]] | None:
    """The records of a log that follow a reader's mark, under whichever names they were written."""
    logs = head.logs
    for at in reversed(range(len(logs))):
        name, first, last = logs[at]
        if first <= marks.get(name, -1) <= last:
            later = [(name, marks[name], last), *logs[at + 1 :]]
            return ((name, seq) for name, first, last in later for seq in range(first + 1, last + 1))
    return None


def new_names(node: Node, built: Built, heads: Mapping[str, Head]) -> dict[str, str]:
    """Today's names of the inputs that a model's last build knew by others."""
    parents = (heads[name] for name in node.parents if name in heads and name not in built.marks)
    return {
        name: head.name
        for head in parents
        for name, first, last in head.formerly
        if first <= built.marks.get(name, -1) <= last
    }


def translated(built: Built, old: Definition, names: Mapping[str, str]) -> tuple[Built, Definition]:
    columns = {names.get(name, name): shape for name, shape in built.input_columns.items()}
    relations = {names.get(name, name): relation for name, relation in built.input_relations.items()}
    resolved = {key: names.get(name, name) for key, name in old.names.items()}
    return structs.replace(built, input_columns=columns, input_relations=relations), structs.replace(
        old, names=resolved
    )
