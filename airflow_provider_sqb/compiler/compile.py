"""Builds the graph of a project, or reports all of its mistakes."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec import structs

from airflow_provider_sqb.analysis.facts import Facts, Reference
from airflow_provider_sqb.compiler.analyst import Analyst
from airflow_provider_sqb.compiler.audits import declared_audits, file_audit, ordered
from airflow_provider_sqb.compiler.graph import AuditNode, Graph, Node
from airflow_provider_sqb.compiler.hooks import add_hook_inputs, list_temporary_names
from airflow_provider_sqb.compiler.names import Resolver, Unresolved, relation_of
from airflow_provider_sqb.compiler.python import FILLS, python_names, tie_loaders, unreadable_actions, with_hooks
from airflow_provider_sqb.errors import Diagnostic, ProjectError, did_you_mean
from airflow_provider_sqb.project.loader import Project
from airflow_provider_sqb.project.model_files import ModelFile
from airflow_provider_sqb.project.models.settings import Settings
from airflow_provider_sqb.project.seeds.model import SeedSettings
from airflow_provider_sqb.state.definition import Definition, name_key

_READS_BY_NAME = ("query()", "query_table()")
"""The table functions that read only the warehouse's own tables, which `depends_on` can list."""


def compile_project(project: Project, analyst: Analyst, dialect: str, schema: str, *, read_seeds: bool) -> Graph:
    """Edges need no seed to be opened, so `read_seeds` is for callers who need whole definitions."""
    analyst.expect(((model.body, model.signature) for model in project.models if _has_sql(model)), dialect)
    models = [(model, _facts(model, dialect, analyst)) for model in project.models]
    resolver, diagnostics = Resolver(models, schema, project.config), list(project.diagnostics)
    nodes = {
        model.name: _node(model, facts, dialect, schema, resolver, diagnostics)
        for model, facts in models
        if model.settings.enabled
    }
    for node in nodes.values() if read_seeds else ():
        if node.materialized == "seed":
            nodes[node.name] = _with_contents(node, project, analyst, diagnostics)
    tie_loaders(nodes)
    audits = list[AuditNode]()
    for model in (model for model in project.models if model.settings.enabled):
        if model.settings.pre_hooks or model.settings.post_hooks:
            nodes[model.name] = with_hooks(nodes[model.name], model, project.hooks, diagnostics)
        audits += (
            declared_audits(model, resolver, diagnostics)
            if model.settings.columns or model.settings.audits or model.settings.contract != "none"
            else ()
        )
    for file in (file for file in project.audits if file.settings.enabled and file.readable):
        # Under another name, since it may be called as the model that it reads.
        named = structs.replace(file, name=f"audit {file.name}")
        audits.append(
            file_audit(
                file, _node(named, _facts(file, dialect, analyst), dialect, schema, resolver, diagnostics), nodes
            )
        )
    audits = list(ordered(audits, nodes))
    add_hook_inputs(nodes, resolver)
    analyst.save()
    diagnostics += (*_shared_relations(nodes), *_former_names(project, nodes), *unreadable_actions(nodes))
    order = _order(nodes, diagnostics)
    if diagnostics:
        raise ProjectError(diagnostics)
    warnings = (*project.notes, *(_unparsed(node) for node in nodes.values() if node.facts.unparsed))
    return Graph({name: nodes[name] for name in order}, resolver.sources, warnings, analyst, tuple(audits))


def _facts(model: ModelFile, dialect: str, analyst: Analyst) -> Facts:
    return analyst.facts(model.body, dialect, model.signature) if _has_sql(model) else Facts()


def _has_sql(model: ModelFile) -> bool:
    return model.readable and model.settings.enabled and model.kind not in ("seed", "python")


def _with_contents(seed: Node, project: Project, analyst: Analyst, diagnostics: list[Diagnostic]) -> Node:
    loading = project.config.seeds.get(seed.name, SeedSettings())
    try:
        profile = analyst.seed(seed.path, loading)
    except ProjectError as error:
        diagnostics += error.diagnostics
        return seed
    return structs.replace(seed, definition=structs.replace(seed.definition, loading=loading, seed=profile))


def _node(
    model: ModelFile, facts: Facts, dialect: str, schema: str, resolver: Resolver, diagnostics: list[Diagnostic]
) -> Node:
    def line(offset: int) -> int:
        return model.first_line + model.body.count("\n", 0, offset)

    diagnostics += (Diagnostic(model.path, line(problem.offset), problem.message) for problem in facts.diagnostics)
    names, inputs = {}, set()
    for reference in facts.references:
        if _is_accounted_for(reference, model.settings):
            continue
        try:
            name = resolver.resolve(reference, model.name)
        except Unresolved as error:
            diagnostics.append(Diagnostic(model.path, line(facts.start + reference.start), str(error)))
            continue
        if name:
            names[name_key(reference)] = name
            inputs |= {name} if reference.kind != "qualifier" else set()
    if model.code:
        names = python_names(model, resolver, diagnostics)
        inputs = {name for key, name in names.items() if key != FILLS}
    hidden = frozenset(_resolve_depends_on(model, resolver, diagnostics))
    inputs |= hidden
    sql = facts.query_in(model.body)
    if not model.settings.keeps_rows:
        message = "Only an incremental model has bounds. Make it one, or remove this."
        diagnostics += (
            Diagnostic(model.path, line(facts.start + r.start), message) for r in facts.references if r.kind == "bound"
        )
    return Node(
        name=model.name,
        path=model.path,
        line=line(facts.start),
        relation=relation_of(model, schema),
        definition=Definition(
            kind=model.kind,
            sql=sql,
            dialect=dialect,
            names=names,
            settings=_settings(model, facts),
            signature=model.signature,
            code=model.code,
        ),
        facts=facts,
        parents=tuple(sorted(name for name in inputs if name not in resolver.sources)),
        sources=tuple(sorted(name for name in inputs if name in resolver.sources)),
        hidden=hidden,
        read_in_prod=frozenset(name for name in hidden if name not in resolver.sources),
        calls={"": model.call} if model.call else {},
        windows=_by_input(model, "window", inputs, diagnostics),
        cursor_inputs=_by_input(model, "cursor_inputs", inputs, diagnostics),
    )


def _is_accounted_for(reference: Reference, settings: Settings) -> bool:
    """Whether a read is no input itself, since `depends_on` or a hook says what lies behind it."""
    if reference.kind == "opaque":
        return bool(settings.depends_on) and reference.written in _READS_BY_NAME
    if reference.kind == "table" and settings.hooks:
        return tuple(part.lower() for part in reference.parts) in list_temporary_names(settings)
    return False


def _resolve_depends_on(model: ModelFile, resolver: Resolver, diagnostics: list[Diagnostic]) -> Iterator[str]:
    for written in model.settings.depends_on:
        # A folder's defaults may name one of that folder's own models.
        if "depends_on" not in model.stated and resolver.find_model(tuple(written.lower().split("."))) == model.name:
            continue
        try:
            yield resolver.named(written, model.name)
        except Unresolved as error:
            diagnostics.append(Diagnostic(*model.place_of("depends_on"), f"`depends_on` names `{written}`. {error}"))


def _by_input(model: ModelFile, key: str, inputs: set[str], diagnostics: list[Diagnostic]) -> dict[str, Any]:
    """A source may be named without its schema."""
    found = {}
    for written, value in getattr(model.settings, key).items():
        exact = [name for name in inputs if name.lower() == written.lower()]
        matches = exact or [
            name for name in inputs if name.lower().endswith((f".{written.lower()}", f":{written.lower()}"))
        ]
        if len(matches) == 1:
            found[matches[0]] = value
        elif model.readable:
            remedy = did_you_mean(written, inputs, f"It reads: {', '.join(sorted(inputs)) or 'nothing'}.")
            diagnostics.append(
                Diagnostic(*model.place_of(key), f"`{key}` names `{written}`, which is not one of its inputs. {remedy}")
            )
    return found


def _former_names(project: Project, nodes: dict[str, Node]) -> Iterator[Diagnostic]:
    heirs: dict[str, str] = {}
    for model in project.models:
        for old in model.settings.migrate_from if model.name in nodes else ():
            if old in nodes and old != model.name:
                yield Diagnostic(
                    *model.place_of("migrate_from"), f"`{old}` is still a model. Remove its file, or `migrate_from`."
                )
            elif (first := heirs.setdefault(old, model.name)) != model.name:
                yield Diagnostic(
                    *model.place_of("migrate_from"), f"`{first}` takes over `{old}` too. Only one model can."
                )


def _settings(model: ModelFile, facts: Facts) -> Settings:
    """A script's CREATE says what it makes, unless a setting for this very model does."""
    if not facts.creates or "materialized" in model.stated or model.settings.keeps_rows:
        return model.settings
    return structs.replace(model.settings, materialized="view" if facts.creates_view else "table")


def _shared_relations(nodes: dict[str, Node]) -> Iterator[Diagnostic]:
    seen: dict[str, Node] = {}
    for node in nodes.values():
        for name in {str(node.relation), ".".join(node.facts.creates)} - {""}:
            first = seen.setdefault(name.lower(), node)
            if first.name.lower() != node.name.lower():
                yield Diagnostic(node.path, 1, f"{first.path} makes `{name}` too. Give one of them another name.")


def _order(nodes: dict[str, Node], diagnostics: list[Diagnostic]) -> list[str]:
    try:
        return list(TopologicalSorter({name: node.needs for name, node in nodes.items()}).static_order())
    except CycleError:
        diagnostics += _cycles(nodes)
        return []


def _cycles(nodes: dict[str, Node]) -> Iterator[Diagnostic]:
    import networkx

    reads: networkx.DiGraph[str] = networkx.DiGraph(
        [(name, parent) for name, node in nodes.items() for parent in node.needs]
    )
    for knot in networkx.strongly_connected_components(reads):
        if len(knot) > 1:
            cycle = [edge[0] for edge in networkx.find_cycle(reads.subgraph(knot), min(knot))]
            chain, first = " reads ".join([*cycle, cycle[0]]), nodes[cycle[0]]
            yield Diagnostic(first.path, first.line, f"The models form a cycle: {chain}. Remove one of these reads.")


def _unparsed(node: Node) -> str:
    problem = node.facts.unparsed
    assert problem
    message = (
        f"The SQL could not be parsed ({problem.message})."
        " It runs as written, and counts as reading every column of its inputs."
    )
    return str(node.diagnostic(max(problem.offset - node.facts.start, 0), message))
