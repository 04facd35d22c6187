"""What must hold before anything is written."""

from collections.abc import Collection, Iterator, Mapping

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.errors import Mistake, did_you_mean
from airflow_provider_sqb.planning.columns import Columns, Shape
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.statements import Statements


def mistake_at(node: Node, name: str, message: str) -> Mistake:
    """A mistake on the line where a model names one of its inputs."""
    offset = next((r.start for r in node.facts.references if node.definition.input_of(r) == name), 0)
    return Mistake(node.path, node.line + node.sql.count("\n", 0, offset), message)


def unusable_sources(node: Node, graph: Graph, situation: Situation, built: Collection[Relation]) -> Iterator[Mistake]:
    for name in node.sources:
        relation = graph.sources[name].relation
        entry = situation.catalog.get(relation) if relation else None
        if relation and not entry and not node.facts.unparsed:
            remedy = did_you_mean(relation.name, graph.nodes.keys() - {node.name}, "Load it first, or fix the name.")
            message = f"`{node.name}` reads `{relation}`, which is neither a model nor in the warehouse. {remedy}"
            yield mistake_at(node, name, message)
        elif entry and entry.relation in built:
            yield mistake_at(node, name, f"`{relation}` is the table of a model. Name that model bare.")


def missing_upstream(node: Node, missing: Collection[str]) -> Iterator[Mistake]:
    for name in node.parents:
        if name in missing:
            message = f"`{node.name}` reads `{name}`, which is not built and not selected. Select `+{node.name}`."
            yield mistake_at(node, name, message)


def lost_columns(node: Node, columns: Columns, had: Mapping[str, Shape]) -> Iterator[Mistake]:
    """Only a column that an input is known to have had, and is known not to keep. Other doubts are no errors."""
    if all(shape == columns.of(name) for name, shape in had.items()):
        return
    for name, column, offset in columns.lineage(node).unresolved:
        before, after = ({columns.fold(each) for each in shape or ()} for shape in (had.get(name), columns.of(name)))
        if column in before and after and column not in after:
            message = (
                f"`{node.name}` reads `{name}.{column}`, which `{name}` no longer has. Keep it, or stop reading it."
            )
            yield Mistake(node.path, node.line + node.sql.count("\n", 0, offset), message)


def foreign_relation(node: Node, situation: Situation) -> Iterator[Mistake]:
    entry = situation.entry(node)
    if entry and node.relation not in situation.owners and not situation.overwrite:
        yield Mistake(
            node.path,
            1,
            f"The {entry.kind} {node.relation} exists, and this project did not build it."
            f" To replace it, run with `--recreate {node.name}`. To keep it, give the model an `alias`.",
        )


def colliding_names(graph: Graph, sql: Statements) -> Iterator[Mistake]:
    seen: dict[tuple[str, ...], Node] = {}
    for node in graph.nodes.values():
        first = seen.setdefault(tuple(map(sql.traits.fold, node.relation.parts)), node)
        if first is not node:
            message = f"The warehouse cuts `{node.name}` and `{first.name}` to the same name. Give one an `alias`."
            yield Mistake(node.path, 1, message)
