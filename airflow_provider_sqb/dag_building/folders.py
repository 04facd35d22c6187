"""The folders of models/ as task groups that leave their tasks' ids alone.

Airflow cannot sort groups that wait for each other, and its grid and graph then fail to load. So a folder that
is read by one that it reads is drawn in parts.
"""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from airflow.sdk import TaskGroup

from airflow_provider_sqb.task_runtime.reachable import reach

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Graph
    from airflow_provider_sqb.dag_building.layout import Slot

Member = tuple[bool, str]
"""Of a group: whether it is a folder, and the name of that folder or of a share."""

_LONGEST = 120


def folder_groups(outer: TaskGroup, graph: Graph, slots: Sequence[Slot], ids: Collection[str]) -> dict[str, TaskGroup]:
    """Makes the groups, and gives each share's. `ids` are those that the tasks will have within `outer`."""
    folders = {slot.share: _folders(graph, slot.share) for slot in slots}
    prefix = f"{outer.group_id}__" if outer.group_id else ""

    def fill(group: TaskGroup, within: Sequence[Slot], trail: tuple[str, ...]) -> Iterator[tuple[str, TaskGroup]]:
        depth = len(trail)
        if all(len(folders[slot.share]) == depth for slot in within):
            yield from ((slot.share, group) for slot in within)
            return
        members = {
            s.share: (True, f[depth]) if len(f := folders[s.share]) > depth else (False, s.share) for s in within
        }
        seen = Counter[str]()
        for (is_folder, name), part in _parts(within, members):
            if not is_folder:
                yield name, group
                continue
            seen[name] += 1
            path = (*trail, name if seen[name] == 1 else f"{name} ({seen[name]})")
            group_id = _free_id(f"{prefix}models__{'__'.join(path)}", group, ids)
            child = TaskGroup(
                group_id=group_id, group_display_name=path[-1], prefix_group_id=False, parent_group=group, dag=outer.dag
            )
            yield from fill(child, part, path)

    return dict(fill(outer, slots, ()))


def _folders(graph: Graph, share: str) -> list[str]:
    parts = graph.nodes[share].path.split("/") if share in graph.nodes else []
    return parts[1:-1] if parts[:1] == ["models"] else []


def _free_id(text: str, parent: TaskGroup, ids: Collection[str]) -> str:
    candidate = re.sub(r"[^\w-]", "_", text)[:_LONGEST]
    while candidate in ids or parent.child_id(candidate) in parent.used_group_ids:  # type: ignore[no-untyped-call]
        candidate = f"{candidate[:_LONGEST]}_{zlib.crc32((text + candidate).encode()):08x}"
    return candidate


def _parts(slots: Sequence[Slot], members: Mapping[str, Member]) -> list[tuple[Member, list[Slot]]]:
    """Each member with its slots, in as many parts as leave no cycle among them. `slots` are in topological order.

    Within a cycle, a slot goes in a later part than any parent whose member first appears after its own.
    """
    reads: dict[Member, set[Member]] = {member: set() for member in members.values()}
    for slot in slots:
        own = members[slot.share]
        reads[own].update(members[name] for name in slot.parents if members.get(name, own) != own)
    cycles, rank = _cycles(reads), {member: at for at, member in enumerate(reads)}
    stages: dict[str, int] = {}
    parts: dict[tuple[int, Member], list[Slot]] = {}
    for slot in slots:
        own = members[slot.share]
        entangled = (name for name in slot.parents if members.get(name) in cycles[own]) if own in cycles else ()
        stage = max((stages[name] + (rank[members[name]] > rank[own]) for name in entangled), default=0)
        stages[slot.share] = stage
        parts.setdefault((stage, own), []).append(slot)
    return [(member, part) for (_, member), part in sorted(parts.items(), key=lambda item: item[0][0])]


def _cycles(reads: Mapping[Member, set[Member]]) -> dict[Member, set[Member]]:
    """For each member on a cycle, all that it both reads and is read by, however indirectly."""
    try:
        TopologicalSorter(reads).prepare()
    except CycleError:
        readers: dict[Member, set[Member]] = {member: set() for member in reads}
        for member, inputs in reads.items():
            for each in inputs:
                readers[each].add(member)
        found: dict[Member, set[Member]] = {}
        for member in reads:
            if member[0] and member not in found:  # Every cycle has a folder on it.
                cycle = reach(reads[member], reads.__getitem__) & reach(readers[member], readers.__getitem__)
                found |= dict.fromkeys(cycle, cycle)
        return found
    return {}
