"""Decides which environment a workspace works in."""

from functools import cached_property

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.project import environments
from airflow_provider_sqb.project.config import Config
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.state.records import Namespace


class EnvironmentChoice:
    """The environment that the caller, SQB_CHANGE_SET or git names. Nothing is looked up until it is needed.

    With a `branch`, the workspace is in an environment of that name, which starts with the named one's builds.
    """

    def __init__(self, config: Config, schema: str, *, environment: str | None, branch: str | None) -> None:
        self._config = config
        self._schema = schema
        self._environment = environment
        self._branch = branch

    @cached_property
    def name(self) -> str:
        """The environment to work in."""
        if self._branch is None:
            return self._base
        if environments.checked(self._branch) == PROD:
            raise UsageError("Prod takes over an environment's builds by `sqb promote`. Give --branch another name.")
        return self._branch

    @property
    def namespace(self) -> Namespace:
        """The key under which this environment's state is stored."""
        return Namespace(self._config.name, self._schema, self.name)

    @property
    def prod_namespace(self) -> Namespace:
        """The key under which prod's state is stored."""
        return Namespace(self._config.name, self._schema, PROD)

    @property
    def takes_over(self) -> str | None:
        """The environment whose builds a new branch starts with. None if it starts from prod, or is no branch."""
        if self._base in (self.name, PROD):
            return None
        return self._base

    @cached_property
    def _base(self) -> str:
        return environments.chosen(self._environment, self._config.root, git_sync=self._config.git_sync)
