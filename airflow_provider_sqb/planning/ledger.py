"""The changes of every model and source: those in the log, and those that the plan adds."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.planning.renames import unseen
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.planning.work import Debt, Mark, Observation
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.warehouses.catalog import Snapshot


class Ledger:
    def __init__(self, graph: Graph, situation: Situation, debts: Sequence[Debt]) -> None:
        self._graph, self._situation = graph, situation
        self._planned: dict[str, tuple[str, tuple[Change, ...]]] = {}
        self._live: dict[str, tuple[str, ...]] = {}
        self.observations: list[Observation] = []
        self.debts = [debt for debt in debts if not debt.source]
        restated = {debt.name: debt for debt in debts if debt.source}
        for name in sorted({*situation.sightings, *restated}):
            self._observe(name, restated.get(name))

    def _observe(self, name: str, debt: Debt | None) -> None:
        head, sighting = self._situation.head(name), self._situation.sightings.get(name)
        snapshot = sighting.snapshot if sighting else head.snapshot
        changes: tuple[Change, ...] = (Change("data"),) if sighting and snapshot is None else ()
        work = digest(head.seq, snapshot, debt) if debt or (snapshot and snapshot != head.snapshot) else ""
        if snapshot and snapshot != head.snapshot:
            changes = (Change("data", self._only_added(head.snapshot, snapshot)),)
            self.observations.append(
                Observation(name=name, mark=Mark(head.seq, work), snapshot=snapshot, changes=changes)
            )
        if debt:
            self.debts.append(structs.replace(debt, work=work))
            changes += debt.owed.changes
        if work or changes:
            self.add(name, work, changes)

    def _only_added(self, old: Snapshot | None, new: Snapshot) -> tuple[str, ...] | None:
        """The new columns of a source whose rows and old columns were not written."""
        if old is None or old.token != new.token or new.columns[: len(old.columns)] != old.columns:
            return None
        return tuple(column.name for column in new.columns[len(old.columns) :])

    def add(self, name: str, work: str, changes: tuple[Change, ...]) -> None:
        self._planned[name] = (work, changes)

    def is_planned(self, name: str) -> bool:
        return name in self._planned

    def mark(self, name: str) -> Mark:
        return Mark(self._situation.head(name).seq, self._planned[name][0] if name in self._planned else "")

    def version(self, name: str) -> str:
        """Names an input's contents once the plan has run, the same whether or not another run got there first."""
        return self._planned[name][0] if name in self._planned else self._situation.head(name).version

    def since(self, name: str, marks: Mapping[str, int]) -> tuple[Change, ...]:
        records = unseen(self._situation.head(name), marks)
        if records is None:
            return (Change("code"),)
        changes = [change for key in records for change in self._situation.records[key].changes]
        return merged([*changes, *(self._planned[name][1] if name in self._planned else ())])

    def direct_inputs(self, node: Node) -> tuple[str, ...]:
        """Besides models and sources, the functions that someone else defined in the warehouse."""
        functions = (f"{call}()" for call in node.foreign_calls if f"{call}()" in self._situation.sightings)
        return tuple(dict.fromkeys((*node.sources, *functions, *node.parents)))

    def live_inputs(self, node: Node) -> tuple[str, ...]:
        """All that running its query reads. A view holds no rows, so it follows its own inputs here.

        Call it in topological order.
        """
        if node.name not in self._live:
            views = (self._graph.nodes[name] for name in node.parents if not self._graph.nodes[name].holds_rows)
            behind = (name for view in views for name in (*self._live[view.name], view.name))
            self._live[node.name] = tuple(dict.fromkeys((*behind, *self.direct_inputs(node))))
        return self._live[node.name]
