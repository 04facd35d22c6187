"""A project as a DAG, or as a task group: `plan`, then the tasks that build, then `finish`.

Airflow runs this for every parse and every task, so it reads only the project's cached graph.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from airflow.sdk import DAG, BaseOperator, Param, TaskGroup, TriggerRule

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.hooks.sqb import SqbHook
from airflow_provider_sqb.operators.finish import SqbFinishOperator
from airflow_provider_sqb.operators.model import SqbModelOperator
from airflow_provider_sqb.operators.plan import SqbPlanOperator
from airflow_provider_sqb.operators.run import SqbRunOperator
from airflow_provider_sqb.operators.selection import Selectors, request
from airflow_provider_sqb.operators.task_ids import FINISH, PLAN, RUN, task_ids
from airflow_provider_sqb.planning.request import Scope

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
    :param conn_id: A connection of type `postgres` or `duckdb`. Default: the target's `conn_id` or `url`.
    :param target: A target in sqb.toml. Default: its `default_target`.
    :param scope: `auto` (whatever is stale), `changed` (code only), `refresh` (data only) or `all`.
    :param select: Selectors of the models to include. Default: all.
    :param exclude: Selectors of the models to leave out.
    :param budget: The most compute units that a plan may cost. Over it, `plan` fails without retries.
    :param tasks: `model` for one task a model, or `project` for one task that builds them all on threads.
    :param operator_args: Arguments for every task, such as `retries` or `pool`. A `trigger_rule` is `plan`'s alone.
    """

    def __init__(
        self,
        dag_id: str,
        *,
        project_dir: str | Path,
        conn_id: str | None = None,
        target: str | None = None,
        scope: Scope = "auto",
        select: Selectors = None,
        exclude: Selectors = None,
        budget: float | None = None,
        tasks: Tasks = "model",
        operator_args: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("max_active_runs", 1)
        super().__init__(dag_id, **kwargs)
        self.fileloc = str(_dag_file())  # Airflow would take this file for it.
        group = self.task_group
        _Builder(group, project_dir, conn_id, target, scope, select, exclude, budget, tasks, operator_args).build()


class SqbTaskGroup(TaskGroup):
    """The tasks of an `SqbDag`, with the same arguments, as a group in your own DAG. Others are `TaskGroup`'s."""

    def __init__(
        self,
        group_id: str,
        *,
        project_dir: str | Path,
        conn_id: str | None = None,
        target: str | None = None,
        scope: Scope = "auto",
        select: Selectors = None,
        exclude: Selectors = None,
        budget: float | None = None,
        tasks: Tasks = "model",
        operator_args: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(group_id=group_id, **kwargs)
        _Builder(self, project_dir, conn_id, target, scope, select, exclude, budget, tasks, operator_args).build()


@dataclass(frozen=True)
class _Builder:
    group: TaskGroup
    project_dir: str | Path
    conn_id: str | None
    target: str | None
    scope: Scope
    select: Selectors
    exclude: Selectors
    budget: float | None
    tasks: Tasks
    operator_args: Mapping[str, Any] | None

    def build(self) -> None:
        self._check()
        shared = self._shared_arguments()
        plan = SqbPlanOperator(
            task_id=PLAN,
            scope=self.scope,
            select=self.select,
            exclude=self.exclude,
            budget=self.budget,
            form_prefix=self._form_prefix(),
            catch_up=True,
            **shared,
        )
        shared.pop("trigger_rule", None)
        shared["plan_task_id"] = plan.task_id
        workers = self._model_tasks(plan, shared) if self.tasks == "model" else self._run_task(plan, shared)
        _wire([plan, *workers], SqbFinishOperator(task_id=FINISH, **shared))
        self._add_form()  # Last, since every new task takes a deep copy of the DAG's params.

    def _check(self) -> None:
        if self.tasks not in get_args(Tasks):
            raise UsageError(f"`{self.tasks}` is not a value of `tasks`. Use one of: {', '.join(get_args(Tasks))}.")
        request(self.scope, self.select, self.exclude, self.budget)

    def _shared_arguments(self) -> dict[str, Any]:
        return {
            **(self.operator_args or {}),
            "dag": self.group.dag,
            "task_group": self.group,
            "project_dir": _dag_file().parent / self.project_dir,
            "conn_id": self.conn_id,
            "target": self.target,
        }

    def _model_tasks(self, plan: BaseOperator, shared: dict[str, Any]) -> list[BaseOperator]:
        """Each is a direct child of `plan`, so none starts before the plan is whole, or at all if it is skipped."""
        graph = SqbHook(shared["project_dir"], conn_id=self.conn_id, target=self.target).workspace().graph
        wanted = request(self.scope, self.select, self.exclude)
        names = graph.select(wanted.select, wanted.exclude)
        ids, parents = task_ids(graph.nodes), graph.parents_within(names)
        tasks: dict[str, BaseOperator] = {}
        for name in names:
            settings = graph.nodes[name].settings
            own = {
                "task_display_name": name if ids[name] != name else None,
                "owner": settings.owner,
                "doc_md": settings.description,
            }
            tasks[name] = SqbModelOperator(
                task_id=ids[name],
                model=name,
                trigger_rule=TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
                **shared | {key: value for key, value in own.items() if value},
            )
            _wire([plan, *(tasks[parent] for parent in parents[name])], tasks[name])
        return list(tasks.values())

    def _run_task(self, plan: BaseOperator, shared: dict[str, Any]) -> list[BaseOperator]:
        task = SqbRunOperator(task_id=RUN, trigger_rule=TriggerRule.ALL_SUCCESS, **shared)
        _wire([plan], task)
        return [task]

    def _form_prefix(self) -> str:
        """Each group has its own fields in the trigger form, since groups may hold different projects."""
        return f"{self.group.group_id.replace('.', '_')}_" if self.group.group_id else ""

    def _add_form(self) -> None:
        prefix, params = self._form_prefix(), self.group.dag.params
        for field, description in _FORM.items():
            if prefix + field not in params:
                default, kind = (False, "boolean") if field == "full_refresh" else (None, ["null", "string"])
                params[prefix + field] = Param(default, type=kind, description=description)


def _wire(parents: list[BaseOperator], child: BaseOperator) -> None:
    """`parents >> child` for tasks of one DAG. Airflow's way hashes every task id in the DAG for each edge."""
    for parent in parents:
        parent.downstream_task_ids.add(child.task_id)
        child.upstream_task_ids.add(parent.task_id)


def _dag_file() -> Path:
    """The file that Python is loading, even if it makes its DAG through a function in another file."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return Path(frame.f_code.co_filename if frame else "<unknown>").absolute()
