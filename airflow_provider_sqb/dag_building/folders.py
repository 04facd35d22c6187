"""Draws the folders of models/ as task groups that leave their tasks' ids alone.

Airflow cannot sort groups that wait for each other, and its grid and graph then fail to load. So a folder that
is read by one that it reads is drawn in parts.
"""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, NamedTuple

from airflow.sdk import TaskGroup

from airflow_provider_sqb.task_runtime.reachable import find_reachable

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Graph
    from airflow_provider_sqb.dag_building.layout import Slot

_LONGEST = 120


class _Member(NamedTuple):
    """What lies directly in a group: a folder, or the task of a share."""

    is_folder: bool
    name: str


def add_folder_groups(
    outer: TaskGroup, graph: Graph, slots: Sequence[Slot], task_ids: Collection[str]
) -> dict[str, TaskGroup]:
    """Adds the groups, and returns the group of each share. `task_ids` are those that tasks will have in `outer`."""
    folders = {slot.share: _list_folders(graph, slot.share) for slot in slots}
    prefix = f"{outer.group_id}__" if outer.group_id else ""
    groups: dict[str, TaskGroup] = {}

    def fill(group: TaskGroup, inside: Sequence[Slot], path: tuple[str, ...]) -> None:
        depth = len(path)
        members = {slot.share: _find_member(slot.share, folders[slot.share], depth) for slot in inside}
        if not any(member.is_folder for member in members.values()):
            groups.update(dict.fromkeys(members, group))
            return
        parts_drawn = Counter[str]()
        for member, part in _split_into_parts(inside, members):
            if not member.is_folder:
                groups[member.name] = group
                continue
            parts_drawn[member.name] += 1
            number = parts_drawn[member.name]
            label = member.name if number == 1 else f"{member.name} ({number})"
            child_path = (*path, label)
            child = TaskGroup(
                group_id=_find_free_id(f"{prefix}models__{'__'.join(child_path)}", group, task_ids),
                group_display_name=label,
                prefix_group_id=False,
                parent_group=group,
                dag=outer.dag,
            )
            fill(child, part, child_path)

    fill(outer, slots, ())
    return groups


def _list_folders(graph: Graph, share: str) -> list[str]:
    """Returns the folders between models/ and the share's file."""
    if share not in graph.nodes:
        return []
    parts = graph.nodes[share].path.split("/")
    if parts[0] != "models":
        return []
    return parts[1:-1]


def _find_member(share: str, folders: Sequence[str], depth: int) -> _Member:
    if len(folders) > depth:
        return _Member(is_folder=True, name=folders[depth])
    return _Member(is_folder=False, name=share)


def _find_free_id(text: str, parent: TaskGroup, task_ids: Collection[str]) -> str:
    candidate = re.sub(r"[^\w-]", "_", text)[:_LONGEST]
    while candidate in task_ids or parent.child_id(candidate) in parent.used_group_ids:  # type: ignore[no-untyped-call]
        candidate = f"{candidate[:_LONGEST]}_{zlib.crc32((text + candidate).encode()):08x}"
    return candidate


def _split_into_parts(slots: Sequence[Slot], members: Mapping[str, _Member]) -> list[tuple[_Member, list[Slot]]]:
    """Returns each member with its slots, in as many parts as leave no cycle among them.

    `slots` are in topological order. Within a cycle, a slot goes in a later part than any parent whose member first
    appears after its own.
    """
    reads = _list_reads(slots, members)
    cycles = _find_cycles(reads)
    rank = {member: position for position, member in enumerate(reads)}
    stages: dict[str, int] = {}
    parts: dict[tuple[int, _Member], list[Slot]] = {}
    for slot in slots:
        member = members[slot.share]
        cycle = cycles.get(member, ())
        stage = 0
        for parent in slot.parents:
            if members.get(parent) not in cycle:
                continue
            earliest = stages[parent]
            if rank[members[parent]] > rank[member]:
                earliest += 1
            stage = max(stage, earliest)
        stages[slot.share] = stage
        parts.setdefault((stage, member), []).append(slot)
    by_stage = sorted(parts, key=lambda key: key[0])
    return [(member, parts[stage, member]) for stage, member in by_stage]


def _list_reads(slots: Sequence[Slot], members: Mapping[str, _Member]) -> dict[_Member, set[_Member]]:
    """Returns each member with the other members that it reads."""
    reads: dict[_Member, set[_Member]] = {member: set() for member in members.values()}
    for slot in slots:
        member = members[slot.share]
        for parent in slot.parents:
            if parent in members and members[parent] != member:
                reads[member].add(members[parent])
    return reads


def _find_cycles(reads: Mapping[_Member, set[_Member]]) -> dict[_Member, set[_Member]]:
    """Returns, for each member on a cycle, all that it both reads and is read by, however indirectly."""
    if not _has_cycle(reads):
        return {}
    readers: dict[_Member, set[_Member]] = {member: set() for member in reads}
    for member, inputs in reads.items():
        for read in inputs:
            readers[read].add(member)
    cycles: dict[_Member, set[_Member]] = {}
    for member in reads:
        if member.is_folder and member not in cycles:  # Every cycle has a folder on it.
            upstream = find_reachable(reads[member], lambda other: reads[other])
            downstream = find_reachable(readers[member], lambda other: readers[other])
            cycle = upstream & downstream
            cycles.update(dict.fromkeys(cycle, cycle))
    return cycles


def _has_cycle(reads: Mapping[_Member, set[_Member]]) -> bool:
    try:
        TopologicalSorter(reads).prepare()
    except CycleError:
        return True
    return False
