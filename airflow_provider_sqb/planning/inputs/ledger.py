"""The changes of every model and source: those in the log, and those that the plan adds."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.plan.start_records import NewSnapshot, PlannedRestatement
from airflow_provider_sqb.plan.work import LogPosition
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.inputs.renames import unseen
from airflow_provider_sqb.planning.inputs.source_changes import Fold, SourceChange, compare_snapshots
from airflow_provider_sqb.project.sources import SourceSettings
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.warehouses.snapshot import Snapshot

_UNSEEN = Snapshot("")


class Ledger:
    def __init__(
        self, graph: Graph, plan_inputs: PlanInputs, restatements: Sequence[PlannedRestatement], fold: Fold
    ) -> None:
        self._graph, self._plan_inputs, self._fold = graph, plan_inputs, fold
        self.source_changes: dict[str, SourceChange] = {}
        self._planned: dict[str, tuple[str, tuple[Change, ...]]] = {}
        self._restored: dict[str, str] = {}
        self._live: dict[str, tuple[str, ...]] = {}
        self.new_snapshots: list[NewSnapshot] = []
        self.restatements = [restatement for restatement in restatements if not restatement.source]
        restated = {restatement.name: restatement for restatement in restatements if restatement.source}
        for name in sorted({*plan_inputs.observations, *restated}):
            self._observe(name, restated.get(name))

    def _observe(self, name: str, restatement: PlannedRestatement | None) -> None:
        node_state, found = self._plan_inputs.node_state(name), self._move(name)
        differs = found is not None and found.snapshot != (node_state.snapshot or _UNSEEN)
        changes = found.changes if found else ()
        work = (
            digest(node_state.seq, found and found.snapshot.stamp, restatement)
            if restatement or (differs and changes)
            else ""
        )
        if found and differs:
            self.new_snapshots.append(
                NewSnapshot(
                    name=name, position=LogPosition(node_state.seq, work), snapshot=found.snapshot, changes=changes
                )
            )
        if restatement:
            self.restatements.append(structs.replace(restatement, work=work))
            changes += restatement.pending_work.changes
        if changes:
            self.add(name, work, changes)

    def _move(self, name: str) -> SourceChange | None:
        """A source that cannot be observed loses its snapshot, so that the next one counts as a move too."""
        observation, last, source = (
            self._plan_inputs.observations.get(name),
            self._plan_inputs.node_state(name).snapshot,
            self._graph.sources.get(name),
        )
        if observation is None:
            return None
        if observation.snapshot is None:
            blank = Snapshot("", axis=last.axis, gone=last.gone, stamp=last.stamp) if last else _UNSEEN
            self.source_changes[name] = SourceChange(blank, (Change("data"),))
        else:
            settings = source.settings if source else SourceSettings()
            self.source_changes[name] = compare_snapshots(
                last, observation.snapshot, observation.reached, settings, self._plan_inputs.now, self._fold
            )
        return self.source_changes[name]

    def snapshot(self, name: str) -> Snapshot | None:
        return (
            self.source_changes[name].snapshot
            if name in self.source_changes
            else self._plan_inputs.node_state(name).snapshot
        )

    def add(self, name: str, work: str, changes: tuple[Change, ...], restored: str = "") -> None:
        """`restored` is the earlier version that the work returns to."""
        self._planned[name], self._restored[name] = (work, changes), restored

    def is_planned(self, name: str) -> bool:
        return name in self._planned

    def is_loader(self, name: str) -> bool:
        return name in self._graph.nodes and self._graph.nodes[name].role == "loader"

    def position(self, name: str) -> LogPosition:
        return LogPosition(
            self._plan_inputs.node_state(name).seq, self._planned[name][0] if name in self._planned else ""
        )

    def version(self, name: str) -> str:
        """Names an input's contents once the plan has run, the same whether or not another run got there first."""
        if name in self._planned:
            return self._restored[name] or self._planned[name][0]
        return self._plan_inputs.node_state(name).version

    def since(self, name: str, positions: Mapping[str, int]) -> tuple[Change, ...]:
        if self.is_loader(name):  # what it has loaded shows in its source
            return self._planned[name][1] if name in self._planned else ()
        records = unseen(self._plan_inputs.node_state(name), positions)
        if records is None:
            return (Change("code"),)
        changes = [change for key in records for change in self._plan_inputs.records[key].changes]
        return merged([*changes, *(self._planned[name][1] if name in self._planned else ())])

    def direct_inputs(self, node: Node) -> tuple[str, ...]:
        """Besides models and sources, the functions that someone else defined in the warehouse."""
        functions = (f"{call}()" for call in node.foreign_calls if f"{call}()" in self._plan_inputs.observations)
        return tuple(dict.fromkeys((*node.sources, *functions, *node.parents, *node.loaders)))

    def live_inputs(self, node: Node) -> tuple[str, ...]:
        """All that running its query reads. A view holds no rows, so it follows its own inputs here.

        Call it in topological order.
        """
        if node.name not in self._live:
            views = (self._graph.nodes[name] for name in node.parents if not self._graph.nodes[name].holds_rows)
            behind = (name for view in views for name in (*self._live[view.name], view.name))
            self._live[node.name] = tuple(dict.fromkeys((*behind, *self.direct_inputs(node))))
        return self._live[node.name]
