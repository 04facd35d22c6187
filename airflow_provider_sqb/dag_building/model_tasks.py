"""A task for each model of a selection, wired as the project is."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk import TriggerRule

from airflow_provider_sqb.dag_building.docs import room_for_code
from airflow_provider_sqb.dag_building.layout import Slot, layout
from airflow_provider_sqb.dag_building.task_ids import task_ids
from airflow_provider_sqb.operators.model import SqbModelOperator
from airflow_provider_sqb.operators.mould import Mould

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator, TaskGroup

    from airflow_provider_sqb.assets.project import ProjectAssets


@dataclass(frozen=True)
class ModelTasks:
    group: TaskGroup
    assets: ProjectAssets
    gates: Sequence[BaseOperator]
    """`plan` and any approval. Each task is their direct child, since a skip or a failure reaches no further."""
    shared: Mapping[str, Any]
    declare_assets: bool
    group_by_folder: bool
    _moulds: dict[tuple[str | None, ...], Mould] = field(default_factory=dict)

    @cached_property
    def prefix(self) -> str:
        return self.group.child_id("")  # type: ignore[no-untyped-call,no-any-return]

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return {**self.shared, "trigger_rule": TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS}

    def make(self, made: SqbModelOperator | None = None) -> list[BaseOperator]:
        """`made` is one of them that exists already, and has yet to learn what the project says of it."""
        with _no_collection():
            return self._make(made)

    def _make(self, made: SqbModelOperator | None) -> list[BaseOperator]:
        graph, selected = self.assets.graph, self.assets.selected
        slots = list(layout(graph, selected))
        labels = {*graph.nodes, *(slot.label for slot in slots)}
        ids = task_ids(labels, [gate.task_id.rpartition(".")[2] for gate in self.gates])
        groups, room = self._folders(slots, ids), room_for_code(len(slots))
        tasks: dict[str, BaseOperator] = {}
        for slot in slots:
            task_id, node = ids[slot.label], graph.nodes.get(slot.share)
            owner = node.settings.owner if node else None
            if made and made.task_id == self.prefix + task_id:
                task = made
                task.model, task.owner = slot.share, owner or task.owner
            else:
                task = self._task(task_id, slot, groups.get(slot.share, self.group), owner)
            tasks[slot.share] = task
            wire([*self.gates, *(tasks[parent] for parent in slot.parents)], task)
            if node:
                task.document(node, room)
            if self.declare_assets and slot.share in selected:
                task.declare(self.assets, (slot.share,))
        return list(tasks.values())

    def _folders(self, slots: Sequence[Slot], ids: Mapping[str, str]) -> Mapping[str, TaskGroup]:
        if not self.group_by_folder:
            return {}
        from airflow_provider_sqb.dag_building.folders import folder_groups

        return folder_groups(self.group, self.assets.graph, slots, set(ids.values()))

    def _task(self, task_id: str, slot: Slot, group: TaskGroup, owner: str | None) -> SqbModelOperator:
        if group is not self.group:  # A folder's group adds no prefix, not even that of the groups around it.
            task_id = self.prefix + task_id
        label = slot.label if task_id != slot.label else None
        if (kind := (group.group_id, owner, label)) not in self._moulds:
            own = {key: value for key, value in (("owner", owner), ("task_display_name", label)) if value}
            self._moulds[kind] = Mould(self.arguments | own | {"task_group": group})
        return self._moulds[kind].make(task_id, slot.share)


def wire(parents: Iterable[BaseOperator], child: BaseOperator) -> None:
    """`parents >> child` for tasks of one DAG. Airflow's way hashes every task id in the DAG for each edge."""
    for parent in parents:
        parent.downstream_task_ids.add(child.task_id)
        child.upstream_task_ids.add(parent.task_id)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Thousands of objects that all stay would set off Python's collector again and again, to find nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
