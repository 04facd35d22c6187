"""The tasks that carry out one plan task's plan: which of them are idle, and which steps none of them will run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from airflow.sdk import TaskInstanceState

from airflow_provider_sqb.operators.base import SqbOperator
from airflow_provider_sqb.operators.finish import SqbFinishOperator
from airflow_provider_sqb.operators.model import SqbModelOperator
from airflow_provider_sqb.operators.run import SqbRunOperator
from airflow_provider_sqb.task_runtime.reachable import reach
from airflow_provider_sqb.task_runtime.shares import shares

if TYPE_CHECKING:
    from airflow.sdk import DAG, BaseOperator

    from airflow_provider_sqb.plan.plan import Plan

States = Mapping[str, str | None]

# A task in one of these states has yet to read the plan.
_WAITING = (None, TaskInstanceState.UP_FOR_RETRY)


class Crew:
    def __init__(self, dag: DAG, plan_task_id: str) -> None:
        self._tasks = dag.task_dict
        members = [task for task in dag.tasks if getattr(task, "plan_task_id", None) == plan_task_id]
        # Told by a mark, since importing the approval operator would slow the parse of every DAG.
        self._approvals: list[Any] = [task for task in members if getattr(task, "holds_plan", False)]
        self._size = sum(isinstance(task, SqbOperator) for task in members) + len(self._approvals)
        self._models = [task for task in members if isinstance(task, SqbModelOperator)]
        self._runs = [task for task in members if isinstance(task, SqbRunOperator)]
        self._finishes = [task for task in members if isinstance(task, SqbFinishOperator)]

    @property
    def approvals(self) -> list[str]:
        """The ids of the tasks that hold the plan for a person."""
        return [task.task_id for task in self._approvals]

    def past_asking(self, states: States) -> list[str]:
        """Those of them that will not show this plan to anyone."""
        return [task_id for task_id in self.approvals if task_id not in states or states[task_id] not in _WAITING]

    def needed(self, plan: Plan) -> dict[str, str]:
        """The models' tasks that must start, each with its share.

        An idle task between two planned ones is among them. Skipped early, it would let its
        child start before its parent has ended, so it waits its turn and skips itself.
        """
        names = shares(plan)
        planned = {task.task_id for task in self._models if task.model in names}
        after = reach(planned, lambda task_id: self._tasks[task_id].downstream_task_ids)
        before = reach(planned, lambda task_id: self._tasks[task_id].upstream_task_ids)
        return {task.task_id: task.model for task in self._models if task.task_id in after and task.task_id in before}

    def idle(self, plan: Plan) -> list[BaseOperator]:
        """The tasks to skip in bulk."""
        if not (plan.models or plan.audits):
            return [*self._approvals, *self._models, *self._runs]
        needed = self.needed(plan)
        return [task for task in self._models if task.task_id not in needed]

    def stranded(self, plan: Plan, states: States) -> list[str]:
        """The shares whose task is past reading this plan, or is not in this run at all."""

        def waiting(task: BaseOperator) -> bool:
            return task.task_id in states and states[task.task_id] in _WAITING

        only_planning = not (self._models or self._runs or self._finishes)
        if only_planning or any(map(waiting, self._runs)):
            return []
        covered = {task.model for task in self._models if waiting(task)}
        return [name for name in shares(plan) if name not in covered]

    def has_signed_off(self, states: States) -> bool:
        """Whether a finish task is already green, so that the run will be, whatever the plan task does now."""
        return any(states.get(task.task_id) == TaskInstanceState.SUCCESS for task in self._finishes)

    def is_whole_dag(self) -> bool:
        """Whether the DAG holds nothing but these tasks, their plan task and the sensor before it."""
        return len(self._tasks) == self._size + 1


def with_prerequisites(plan: Plan, names: Iterable[str]) -> set[str]:
    """The named shares, and those that they wait for."""
    return reach(names, shares(plan).__getitem__)
