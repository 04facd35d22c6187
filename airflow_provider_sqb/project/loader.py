"""Reads a project's files, and checks that they fit together."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct, structs

from airflow_provider_sqb.errors import Diagnostic, did_you_mean
from airflow_provider_sqb.partitions.axis import Kind
from airflow_provider_sqb.project.config import Config
from airflow_provider_sqb.project.json_layout import read_json_layout
from airflow_provider_sqb.project.layout import find_layout
from airflow_provider_sqb.project.model_files import FileReader, ModelFile, inside_models, python_file
from airflow_provider_sqb.project.models.schema_files import Given, read_schema_files
from airflow_provider_sqb.project.python.model import Module
from airflow_provider_sqb.project.python.nodes import PythonNode, python_nodes
from airflow_provider_sqb.project.sources import SourceSettings


class Readers(Protocol):
    """What is slow enough to be cached. Each takes a file's path and text."""

    def render(self, path: str, text: str) -> str: ...

    def yaml(self, path: str, text: str) -> Any: ...

    def module(self, path: str, text: str) -> Module: ...


class Project(Struct, frozen=True):
    config: Config
    models: tuple[ModelFile, ...]
    diagnostics: tuple[Diagnostic, ...]
    audits: tuple[ModelFile, ...] = ()
    hooks: dict[str, PythonNode] = {}
    yaml_files: tuple[str, ...] = ()
    """Those beside the models and seeds."""
    notes: tuple[str, ...] = ()
    """Warnings for every plan."""
    partition_kinds: dict[str, Kind] = {}
    """By model, for when no warehouse can tell. They are no part of a definition."""

    @property
    def root(self) -> Path:
        return self.config.root

    @property
    def name(self) -> str:
        return self.config.name


def load_project(config: Config, readers: Readers) -> Project:
    """The project, holding its mistakes so that they can be reported together with those in its SQL."""
    root, diagnostics = config.root, list(config.diagnostics)
    files = find_layout(root)
    schemas = read_schema_files(root, files.yaml_files, readers.yaml, diagnostics)
    listed = read_json_layout(root, files.folder)
    given = {name: schemas.get(name, {}) | listed.models.get(name, {}) for name in schemas | listed.models}
    reader = FileReader(config, given, readers.render, diagnostics)
    python = list(python_nodes(root, readers.module, diagnostics))
    hooks = [node for node in python if node.code.role == "hook"]
    models = [
        *(reader.read(path, "model") for path in files.models),
        *(reader.read(path, "function") for path in files.functions),
        *map(reader.seed, files.seeds),
        *(python_file(node) for node in python if node.code.role != "hook"),
    ]
    audits = [reader.read(path, "audit") for path in files.audits]
    if not models:
        diagnostics.append(
            Diagnostic(files.folder or ".", 1, f"{root} holds no model. Add a .sql file, or run `sqb init`.")
        )
    diagnostics += (*_duplicates(models), *_duplicates(audits), *_duplicates(list(map(python_file, hooks))))
    diagnostics += (*listed.diagnostics, *_unused_settings(config, models), *_unused_entries(given, models))
    return Project(
        _with_columns(config, listed.sources),
        tuple(models),
        tuple(diagnostics),
        tuple(audits),
        {node.name: node for node in hooks},
        tuple(files.yaml_files),
        files.notes,
        listed.partition_kinds,
    )


def load_dbt_project(config: Config, schema: str) -> Project:
    from airflow_provider_sqb.project.dbt import age
    from airflow_provider_sqb.project.dbt.manifest import read_manifest
    from airflow_provider_sqb.project.dbt.project import Translation

    assert config.manifest
    root, file = config.root, config.root / config.manifest
    manifest = read_manifest(file, config.manifest)
    translation = Translation(manifest, config, schema, list(age.outdated(manifest, root)))
    models = translation.models(translation.queries())
    diagnostics = (
        *config.diagnostics,
        *translation.diagnostics,
        *_duplicates(models),
        *_unused_settings(config, models),
    )
    audits, notes = tuple(translation.audits()), (*age.doubts(manifest, root, file), *translation.notes())
    return Project(structs.replace(config, seeds=translation.seeds()), tuple(models), diagnostics, audits, notes=notes)


def _with_columns(config: Config, columns: dict[str, tuple[str, ...]]) -> Config:
    listed = {
        name: structs.replace(config.sources.get(name, SourceSettings()), columns=each)
        for name, each in columns.items()
    }
    return structs.replace(config, sources=config.sources | listed)


def _duplicates(models: list[ModelFile]) -> Iterator[Diagnostic]:
    seen: dict[str, ModelFile] = {}
    for model in models:
        if model.settings.enabled and (first := seen.setdefault(model.name.lower(), model)) is not model:
            yield Diagnostic(model.path, 1, f"`{model.name}` is also defined by {first.path}. Rename one of the files.")


def _unused_entries(given: dict[str, Given], models: list[ModelFile]) -> Iterator[Diagnostic]:
    for name in given.keys() - {model.name for model in models if model.kind != "python"}:
        remedy = did_you_mean(name, (model.name for model in models), "Remove its entry.")
        _, path, line = next(iter(given[name].values()))
        yield Diagnostic(path, line, f"There is no model `{name}`. {remedy}")


def _unused_settings(config: Config, models: list[ModelFile]) -> Iterator[Diagnostic]:
    for kind, tables in (("model", config.models), ("seed", config.seeds)):
        names = {model.name for model in models if model.kind == kind}
        for name in tables.keys() - names:
            remedy = did_you_mean(name, names, "Remove its table.")
            yield config.diagnostic((f"{kind}s", name), f"There is no {kind} `{name}`. {remedy}")
    for folder in config.path_defaults:
        if not any(os.path.lexists(config.root / base / folder) for base in ("models", "")):
            remedy = did_you_mean(folder, {inside_models(m.path.rpartition("/")[0])[:-1] for m in models}, "Remove it.")
            yield config.diagnostic(("path_defaults", folder), f"There is no folder `{folder}`. {remedy}")
