"""What the operators share: the workspace, assets, cancellation, and which errors earn a retry."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from airflow_provider_sqb.errors import SqbError, TransientError
from airflow_provider_sqb.hooks.sqb import SqbHook
from airflow_provider_sqb.operators.links import PlanLink

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.assets.project import ProjectAssets
    from airflow_provider_sqb.plan.plan import Plan
    from airflow_provider_sqb.workspace import Workspace


class SqbOperator(BaseOperator):
    """A task on one project and its warehouse.

    :param project_dir: The project's folder, relative to the DAG file.
    :param conn_id: An Airflow connection to the warehouse. Default: the target's `conn_id` or `url`. Templated.
    :param target: A target in sqb.toml. Default: its `default_target`.
    :param environment: Where to work. Default: SQB_CHANGE_SET, then the git branch under `git_sync`, then prod.
        Templated. A task that is handed a plan works in that plan's.
    """

    # Subclasses set these. Airflow merges default arguments once for each constructor in a class's
    # chain, so a constructor here would slow every parse of a large project by about a tenth.
    project_dir: str | Path
    conn_id: str | None
    target: str | None
    environment: str | None

    template_fields: Sequence[str] = ("conn_id", "environment")
    ui_color = "#dcefe6"
    operator_extra_links = (PlanLink(),)

    _workspace: Workspace | None = None
    _killed = False
    _declared: tuple[ProjectAssets, Collection[str], list[Any], list[Any]]

    def declare(self, assets: ProjectAssets, models: Collection[str]) -> None:
        """Adds these models to the outlets, and what they read to the inlets.

        The assets are made when first read. They are slow to make, and a task's parse needs only that task's.
        """
        self._declared = assets, models, vars(self).pop("inlets"), vars(self).pop("outlets")

    @cached_property
    def inlets(self) -> list[Any]:  # type: ignore[override]
        assets, models, given, _ = self._declared
        return [*given, *assets.inlets(models)]

    @cached_property
    def outlets(self) -> list[Any]:  # type: ignore[override]
        assets, models, _, given = self._declared
        return [*given, *assets.outlets(models)]

    @property
    def workspace(self) -> Workspace:
        if self._killed:  # Airflow calls `on_kill` and lets the task go on, so nothing new may start.
            raise TransientError("The task was told to stop.")
        if self._workspace is None:
            folder = Path(self.dag.fileloc).parent / self.project_dir
            name = None if self.environment is None else str(self.environment)  # A native template may give a number.
            self._workspace = SqbHook(folder, conn_id=self.conn_id, target=self.target, environment=name).workspace()
        return self._workspace

    def follow(self, plan: Plan) -> None:
        """Works in the plan's environment, whatever this worker's variables, checkout or templates say."""
        self.environment, self._workspace = plan.environment, None

    def render_template(self, content: Any, context: Context, jinja_env: Any = None, seen_oids: Any = None) -> Any:
        """Native rendering reads text as Python. "None" must not lift a limit or mean prod, nor "1.10" become 1.1."""
        value = super().render_template(content, context, jinja_env, seen_oids)
        if isinstance(content, str) and content is self.environment and value != content:
            parts = (jinja_env or self.get_template_env()).from_string(content).generate(context)
            return "".join(str(part) for part in parts if part is not None)
        return "" if value is None and isinstance(content, str) else value

    def execute(self, context: Context) -> Any:
        with as_task_failure():
            return self.perform(context)

    def perform(self, context: Context) -> Any:
        """The task's work. It may raise an `SqbError`."""
        raise NotImplementedError

    def on_kill(self) -> None:
        self._killed = True
        if self._workspace is not None:
            self._workspace.cancel()


@contextmanager
def as_task_failure() -> Iterator[None]:
    """Turns an `SqbError` into Airflow's error, with retries only if they may help."""
    try:
        yield
    except SqbError as error:
        # The message is free of secrets. The driver's error behind it may not be.
        raise (AirflowException if error.retryable else AirflowFailException)(str(error)) from None
