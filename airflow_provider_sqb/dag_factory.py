"""A project as a DAG, or as a task group: any sensor, `plan`, any approval, the tasks that build, then `finish`.

Airflow runs this for every parse and every task. So it reads only the project's cached graph and, for most tasks,
not even that.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from airflow.sdk import DAG, Asset, BaseOperator, Param, TaskGroup, TriggerRule, get_parsing_context

from airflow_provider_sqb.assets.project import ProjectAssets
from airflow_provider_sqb.dag_building.model_tasks import ModelTasks, wire
from airflow_provider_sqb.dag_building.schedule import RefreshOn, check_refresh_on, on_any, source_assets, watched_asset
from airflow_provider_sqb.dag_building.task_ids import APPROVAL, FINISH, PLAN, RUN, WAIT
from airflow_provider_sqb.dag_file import dag_file
from airflow_provider_sqb.errors import SqbError, UsageError
from airflow_provider_sqb.hooks.sqb import SqbHook
from airflow_provider_sqb.operators.finish import SqbFinishOperator
from airflow_provider_sqb.operators.lineage import is_listening
from airflow_provider_sqb.operators.plan import SqbPlanOperator
from airflow_provider_sqb.operators.run import SqbRunOperator
from airflow_provider_sqb.plan.request import Scope
from airflow_provider_sqb.project.environments import checked
from airflow_provider_sqb.task_runtime.selection import Selectors, is_template, request, selectors

Tasks = Literal["model", "project"]

_FORM = {
    "select": "Build only the stale models that also match these selectors, such as: orders+ +revenue",
    "full_refresh": "Build the selection from nothing, stale or not. Protected models are passed by",
    "restate": "Compute these models or sources again, with all downstream, such as: events raw.orders",
    "start": "A date, time or number. It bounds restate or, without that, the selection is built again from here",
    "end": "The end of that interval. A date includes that day",
}


class SqbDag(DAG):
    """A DAG that builds what is stale in a project. Other arguments are `DAG`'s; `max_active_runs` defaults to 1.

    :param project_dir: The project's folder, relative to the DAG file.
    :param conn_id: An Airflow connection to the warehouse. Default: the target's `conn_id` or `url`.
    :param target: A target in sqb.toml. Default: its `default_target`.
    :param environment: Where to work. Default: SQB_CHANGE_SET, then the git branch under `git_sync`, then prod.
        Templated.
    :param scope: `auto` (whatever is stale), `changed` (code only), `refresh` (data only) or `all`.
    :param select: Selectors of the models to include. Default: all.
    :param exclude: Selectors of the models to leave out.
    :param budget: The most compute units that a plan may cost. Over it, `plan` fails without retries.
    :param tasks: `model` for one task a model, or `project` for one task that builds them all on threads.
    :param wait_for_sources: Put an `SqbSourceSnapshotSensor` before `plan`: True, or a mapping of its arguments.
    :param approval: Hold a plan that has work until a person approves it: True, or a mapping of the arguments of
        Airflow's `ApprovalOperator`.
    :param refresh_on: Run when any source's asset has an event (`assets`), or when the triggerer sees a source move
        (`watchers`). A `schedule` is then the backstop.
    :param watcher_args: Arguments of the watcher's `SqbSourceSnapshotTrigger`, such as `poke_interval` or `settle`.
    :param assets: Whether to declare sources as inlets and models as outlets.
    :param group_by_folder: Whether to draw the folders of models/ as task groups. Task ids stay as they are.
    :param operator_args: Arguments for every task, such as `retries` or `pool`. A `trigger_rule` is the first one's.
    """

    def __init__(
        self,
        dag_id: str,
        *,
        project_dir: str | Path,
        conn_id: str | None = None,
        target: str | None = None,
        environment: str | None = None,
        scope: Scope = "auto",
        select: Selectors = None,
        exclude: Selectors = None,
        budget: float | None = None,
        tasks: Tasks = "model",
        wait_for_sources: bool | Mapping[str, Any] = False,
        approval: bool | Mapping[str, Any] = False,
        refresh_on: RefreshOn | None = None,
        watcher_args: Mapping[str, Any] | None = None,
        assets: bool = True,
        group_by_folder: bool = False,
        operator_args: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        check_refresh_on(refresh_on, watcher_args)
        part = _Part(dag_file().parent / project_dir, conn_id, target, environment, scope, select, exclude)
        if refresh_on:
            kwargs["schedule"] = on_any(part.refreshed_by(refresh_on, dag_id, watcher_args or {}), kwargs)
        kwargs.setdefault("max_active_runs", 1)
        super().__init__(dag_id, **kwargs)
        self.fileloc = str(dag_file())  # Airflow would take this file for it.
        _Builder(
            self.task_group, part, budget, tasks, wait_for_sources, approval, assets, group_by_folder, operator_args
        ).build()


class SqbTaskGroup(TaskGroup):
    """The tasks of an `SqbDag` as a group in your own DAG.

    Its arguments are that class's, but for `refresh_on` and `watcher_args`. Others are `TaskGroup`'s.
    """

    def __init__(
        self,
        group_id: str,
        *,
        project_dir: str | Path,
        conn_id: str | None = None,
        target: str | None = None,
        environment: str | None = None,
        scope: Scope = "auto",
        select: Selectors = None,
        exclude: Selectors = None,
        budget: float | None = None,
        tasks: Tasks = "model",
        wait_for_sources: bool | Mapping[str, Any] = False,
        approval: bool | Mapping[str, Any] = False,
        assets: bool = True,
        group_by_folder: bool = False,
        operator_args: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(group_id=group_id, **kwargs)
        part = _Part(dag_file().parent / project_dir, conn_id, target, environment, scope, select, exclude)
        _Builder(self, part, budget, tasks, wait_for_sources, approval, assets, group_by_folder, operator_args).build()


@dataclass(frozen=True)
class _Part:
    """The part of a project that a DAG or group builds."""

    project_dir: Path
    conn_id: str | None
    target: str | None
    environment: str | None
    scope: Scope
    select: Selectors
    exclude: Selectors

    @property
    def place(self) -> dict[str, Any]:
        return {
            "project_dir": self.project_dir,
            "conn_id": self.conn_id,
            "target": self.target,
            "environment": self.environment,
        }

    @property
    def selection(self) -> dict[str, Any]:
        return {"select": self.select, "exclude": self.exclude}

    @cached_property
    def assets(self) -> ProjectAssets:
        return ProjectAssets(SqbHook(**self.place), selectors(self.select), selectors(self.exclude))

    def refreshed_by(self, refresh_on: RefreshOn, dag_id: str, watcher_args: Mapping[str, Any]) -> list[Asset]:
        self.require_data_in_scope("refresh_on")
        if refresh_on == "assets":
            return source_assets(self.assets)
        return [watched_asset(dag_id, {**self.place, **self.selection, **watcher_args})]

    def require_data_in_scope(self, argument: str) -> None:
        if self.scope == "changed":
            raise UsageError(f'`{argument}` waits for data, which `scope="changed"` ignores. Leave one of them out.')


@dataclass(frozen=True)
class _Builder:
    group: TaskGroup
    part: _Part
    budget: float | None
    tasks: Tasks
    wait_for_sources: bool | Mapping[str, Any]
    approval: bool | Mapping[str, Any]
    assets: bool
    group_by_folder: bool
    operator_args: Mapping[str, Any] | None

    def build(self) -> None:
        self._check()
        shared = self._shared_arguments()
        sensors = [] if self.wait_for_sources is False else [self._sensor(shared)]
        if sensors:
            shared.pop("trigger_rule", None)
        plan = self._plan_task(shared)
        wire(sensors, plan)
        shared.pop("trigger_rule", None)
        shared["plan_task_id"] = plan.task_id
        gates = [plan] if self.approval is False else [plan, self._approval_task(plan, shared)]
        if self.tasks == "model":
            self._model_tasks(gates, shared)
        else:
            wire([*gates, self._run_task(gates, shared)], SqbFinishOperator(task_id=FINISH, **shared))
        self._add_form()  # Last, since every new task takes a deep copy of the DAG's params.

    def _check(self) -> None:
        if self.tasks not in get_args(Tasks):
            raise UsageError(f"`{self.tasks}` is not a value of `tasks`. Use one of: {', '.join(get_args(Tasks))}.")
        if not isinstance(self.wait_for_sources, bool | Mapping):
            raise UsageError("`wait_for_sources` is True, False or the sensor's arguments: {'sources': 'raw.orders'}.")
        if not isinstance(self.approval, bool | Mapping):
            raise UsageError("`approval` is True, False or the approval task's arguments: {'fail_on_reject': True}.")
        if self.group_by_folder and self.tasks == "project":
            raise UsageError(
                '`group_by_folder` groups the tasks of models, and `tasks="project"` has none. Leave one out.'
            )
        if self.part.environment is not None and not is_template(self.part.environment):
            checked(self.part.environment)
        request(self.part.scope, self.part.select, self.part.exclude, self.budget)

    def _shared_arguments(self) -> dict[str, Any]:
        return {**(self.operator_args or {}), "dag": self.group.dag, "task_group": self.group, **self.part.place}

    def _sensor(self, shared: dict[str, Any]) -> BaseOperator:
        from airflow_provider_sqb.sensors.source_snapshot import SqbSourceSnapshotSensor

        self.part.require_data_in_scope("wait_for_sources")
        own = self.wait_for_sources if isinstance(self.wait_for_sources, Mapping) else {}
        arguments = {"task_id": WAIT, **shared, **self.part.selection, **own}
        plan_task_id = self.group.child_id(PLAN)  # type: ignore[no-untyped-call]
        return SqbSourceSnapshotSensor(plan_task_id=plan_task_id, **arguments)

    def _plan_task(self, shared: dict[str, Any]) -> BaseOperator:
        return SqbPlanOperator(
            task_id=PLAN,
            scope=self.part.scope,
            budget=self.budget,
            form_prefix=self._form_prefix(),
            catch_up=True,
            **self.part.selection,
            **shared,
        )

    def _approval_task(self, plan: BaseOperator, shared: dict[str, Any]) -> BaseOperator:
        from airflow_provider_sqb.operators.approval import SqbApprovalOperator

        common = {key: value for key, value in shared.items() if key not in self.part.place}
        # A time limit meant for SQL would become the person's, and a retry would ask again after a rejection.
        defaults = {"task_id": APPROVAL, "execution_timeout": None, "retries": 0}
        own = self.approval if isinstance(self.approval, Mapping) else {}
        task: BaseOperator = SqbApprovalOperator(**{**common, **defaults, **own})
        wire([plan], task)
        return task

    def _model_tasks(self, gates: list[BaseOperator], shared: dict[str, Any]) -> None:
        """With `finish`."""
        models = ModelTasks(self.group, self.part.assets, gates, shared, self.assets, self.group_by_folder)
        dag_id, task_id = get_parsing_context()
        if dag_id is None or task_id is None or is_listening():  # OpenLineage reports a task's neighbours.
            wire([*gates, *models.make()], SqbFinishOperator(task_id=FINISH, **shared))
            return
        from airflow_provider_sqb.operators.on_demand import put_off

        wire(gates, finish := SqbFinishOperator(task_id=FINISH, **shared))
        put_off(models, finish, dag_id, task_id)

    def _run_task(self, gates: list[BaseOperator], shared: dict[str, Any]) -> BaseOperator:
        task = SqbRunOperator(task_id=RUN, trigger_rule=TriggerRule.ALL_SUCCESS, **shared)
        wire(gates, task)
        if self.assets:
            with suppress(SqbError):  # `plan` reports a mistake in the project.
                task.declare(self.part.assets, self.part.assets.selected)
        return task

    def _form_prefix(self) -> str:
        """Each group has its own fields in the trigger form, since groups may hold different projects."""
        return f"{self.group.group_id.replace('.', '_')}_" if self.group.group_id else ""

    def _add_form(self) -> None:
        prefix, params = self._form_prefix(), self.group.dag.params
        for field, description in _FORM.items():
            if prefix + field not in params:
                default, kind = (False, "boolean") if field == "full_refresh" else (None, ["null", "string"])
                params[prefix + field] = Param(default, type=kind, description=description)
