"""A project with its target: its graph, its warehouse and its state, each made when it is first needed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from airflow_provider_sqb.compiler.analyst import Analyst
from airflow_provider_sqb.compiler.compile import compile_project
from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.errors import ProjectError, SqbError, UsageError
from airflow_provider_sqb.project import environments
from airflow_provider_sqb.project.config_file import load_config
from airflow_provider_sqb.project.loader import Project, load_dbt_project, load_project
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.records import Namespace
from airflow_provider_sqb.warehouses import registry
from airflow_provider_sqb.warehouses.connector import Connector

if TYPE_CHECKING:
    from airflow_provider_sqb.partitions.axis import Kind
    from airflow_provider_sqb.state.backend import Backend
    from airflow_provider_sqb.warehouses.base import Warehouse


class Opened:
    def __init__(
        self,
        project_dir: str | Path = ".",
        *,
        target: str | None = None,
        url: str | None = None,
        conn_id: str | None = None,
        schema: str | None = None,
        strict_refs: bool | None = None,
        connect: Callable[[str], Connector] | None = None,
        state: str | None = None,
        state_conn_id: str | None = None,
        dialect: str | None = None,
        offline: bool = False,
        environment: str | None = None,
        branch: str | None = None,
    ) -> None:
        self.config = load_config(Path(project_dir).resolve())
        self.folder = Path(project_dir).absolute()
        """With its links kept. Steps read files through it, since a deploy may delete `config.root` meanwhile."""
        if strict_refs is not None:
            self.config = structs.replace(self.config, strict_refs=strict_refs)
        self.target = self.config.target(target, url, conn_id, schema, state, state_conn_id)
        self._environment, self._branch = environment, branch
        self.dialect, self.offline = None if dialect is None else registry.dialect_named(dialect), offline
        if offline and not (self.target.state or self.target.state_conn_id):
            raise UsageError("Offline, state needs a place of its own. Give a `state`, such as state.db.")
        self._connect = connect
        self._analyst = Analyst(self.config)
        self._graphs: dict[tuple[str, bool], Graph] = {}

    @cached_property
    def environment(self) -> str:
        if self._branch is None:
            return self._chosen
        if environments.checked(self._branch) == environments.PROD:
            raise UsageError("Prod takes over an environment's builds by `sqb promote`. Give --branch another name.")
        return self._branch

    @property
    def namespace(self) -> Namespace:
        return Namespace(self.config.name, self.target.schema, self.environment)

    def relation_of(self, name: str) -> Relation:
        """Where a model is to be read, in this environment."""
        return environments.relation_in(self.graph.nodes[name].relation, self.environment)

    @cached_property
    def _chosen(self) -> str:
        return environments.chosen(self._environment, self.config.root, git_sync=self.config.git_sync)

    @property
    def _takes_over(self) -> str | None:
        return self._chosen if self._chosen not in (self.environment, environments.PROD) else None

    @cached_property
    def project(self) -> Project:
        if self.config.manifest:
            return load_dbt_project(self.config, self.target.schema)
        return load_project(self.config, self._analyst)

    @property
    def graph(self) -> Graph:
        """The models and their edges. It needs no connection."""
        return self._graph(self._likely_dialect(), read_seeds=False)

    @property
    def state_file(self) -> Path | None:
        """Where state is an SQLite file, which only workers with that disk can share."""
        return self._backend.state_file

    def connected(self) -> AbstractContextManager[None]:
        """Keeps the warehouse open across calls. An embedded file stays locked meanwhile."""
        return self._backend.connected()

    def cancel(self) -> None:
        """Cancels the running statements. Any thread or signal handler may call it."""
        if "_warehouse" in self.__dict__:
            self._warehouse.cancel()

    @cached_property
    def _backend(self) -> "Backend":
        from airflow_provider_sqb.state.backend import backend_of

        warehouse, conn_id = self._warehouse, self.target.state_conn_id
        return backend_of(warehouse, self._connector(conn_id) if conn_id else self.target.expanded_state())

    @cached_property
    def _warehouse(self) -> "Warehouse":
        if self.config.diagnostics:
            self._graph(self._likely_dialect())  # raises them, together with the models' mistakes
        if self.offline:
            from airflow_provider_sqb.warehouses.engines.absent import Absent

            dialect = self.dialect or (self.config.dialect if self._unnamed else None) or self._likely_dialect()
            return Absent(registry.warehouse_class(dialect).sql, self.config.root)
        if self.target.conn_id is None:
            return registry.open_url(self.target.expanded_url() or registry.DEFAULT_URL, self.folder)
        connector = self._connector(self.target.conn_id)
        return registry.warehouse_class(connector.kind)(connector.engine, self.folder)

    def _connector(self, conn_id: str) -> Connector:
        if self._connect is None:
            raise UsageError(f"The connection `{conn_id}` is Airflow's. Use SqbHook, or give a url.")
        return self._connect(conn_id)

    def _likely_dialect(self) -> str:
        """The target's, as far as it can be told without asking Airflow for a connection."""
        with suppress(SqbError):
            return registry.dialect_of(self.target.expanded_url() or "")
        with suppress(SqbError):  # its secrets need not be set where nothing connects
            return registry.dialect_of(self.target.url or "")
        with suppress(SqbError):
            if not self._unnamed:
                return (self.offline and self.dialect) or registry.dialect_named(self.config.dialect or "")
        return registry.DEFAULT_DIALECT

    @property
    def _unnamed(self) -> bool:
        return not (self.target.url or self.target.conn_id)

    @property
    def has_warehouse(self) -> bool:
        """Whether the target names one, or the default file is there."""
        return not self._unnamed or (self.config.root / registry.DEFAULT_URL.rpartition("/")[2]).exists()

    @property
    def _own_graph(self) -> Graph:
        """In the project's dialect, which by default is the target's, whatever a plan is printed in."""
        return self._graph(self._likely_dialect() if self.offline else self._warehouse.sql.dialect)

    @property
    def _kinds(self) -> dict[str, "Kind"]:
        return self.project.partition_kinds

    def _graph(self, target_dialect: str, *, read_seeds: bool = True) -> Graph:
        try:
            dialect = registry.dialect_named(self.config.dialect or target_dialect)
        except UsageError as error:
            raise ProjectError([*self.project.diagnostics, self.config.diagnostic(("dialect",), str(error))]) from None
        if (key := (dialect, read_seeds)) not in self._graphs:
            self._graphs[key] = compile_project(
                self.project, self._analyst, dialect, self.target.schema, read_seeds=read_seeds
            )
        return self._graphs[key]
