"""Spares a worker the models' tasks, of which it runs one at most.

Airflow parses the DAG file again for each task, and says which. The models' tasks are then put off, and the project
is not read. They are made after all as soon as anyone looks for them, so a DAG file, a cluster policy or a callback
sees them as ever. A look that this module does not know counts as such, and so costs only time.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_sqb.dag_building.model_tasks import ModelTasks, wire
from airflow_provider_sqb.operators.finish import SqbFinishOperator
from airflow_provider_sqb.operators.model import SqbModelOperator

if TYPE_CHECKING:
    from airflow.sdk import DAG, BaseOperator

    from airflow_provider_sqb.task_runtime.plan_xcom import Delivery

_DEFINITIONS = ("airflow.sdk.definitions.", "airflow.sdk.bases.", "airflow.sdk._shared.")
"""The modules of DAGs, groups and operators, which look at tasks only for whoever calls them."""
_RUNNERS = ("airflow.dag_processing.", "airflow.sdk.execution_time.", "airflow_provider_sqb.")
_ARROWS = frozenset(
    {"__rshift__", "__lshift__", "__rrshift__", "__rlshift__", "set_upstream", "set_downstream", "chain"}
)
"""They need only a group's first and last task."""
_ADDITIONS = frozenset({"apply_defaults", "__call__", "__init__", "expand", "expand_kwargs"})
"""They make a task or a group, and look only for a clash of ids."""
_FROM_THE_PROJECT = frozenset(
    {"model", "owner", "doc_md", "inlets", "outlets", "upstream_task_ids", "downstream_task_ids"}
)


def put_off(models: ModelTasks, finish: BaseOperator, dag_id: str, task_id: str) -> None:
    """`dag_id` and `task_id` name the task that this worker is to run."""
    group, dag = models.group, models.group.dag
    if not isinstance(tasks := dag.task_dict, _Watched):
        dag.task_dict = tasks = _Watched(tasks, _Waiting(dag, dag_id, task_id), _ARROWS | _ADDITIONS)
    part = _Part(models, finish)
    if not part.prefix:  # Any new task's id may clash with a model's.
        tasks.harmless = _ARROWS
    group.children = _Watched(group.children, tasks.waiting, _ARROWS)
    tasks.waiting.parts.append(part)


class LoneTask(SqbModelOperator):
    """A model's task that was made from its id alone. It learns its model from the plan."""

    _original: LoneTask
    """Airflow runs a copy."""
    _make_all: Callable[[], None]

    @property
    def task_type(self) -> str:
        return SqbModelOperator.__name__

    def __getattribute__(self, name: str) -> Any:
        get = super().__getattribute__
        if name not in _FROM_THE_PROJECT or "_original" not in get("__dict__") or _look()[0].startswith(_RUNNERS):
            return get(name)
        get("_make_all")()
        # The outlets of the copy are the events that it will emit.
        return get(name) if name == "outlets" else object.__getattribute__(get("_original"), name)

    def share(self, delivery: Delivery) -> str:
        if (share := delivery.share_of(self.task_id)) is None:
            self._make_all()
            if self._original.model == "":
                raise AirflowFailException(f"The DAG no longer has a task `{self.task_id}`. Start a new run.")
        self.model = share or self._original.model
        return self.model


class _Part:
    """An `SqbDag` or an `SqbTaskGroup` whose models' tasks are put off."""

    def __init__(self, models: ModelTasks, finish: BaseOperator) -> None:
        self._models, self._finish, self._dag = models, finish, models.group.dag
        self._defaults = {"default_args": copy(self._dag.default_args), "params": deepcopy(self._dag.params)}
        self._lone: LoneTask | None = None
        self.prefix = models.prefix

    def make_one(self, task_id: str) -> LoneTask:
        with self._as_it_was():
            self._lone = LoneTask(task_id=task_id.removeprefix(self.prefix), model="", **self._models.arguments)
        wire(self._models.gates, self._lone)
        wire([self._lone], self._finish)
        return self._lone

    def make_all(self) -> None:
        with self._as_it_was():
            wire(self._models.make(self._lone), self._finish)

    @contextmanager
    def _as_it_was(self) -> Iterator[None]:
        """The tasks get the defaults that they would have got in their turn."""
        now = {name: getattr(self._dag, name) for name in self._defaults}
        vars(self._dag).update(self._defaults)
        try:
            yield
        finally:
            vars(self._dag).update(now)


class _Waiting:
    """The parts of one DAG whose models have no tasks yet."""

    def __init__(self, dag: DAG, dag_id: str, task_id: str) -> None:
        self._dag, self._dag_id, self._task_id = dag, dag_id, task_id
        self.parts: list[_Part] = []
        self._settled = False

    def looked_at(self, harmless: frozenset[str]) -> None:
        if not self.parts:
            return
        module, calls = _look()
        if "__hash__" in calls:
            return
        if module.startswith("airflow.dag_processing."):
            self._settle()
        elif not (module.startswith(_RUNNERS) or (calls and calls[-1] in harmless)):
            self.make_all()

    def make_all(self) -> None:
        parts, self.parts = self.parts, []
        for part in parts:
            part.make_all()

    def _settle(self) -> None:
        """Makes what the worker's task needs. Only now, with the file loaded, is it known whose task that is."""
        if self._settled or self._dag.dag_id != self._dag_id:
            return
        self._settled = True
        task = self._dag.task_dict.get(self._task_id)
        owners = [part for part in self.parts if self._task_id.startswith(part.prefix)]
        if task is None and len(owners) == 1:
            lone = owners[0].make_one(self._task_id)
            vars(lone).update(_original=lone, _make_all=self.make_all)
        elif not isinstance(task, SqbFinishOperator):  # Any other may skip tasks, or look at them.
            self.make_all()


def _watched(name: str) -> Callable[..., Any]:
    def method(self: _Watched, *arguments: Any) -> Any:
        self.waiting.looked_at(self.harmless)
        return getattr(dict, name)(self, *arguments)

    return method


class _Watched(dict[str, Any]):
    """A DAG's tasks or a group's children."""

    def __init__(self, found: dict[str, Any], waiting: _Waiting, harmless: frozenset[str]) -> None:
        super().__init__(found)
        self.waiting, self.harmless = waiting, harmless

    __contains__, __getitem__, __len__ = map(_watched, ("__contains__", "__getitem__", "__len__"))
    copy, get, items, keys, pop, values = map(_watched, ("copy", "get", "items", "keys", "pop", "values"))

    def __iter__(self) -> Iterator[str]:
        # A DAG's hash covers its task ids. If making them changed it, Airflow would load the DAG twice.
        return iter(() if "__hash__" in _look()[1] else self.keys())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


def _look() -> tuple[str, Sequence[str]]:
    """The module that is looking at a task, and the calls into Airflow's definitions that it looks through."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    calls = []
    while frame and frame.f_globals.get("__name__", "").startswith(_DEFINITIONS):
        calls.append(frame.f_code.co_name)
        frame = frame.f_back
    return frame.f_globals.get("__name__", "") if frame else "", calls
