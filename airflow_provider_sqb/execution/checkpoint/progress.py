"""Reads from state how far a plan has got."""

from collections.abc import Mapping, Sequence

from airflow_provider_sqb import clock
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.work import LogPosition
from airflow_provider_sqb.state.records import NodeState, Record
from airflow_provider_sqb.state.store import Store


class Progress:
    """The records that followed a plan's marks."""

    def __init__(
        self, store: Store, plan_id: str, node_states: Mapping[str, NodeState], positions: Mapping[str, LogPosition]
    ) -> None:
        self._plan_id, self._positions = plan_id, positions
        ranges = {
            name: range(position.seq + 1, node_states[name].seq + 1)
            for name, position in positions.items()
            if name in node_states
        }
        records = store.records((name, seq) for name, seqs in ranges.items() for seq in seqs)
        self._later = {name: [records[name, seq] for seq in seqs] for name, seqs in ranges.items()}

    def later(self, name: str) -> Sequence[Record]:
        return self._later.get(name, ())

    def is_done(self, name: str) -> bool:
        """By this plan, perhaps after planning the step again, or by another run that had the same work."""
        work = self._positions[name].work
        return any(r.done and (r.work == work or r.plan_id == self._plan_id) for r in self.later(name))

    def surprised(self, name: str) -> bool:
        """Whether this very plan changed an input in another way than it foresaw."""
        work = self._positions[name].work
        ours = (record for record in self.later(name) if record.plan_id == self._plan_id)
        return any((r.changes and r.work != work) or r.revises or (work and r.kind == "superseded") for r in ours)

    def holds(self, name: str) -> bool:
        """Whether the log has the very snapshot that the plan saw, and not another run's in its place."""
        position = self._positions[name]
        return not position.work or any(record.work == position.work for record in self.later(name))

    def accounted_for(self, name: str) -> int:
        """An input's last record that the plan foresaw. What another run added after it is still owed."""
        position = self._positions[name]
        seq = position.seq
        for record in self.later(name):
            if record.changes and record.work != position.work:
                break
            seq = record.seq
        return seq


def unfinished(store: Store, plan: Plan) -> list[str]:
    positions = {step.name: step.work.position for step in plan.models}
    progress = Progress(store, plan.plan_id, store.node_states(positions) if store.exists() else {}, positions)
    node_states = store.node_states({audit.task for audit in plan.audits}) if plan.audits and store.exists() else {}
    results = ((audit, node_states.get(audit.task, NodeState("")).audits.get(audit.name)) for audit in plan.audits)
    unaudited = (
        audit.name for audit, last in results if not (last and last.seq > audit.seq and last.status != "failed")
    )
    return [*(name for name in positions if not progress.is_done(name)), *unaudited]


def settle(store: Store, plan_id: str, names: Sequence[str]) -> None:
    """Marks steps as done because another run's work left nothing for them."""
    for name in names:
        node_state, now = store.lock(name), clock.now()
        store.append(
            node_state, Record(name=name, seq=node_state.seq + 1, kind="superseded", at=now, plan_id=plan_id, done=True)
        )
