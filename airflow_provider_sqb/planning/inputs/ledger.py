"""The changes of every model and source: those in the log, and those that the plan adds."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.plan.work import Debt, Mark, Observation
from airflow_provider_sqb.planning.inputs.plan_inputs import Situation
from airflow_provider_sqb.planning.inputs.renames import unseen
from airflow_provider_sqb.planning.inputs.source_changes import Fold, Move, move
from airflow_provider_sqb.project.sources import SourceSettings
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.warehouses.snapshot import Snapshot

_UNSEEN = Snapshot("")


class Ledger:
    def __init__(self, graph: Graph, situation: Situation, debts: Sequence[Debt], fold: Fold) -> None:
        self._graph, self._situation, self._fold = graph, situation, fold
        self.moves: dict[str, Move] = {}
        self._planned: dict[str, tuple[str, tuple[Change, ...]]] = {}
        self._restored: dict[str, str] = {}
        self._live: dict[str, tuple[str, ...]] = {}
        self.observations: list[Observation] = []
        self.debts = [debt for debt in debts if not debt.source]
        restated = {debt.name: debt for debt in debts if debt.source}
        for name in sorted({*situation.sightings, *restated}):
            self._observe(name, restated.get(name))

    def _observe(self, name: str, debt: Debt | None) -> None:
        head, found = self._situation.head(name), self._move(name)
        differs = found is not None and found.snapshot != (head.snapshot or _UNSEEN)
        changes = found.changes if found else ()
        work = digest(head.seq, found and found.snapshot.stamp, debt) if debt or (differs and changes) else ""
        if found and differs:
            self.observations.append(
                Observation(name=name, mark=Mark(head.seq, work), snapshot=found.snapshot, changes=changes)
            )
        if debt:
            self.debts.append(structs.replace(debt, work=work))
            changes += debt.owed.changes
        if changes:
            self.add(name, work, changes)

    def _move(self, name: str) -> Move | None:
        """A source that cannot be observed loses its snapshot, so that the next one counts as a move too."""
        sighting, last, source = (
            self._situation.sightings.get(name),
            self._situation.head(name).snapshot,
            self._graph.sources.get(name),
        )
        if sighting is None:
            return None
        if sighting.snapshot is None:
            blank = Snapshot("", axis=last.axis, gone=last.gone, stamp=last.stamp) if last else _UNSEEN
            self.moves[name] = Move(blank, (Change("data"),))
        else:
            settings = source.settings if source else SourceSettings()
            self.moves[name] = move(
                last, sighting.snapshot, sighting.reached, settings, self._situation.now, self._fold
            )
        return self.moves[name]

    def snapshot(self, name: str) -> Snapshot | None:
        return self.moves[name].snapshot if name in self.moves else self._situation.head(name).snapshot

    def add(self, name: str, work: str, changes: tuple[Change, ...], restored: str = "") -> None:
        """`restored` is the earlier version that the work returns to."""
        self._planned[name], self._restored[name] = (work, changes), restored

    def is_planned(self, name: str) -> bool:
        return name in self._planned

    def is_loader(self, name: str) -> bool:
        return name in self._graph.nodes and self._graph.nodes[name].role == "loader"

    def mark(self, name: str) -> Mark:
        return Mark(self._situation.head(name).seq, self._planned[name][0] if name in self._planned else "")

    def version(self, name: str) -> str:
        """Names an input's contents once the plan has run, the same whether or not another run got there first."""
        if name in self._planned:
            return self._restored[name] or self._planned[name][0]
        return self._situation.head(name).version

    def since(self, name: str, marks: Mapping[str, int]) -> tuple[Change, ...]:
        if self.is_loader(name):  # what it has loaded shows in its source
            return self._planned[name][1] if name in self._planned else ()
        records = unseen(self._situation.head(name), marks)
        if records is None:
            return (Change("code"),)
        changes = [change for key in records for change in self._situation.records[key].changes]
        return merged([*changes, *(self._planned[name][1] if name in self._planned else ())])

    def direct_inputs(self, node: Node) -> tuple[str, ...]:
        """Besides models and sources, the functions that someone else defined in the warehouse."""
        functions = (f"{call}()" for call in node.foreign_calls if f"{call}()" in self._situation.sightings)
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
