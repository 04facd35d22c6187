"""Reads sqb.toml."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Struct

from airflow_provider_sqb.errors import Diagnostic, ProjectError, SqbError
from airflow_provider_sqb.project.config import CONFIG, Config, Target
from airflow_provider_sqb.project.dbt.manifest import MANIFEST, PROJECT_FILE, read_manifest
from airflow_provider_sqb.project.formats.fields import Flag, Name, check_fields, expecting
from airflow_provider_sqb.project.formats.files import read_text
from airflow_provider_sqb.project.formats.toml_files import line_of, parse_toml
from airflow_provider_sqb.project.models.settings import Settings
from airflow_provider_sqb.project.seeds.model import SeedSettings
from airflow_provider_sqb.project.sources import SourceSettings

Table = Annotated[dict[str, Any], expecting("a table of keys, under a heading in brackets")]
Tables = Annotated[dict[str, dict[str, Any]], expecting("named tables, each under a heading such as [key.name]")]


class _Keys(Struct, frozen=True, kw_only=True):
    name: Name = "default"
    dialect: Name | None = None
    default_target: Name | None = None
    targets: Tables = {}
    defaults: Table = {}
    path_defaults: Tables = {}
    models: Tables = {}
    strict_refs: Flag = False
    git_sync: Flag = False
    dbt: Flag = True
    manifest: Name | None = None
    vars: Table = {}
    sources: Tables = {}
    seeds: Tables = {}


def load_config(root: Path) -> Config:
    """The config, holding its mistakes so that they can be reported together with the models'."""
    if (shown := str(root).encode(errors="replace").decode()) != str(root):
        raise SqbError(f"The path {shown} is not UTF-8. Rename the folder, or run under a UTF-8 locale.")
    if not root.is_dir():
        raise SqbError(f"There is no project folder at {root}. Check the path, or start one with `sqb init`.")
    text = read_text(root, CONFIG) if os.path.lexists(root / CONFIG) else ""
    diagnostics: list[Diagnostic] = []

    def checked(given: Mapping[str, Any], struct: type, what: str, *heading: str) -> dict[str, Any]:
        def report(key: str, message: str) -> None:
            shown = f"`{key}` must be a text in quotes." if key in ("url", "state") and struct is Target else message
            diagnostics.append(Diagnostic(CONFIG, line_of(text, (*heading, key)), shown))

        return check_fields(given, struct, what, report)

    def each(key: str, struct: type, what: str) -> dict[str, dict[str, Any]]:
        return {name: checked(table, struct, what, key, name) for name, table in getattr(keys, key).items()}

    keys = _Keys(**checked(parse_toml(CONFIG, text), _Keys, f"a key of {CONFIG}"))
    manifest = (keys.manifest or (MANIFEST if (root / PROJECT_FILE).exists() else None)) if keys.dbt else None
    dialect, schema = _compiled_for(root, manifest) if manifest else (None, None)
    home: dict[str, Any] = {"schema": schema or Target().schema}
    targets = {name: Target(**home | fields) for name, fields in each("targets", Target, "a key of a target").items()}
    diagnostics += (
        Diagnostic(CONFIG, line_of(text, ("targets", name, key)), m) for name, key, m in _target_conflicts(targets)
    )
    sources = {
        name: SourceSettings(**fields) for name, fields in each("sources", SourceSettings, "a key of a source").items()
    }
    for name, source in sources.items():
        diagnostics += (
            Diagnostic(CONFIG, line_of(text, ("sources", name, key)), message) for key, message in source.conflicts()
        )
    return Config(
        root=root,
        name=keys.name,
        dialect=keys.dialect or dialect,
        manifest=manifest,
        schema=home["schema"],
        default_target=keys.default_target,
        targets=targets,
        defaults=checked(keys.defaults, Settings, "a header key", "defaults"),
        path_defaults=each("path_defaults", Settings, "a header key"),
        models=each("models", Settings, "a header key"),
        strict_refs=keys.strict_refs,
        git_sync=keys.git_sync,
        vars=keys.vars,
        sources=sources,
        seeds={name: SeedSettings(**f) for name, f in each("seeds", SeedSettings, "a key of a seed").items()},
        text=text,
        diagnostics=tuple(diagnostics),
    )


def _compiled_for(root: Path, manifest: str) -> tuple[str | None, str | None]:
    """The dialect and the schema. What is wrong with the manifest is told when the models are read."""
    try:
        found = read_manifest(root / manifest, manifest)
    except ProjectError:
        return None, None
    return found.metadata.adapter_type, found.home[1]


def _target_conflicts(targets: Mapping[str, Target]) -> Iterator[tuple[str, str, str]]:
    """Each with the target and the key to blame."""
    keepers: dict[tuple[str | None, ...], str] = {}
    for name, target in targets.items():
        for one, other in (("url", "conn_id"), ("state", "state_conn_id")):
            if getattr(target, one) and getattr(target, other):
                yield name, other, f"Target `{name}` has both `{one}` and `{other}`. Keep one."
        first = keepers.setdefault((target.state, target.state_conn_id, target.schema), name)
        if (target.state or target.state_conn_id) and target.url and targets[first].url not in (None, target.url):
            message = f"Targets `{first}` and `{name}` would take each other's builds for their own."
            yield name, "state", f"{message} Give them another `state` or `schema` each."
