"""A project's configuration: what sqb.toml says, once it has been read and checked."""

from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from airflow_provider_sqb.errors import Diagnostic, ProjectError, UsageError, did_you_mean
from airflow_provider_sqb.project.formats.fields import Flag, Name
from airflow_provider_sqb.project.formats.toml_files import line_of
from airflow_provider_sqb.project.formats.variables import expanded
from airflow_provider_sqb.project.seeds.model import SeedSettings
from airflow_provider_sqb.project.sources import SourceSettings

CONFIG = "sqb.toml"


class Target(Struct, frozen=True, kw_only=True):
    """Where a project builds. `url` keeps its `${VARIABLES}` until a connection is made."""

    url: Name | None = None
    conn_id: Name | None = None
    schema: Name = "analytics"
    state: Name | None = None
    """A URL or an SQLite file. Like `url`, it keeps its variables."""
    state_conn_id: Name | None = None
    virtual: Flag = False
    """Whether prod too is views over versioned tables."""
    overwrite: Flag = False
    asset_prefix: Name | None = None
    """The start of its relations' asset URIs, where `url` does not give it."""

    def __repr__(self) -> str:
        return f"Target(schema={self.schema!r})"

    def expanded_url(self) -> str | None:
        return expanded(self.url, "A url of the target") if self.url else None

    def expanded_state(self) -> str | None:
        return expanded(self.state, "A url of the target") if self.state else None


class Config(Struct, frozen=True, kw_only=True):
    root: Path
    name: str
    dialect: str | None
    default_target: str | None
    targets: dict[str, Target]
    defaults: dict[str, Any]
    path_defaults: dict[str, dict[str, Any]]
    models: dict[str, dict[str, Any]]
    strict_refs: bool
    git_sync: bool
    manifest: str | None
    """The path of dbt's, if the models come from there."""
    schema: str
    """Of a target that names none."""
    vars: dict[str, Any]
    sources: dict[str, SourceSettings]
    seeds: dict[str, SeedSettings]
    text: str
    diagnostics: tuple[Diagnostic, ...]

    def __repr__(self) -> str:
        return f"Config(name={self.name!r})"

    def diagnostic(self, keys: tuple[str, ...], message: str) -> Diagnostic:
        return Diagnostic(CONFIG, line_of(self.text, keys), message)

    def target(
        self,
        name: str | None = None,
        url: str | None = None,
        conn_id: str | None = None,
        schema: str | None = None,
        state: str | None = None,
        state_conn_id: str | None = None,
    ) -> Target:
        """A named target, or the default one, with a caller's overrides."""
        target = self._named(name or self.default_target)
        if url or conn_id:
            target = structs.replace(target, url=url, conn_id=None if url else conn_id)
        if state or state_conn_id:
            target = structs.replace(target, state=state, state_conn_id=None if state else state_conn_id)
        return structs.replace(target, schema=schema or target.schema)

    def _named(self, name: str | None) -> Target:
        if name is None and len(self.targets) <= 1:
            return next(iter(self.targets.values()), Target(schema=self.schema))
        if (name or "default") in self.targets:
            return self.targets[name or "default"]
        if self.diagnostics:
            raise ProjectError(self.diagnostics)
        known = ", ".join(self.targets) or "none"
        if name is None:
            raise UsageError(f"{CONFIG} has several targets ({known}). Choose one, or set `default_target`.")
        raise UsageError(f"{CONFIG} has no target `{name}`. {did_you_mean(name, self.targets, f'It has: {known}.')}")
