"""What the operators share: the workspace, cancellation, and which errors earn a retry."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from airflow_provider_sqb.errors import SqbError, TransientError
from airflow_provider_sqb.hooks.sqb import SqbHook

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_sqb.workspace import Workspace


class SqbOperator(BaseOperator):
    """A task on one project and its warehouse.

    :param project_dir: The project's folder, relative to the DAG file.
    :param conn_id: A connection of type `postgres` or `duckdb`. Default: the target's `conn_id` or `url`. Templated.
    :param target: A target in sqb.toml. Default: its `default_target`.
    """

    # Subclasses set these. Airflow merges default arguments once for each constructor in a class's
    # chain, so a constructor here would slow every parse of a large project by about a tenth.
    project_dir: str | Path
    conn_id: str | None
    target: str | None

    template_fields: Sequence[str] = ("conn_id",)
    ui_color = "#dcefe6"

    _workspace: Workspace | None = None
    _killed = False

    @property
    def workspace(self) -> Workspace:
        if self._killed:  # Airflow calls `on_kill` and lets the task go on, so nothing new may start.
            raise TransientError("The task was told to stop.")
        if self._workspace is None:
            folder = Path(self.dag.fileloc).parent / self.project_dir
            self._workspace = SqbHook(folder, conn_id=self.conn_id, target=self.target).workspace()
        return self._workspace

    def execute(self, context: Context) -> Any:
        try:
            return self.perform(context)
        except SqbError as error:
            # The message is free of secrets. The driver's error behind it may not be.
            raise (AirflowException if error.retryable else AirflowFailException)(str(error)) from None

    def perform(self, context: Context) -> Any:
        """The task's work. It may raise an `SqbError`."""
        raise NotImplementedError

    def on_kill(self) -> None:
        self._killed = True
        if self._workspace is not None:
            self._workspace.cancel()
