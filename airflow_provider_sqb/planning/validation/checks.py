"""What must hold before anything is written."""

from collections.abc import Collection, Iterator

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.compiler.python import FILLS
from airflow_provider_sqb.errors import Diagnostic, did_you_mean, option
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.axes import ModelMismatchError, check_names, column_named
from airflow_provider_sqb.warehouses.sql.statements import Statements


def diagnostics(draft: Draft, sql: Statements) -> Iterator[Diagnostic]:
    graph, scope = draft.graph, draft.scope
    made = {node.relation for node in graph.nodes.values()}
    missing = {
        n.name for n in scope.nodes if not (n.name in draft.steps or n.is_action or draft.plan_inputs.standing(n))
    }
    yield from _colliding_names(graph, sql)
    # Readers outside the selection must still fit what the plan builds.
    readers = {child for name in draft.steps if draft.stale[name].diff for child in graph.children[name]}
    for name in readers | scope.selected:
        yield from _lost_columns(graph.nodes[name], draft)
    for file in (audit.file for audit in scope.audits if audit.file):
        yield from _unusable_sources(file, draft, made)
    for name in scope.selected:
        yield from _unusable_sources(graph.nodes[name], draft, made)
    for node in graph.nodes.values():
        if (
            draft.plan_inputs.node_state(node.name).borrowed
            and node.name not in draft.steps
            and node.kind != "function"
        ):
            yield from _foreign_relation(node, draft)
    for node in (graph.nodes[name] for name in draft.steps):
        yield from _missing_upstream(node, missing, draft)
        yield from _foreign_relation(node, draft)
        yield from _protected(node, draft)
        yield from _mismatches(node, draft)


def _at_input(node: Node, name: str, message: str) -> Diagnostic:
    return node.diagnostic(
        next((r.start for r in node.facts.references if node.definition.input_of(r) == name), 0), message
    )


def _unusable_sources(node: Node, draft: Draft, made: Collection[Relation]) -> Iterator[Diagnostic]:
    for name in node.sources:
        relation = draft.graph.sources[name].relation
        entry = draft.plan_inputs.catalog.get(relation) if relation else None
        if relation and not entry and not node.facts.unparsed and not _is_loaded(name, draft):
            remedy = did_you_mean(
                relation.name, draft.graph.nodes.keys() - {node.name}, "Load it first, or fix the name."
            )
            if fills := [each for each in node.loaders if draft.graph.nodes[each].definition.names[FILLS] == name]:
                remedy = f"Its loader `{fills[0]}` must first run and return rows."
            message = f"`{node.name}` reads `{relation}`, which is neither a model nor in the warehouse. {remedy}"
            yield _at_input(node, name, message)
        elif entry and entry.relation in made:
            yield _at_input(node, name, f"`{relation}` is the table of a model. Name that model bare.")


def _is_loaded(source: str, draft: Draft) -> bool:
    return any(step.work.fills == source for step in draft.steps.values())


def _missing_upstream(node: Node, missing: Collection[str], draft: Draft) -> Iterator[Diagnostic]:
    for name in node.parents + node.after:
        if name in missing:
            message = f"`{node.name}` reads `{name}`, which is not built and not selected. Select `+{node.name}`."
            if draft.graph.nodes[name].role and draft.plan_inputs.node_state(name).seq:
                message = f"`{node.name}` reads `{name}`, which has no table yet. That must first run and return rows."
            yield _at_input(node, name, message)


def _lost_columns(node: Node, draft: Draft) -> Iterator[Diagnostic]:
    """Only a column that an input is known to have had, and is known not to keep. Other doubts are no errors."""
    columns, built = draft.columns, draft.plan_inputs.node_state(node.name).built
    had = {name: columns.present(name) for name in node.parents}
    had |= (
        {name: shape for name, shape in built.input_columns.items() if name in node.parents + node.sources}
        if built
        else {}
    )
    # An input whose own edit is still to come may yet bring the column back.
    had = {name: shape for name, shape in had.items() if name in draft.steps or not draft.stale.get(name)}
    if all(shape is None or shape == columns.of(name) for name, shape in had.items()):
        return
    for name, column, offset in columns.lineage(node).unresolved:
        before, after = ({columns.fold(each) for each in shape or ()} for shape in (had.get(name), columns.of(name)))
        if column in before and after and column not in after:
            remedy = "Keep it, or stop reading it."
            yield node.diagnostic(
                offset, f"`{node.name}` reads `{name}.{column}`, which `{name}` no longer has. {remedy}"
            )


def _foreign_relation(node: Node, draft: Draft) -> Iterator[Diagnostic]:
    plan_inputs, entry = draft.plan_inputs, draft.plan_inputs.entry(node)
    allowed = plan_inputs.overwrite or node.name in draft.scope.recreated
    if entry and node.relation not in plan_inputs.owners and not allowed:
        yield Diagnostic(
            node.path,
            1,
            f"The {entry.kind} {node.relation} exists, and this project did not build it."
            f" To replace it, run with `{option('--recreate', node.name)}`. To keep it, give the model an `alias`.",
        )


def _protected(node: Node, draft: Draft) -> Iterator[Diagnostic]:
    if cause := draft.decisions[node.name].forbidden:
        yield Diagnostic(
            node.path,
            1,
            f"S203: `{node.name}` is protected by `full_refresh false`, and would be rebuilt in full because {cause}."
            " Keep its history with `--forward-only` or a narrower replay key, or remove the protection.",
        )
    elif cause := draft.decisions[node.name].needs_consent:
        remedy = "Run it with `--full-refresh`, which drops history that its inputs no longer have."
        yield Diagnostic(node.path, 1, f"`{node.name}` can only be rebuilt in full, because {cause}. {remedy}")


def _mismatches(node: Node, draft: Draft) -> Iterator[Diagnostic]:
    if not node.settings.keeps_rows:
        return
    try:
        if names := draft.columns.lineage(node).names:
            check_names(node.settings, names)
        for name, column in node.cursor_inputs.items():
            if shape := draft.columns.of(name):
                column_named(column, shape, "cursor_inputs", f"`{name}`")
    except ModelMismatchError as mismatch:
        yield Diagnostic(node.path, 1, str(mismatch))


def _colliding_names(graph: Graph, sql: Statements) -> Iterator[Diagnostic]:
    seen: dict[tuple[str, ...], Node] = {}
    for node in graph.nodes.values():
        first = seen.setdefault(tuple(map(sql.traits.fold, node.relation.parts)), node)
        if first is not node:
            message = f"The warehouse cuts `{node.name}` and `{first.name}` to the same name. Give one an `alias`."
            yield Diagnostic(node.path, 1, message)
