"""The assets that a project reads and writes."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from airflow.sdk import Asset

from airflow_provider_sqb.assets.uris import prefix_of, uri_of
from airflow_provider_sqb.dag_file import dag_file
from airflow_provider_sqb.errors import UsageError, did_you_mean
from airflow_provider_sqb.hooks.sqb import SqbHook
from airflow_provider_sqb.project.environments import PROD, checked, relation_in
from airflow_provider_sqb.task_runtime.selection import is_template

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Graph
    from airflow_provider_sqb.relation import Relation
    from airflow_provider_sqb.state.definition import Definition


class ModelAsset(Asset):
    """As an outlet of one of this package's tasks, it gets an event only if the task built the model."""


def made_by(action: Definition, graph: Graph) -> Relation | str | None:
    """An asset node's URI, or the URI or relation of a loader's source. Tasks and checks make nothing."""
    if source := graph.sources.get(action.names.get("", "")):
        return source.settings.asset or source.relation
    return action.code.uri if action.code else None


class ProjectAssets:
    """Names the assets of a selection of models. It opens no connection, and looks none up."""

    def __init__(self, hook: SqbHook, select: tuple[str, ...] = (), exclude: tuple[str, ...] = ()) -> None:
        self._hook, self._select, self._exclude = hook, select, exclude
        self._workspace = hook.workspace()

    def __deepcopy__(self, memo: object) -> Self:
        """Airflow copies tasks, which need not copy the project."""
        return self

    @cached_property
    def graph(self) -> Graph:
        return self._workspace.graph

    @cached_property
    def selected(self) -> Collection[str]:
        """In topological order."""
        return dict.fromkeys(self.graph.select(self._select, self._exclude))

    def of(self, name: str, environment: str = PROD) -> Asset | None:
        """None for what is no relation and was given no `asset`: a function, a task, a check, or a file."""
        if (node := self.graph.nodes.get(name)) and node.is_action:
            place = made_by(node.definition, self.graph) if environment == PROD else None
            return ModelAsset(uri=place if isinstance(place, str) else uri_of(self._prefix, place)) if place else None
        if node:
            relation = relation_in(node.relation, environment)
            return None if node.kind == "function" else ModelAsset(uri=uri_of(self._prefix, relation))
        source = self.graph.sources[name]
        uri = source.settings.asset or (source.relation and uri_of(self._prefix, source.relation))
        return Asset(uri=uri) if uri else None

    def outlets(self, models: Iterable[str]) -> list[Asset]:
        return self._each(models, self._environment) if self._environment else []

    def inlets(self, models: Iterable[str]) -> list[Asset]:
        """What these models read from outside the selection: sources, and tables that another DAG builds."""
        found, pending = set[str](), list(models)
        while pending:
            node = self.graph.nodes[pending.pop()]
            outside = {name for name in node.parents if name not in self.selected} - found
            found |= {*node.sources, *outside}
            pending += (name for name in outside if not self.graph.nodes[name].holds_rows)
        return self._each(sorted(found))

    def awaited(self) -> list[Asset]:
        """The selection's inlets, less what its own nodes emit: each run would start the next."""
        actions = [name for name in self.selected if self.graph.nodes[name].is_action]
        own = {asset.uri for asset in self._each(actions, self._environment or PROD)}
        return [asset for asset in self.inlets(self.selected) if asset.uri not in own]

    def _each(self, names: Iterable[str], environment: str = PROD) -> list[Asset]:
        """Several sources may share one asset."""
        assets = (self.of(name, environment) for name in names)
        return list({asset.uri: asset for asset in assets if asset is not None}.values())

    @cached_property
    def _environment(self) -> str | None:
        """None if only a run can tell: the name is a template, or `git_sync` finds no branch here."""
        if is_template(self._hook.environment or ""):
            return None
        with suppress(UsageError):
            return self._workspace.environment
        return None

    @cached_property
    def _prefix(self) -> str:
        return prefix_of(self._workspace.config, self._hook.target, self._hook.conn_id)


def sqb_asset(
    name: str,
    *,
    project_dir: str | Path,
    conn_id: str | None = None,
    target: str | None = None,
    environment: str = PROD,
) -> Asset:
    """The asset of a model or an asset node, to schedule a DAG on, or of a source, for its ingest to emit.

    :param name: The name of a model, seed, source, loader or asset node.
    :param project_dir: The project's folder, relative to the DAG file.
    :param conn_id: As given to the DAG that builds the project.
    :param target: As given to the DAG that builds the project.
    :param environment: Whose model it is. A source has one asset for all.
    """
    assets = ProjectAssets(SqbHook(dag_file().parent / project_dir, conn_id=conn_id, target=target))
    known = [*assets.graph.nodes, *assets.graph.sources]
    if name not in known:
        raise UsageError(f"There is no model or source `{name}`. {did_you_mean(name, known, 'See `sqb graph`.')}")
    if (asset := assets.of(name, checked(environment))) is None:
        raise UsageError(f"`{name}` is no table or view, so it has no asset. A source can set `asset` in sqb.toml.")
    return asset
