"""What a change to a dbt project really needs, from two manifests."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import Struct, structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.compiler.analyst import Analyst
from airflow_provider_sqb.compiler.compile import compile_project
from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.request import Request
from airflow_provider_sqb.planning.inputs.scope import scope_of
from airflow_provider_sqb.planning.offline.assumed_state import assume_built
from airflow_provider_sqb.planning.planner import make_plan
from airflow_provider_sqb.planning.walk import draft_plan
from airflow_provider_sqb.project.config_file import load_config
from airflow_provider_sqb.project.dbt import age, results
from airflow_provider_sqb.project.dbt.comparing import Pairing
from airflow_provider_sqb.project.dbt.manifest import COMPILE, MANIFEST, Manifest, read_manifest
from airflow_provider_sqb.project.dbt.project import Translation
from airflow_provider_sqb.project.formats.files import diagnostic
from airflow_provider_sqb.project.loader import Project
from airflow_provider_sqb.project.model_files import ModelFile
from airflow_provider_sqb.state.records import Namespace
from airflow_provider_sqb.warehouses import registry
from airflow_provider_sqb.wording import some


class Saving(Struct, frozen=True, kw_only=True):
    basis: str
    """`last_build`, or `downstream` for all that follows the changed models, where dbt has left no results."""
    built: int
    """How many models and seeds dbt builds."""
    skipped: tuple[str, ...]
    share: float
    seconds: float | None
    seconds_saved: float | None
    """Both as the models' own times add up."""


class Explanation(Struct, frozen=True):
    plan: Plan
    """What a run would do, if production were built and fresh."""
    saving: Saving


def explain(project_dir: str | Path, production: str | Path) -> Explanation:
    """`production` is a manifest, or its folder. No warehouse is opened."""
    config = load_config(Path(project_dir).resolve())
    shown = config.manifest or MANIFEST
    file, config = config.root / shown, structs.replace(config, models={}, defaults={}, path_defaults={})
    new, old = read_manifest(file, shown), _production(Path(production))
    if found := list(age.outdated(new, config.root)):
        raise ProjectError(found)
    if not any(node.compiled_code for node in new.of_type("model")):
        raise diagnostic(shown, 1, f"The manifest is not compiled: it has no model's SQL. {COMPILE}")
    sql = registry.warehouse_class(config.dialect or new.metadata.adapter_type or "").sql
    ours, pairing, analyst = Translation(new, config, config.schema), Pairing(old, new), Analyst(config)
    pairs = {name: pairing.queries(name, node) for name, node in ours.built.items() if node.resource_type == "model"}
    models = ours.models({name: ours.local(query) for name, (_, query) in pairs.items()})

    def graph(files: list[ModelFile]) -> Graph:
        project = Project(structs.replace(config, seeds=ours.seeds()), tuple(files), tuple(ours.diagnostics))
        return replace(compile_project(project, analyst, sql.dialect, config.schema, read_seeds=True), audits=())

    after = graph(models)
    before = _with_old_seeds(graph(list(_as_they_were(models, pairs, ours, old))), ours, old)
    known = results.source_columns(file.parent)
    named = {".".join(source.parts[-2:]).lower(): known[key] for key, source in new.sources.items() if key in known}
    columns = {name: named[name.lower()] for name in after.sources if name.lower() in named}
    plan_inputs = assume_built(
        before, after, columns, Namespace(new.metadata.project_name or config.name, config.schema), clock.now(), sql
    )
    plan = make_plan(draft_plan(after, scope_of(Request(), after), plan_inputs, sql, thorough=True), sql)
    analyst.save()
    warnings = (*_assumptions(pairing), *age.doubts(new, config.root, file), *ours.notes(), *plan.warnings)
    removed = sorted(name for key, name in old.names.items() if key not in new.nodes)
    steps = tuple(
        structs.replace(s, seconds=None, diff=None if s.name in pairing.assumed else s.diff) for s in plan.models
    )
    plan = structs.replace(
        plan, models=steps, warnings=warnings, removed=tuple(removed), cost=structs.replace(plan.cost, seconds=None)
    )
    return Explanation(plan, _saving(plan, after, new, results.last_build(file.parent)))


def _production(path: Path) -> Manifest:
    inside = (path / name for name in ("manifest.json", MANIFEST))
    file = next((each for each in inside if each.is_file()), path / "manifest.json" if path.is_dir() else path)
    return read_manifest(file, str(file))


def _as_they_were(
    models: list[ModelFile], pairs: dict[str, tuple[str | None, str]], ours: Translation, old: Manifest
) -> Iterator[ModelFile]:
    """With today's schemas, which so are no change."""
    theirs = Translation(old, ours.config, ours.schema)
    settings = {model.name: model.settings for model in theirs.models({})}
    for model in (model for model in models if model.name in settings):
        query = pairs[model.name][0] if model.name in pairs else ""
        if query is not None:
            then = structs.replace(settings[model.name], schema=model.settings.schema, audits=())
            yield structs.replace(model, body=ours.local(query), settings=then)


def _with_old_seeds(graph: Graph, ours: Translation, old: Manifest) -> Graph:
    """Only a checksum is left of an old seed, so any change is one of its rows."""
    nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        now, seed = ours.built[name], node.definition.seed
        then = old.nodes.get(now.unique_id, now)
        if seed and (then.checksum, then.config.get("column_types")) != (now.checksum, now.config.get("column_types")):
            nodes[name] = structs.replace(
                node, definition=structs.replace(node.definition, seed=structs.replace(seed, rows=-1))
            )
    return replace(graph, nodes=nodes)


def _assumptions(pairing: Pairing) -> Iterator[str]:
    if not any(node.compiled_code for node in pairing.old.of_type("model")):
        yield (
            "The production manifest has no compiled SQL, so every column of a changed model counts as changed,"
            " and a change of variables is not seen. Keep the manifest of a `dbt compile --full-refresh`."
        )
    elif pairing.assumed:
        yield f"A manifest lacks the full compiled SQL of {some(pairing.assumed)}, so every column counts as changed."


def _saving(plan: Plan, graph: Graph, manifest: Manifest, last: dict[str, float] | None) -> Saving:
    planned = {step.name for step in plan.models}
    timed = {manifest.names.get(key, ""): seconds for key, seconds in (last or {}).items()}
    theirs = graph.downstream(planned) if last is None else timed.keys()
    built = [name for name in graph.nodes if name in theirs]
    skipped = tuple(name for name in built if name not in planned)
    return Saving(
        basis="downstream" if last is None else "last_build",
        built=len(built),
        skipped=skipped,
        share=round(len(skipped) / len(built), 4) if built else 0,
        seconds=None if last is None else round(sum(timed[name] for name in built), 3),
        seconds_saved=None if last is None else round(sum(timed[name] for name in skipped), 3),
    )
