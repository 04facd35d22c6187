"""A step's dealings with state: its lock, the check that it may run, and its records."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Literal

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import SqbError, StateMovedError, UnforeseenError
from airflow_provider_sqb.execution.audits.audit_step import checked, identities, verdicts
from airflow_provider_sqb.execution.checkpoint.findings import Findings
from airflow_provider_sqb.execution.checkpoint.progress import Progress
from airflow_provider_sqb.execution.checkpoint.summary import Summary
from airflow_provider_sqb.execution.checkpoint.versioning import check_version, hand_back, versioned
from airflow_provider_sqb.execution.writing.job import Written
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, Spans
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.plan.write_scope import AllRows
from airflow_provider_sqb.state.changes import Change, Extent
from airflow_provider_sqb.state.quality import Checked
from airflow_provider_sqb.state.records import NodeState, PendingWork, Record
from airflow_provider_sqb.state.store import Store


class Checkpoint:
    """With state outside the warehouse it spans several transactions, and `resume` takes it into the next."""

    def __init__(self, store: Store, plan: Plan, step: Step, fold: Callable[[str], str]) -> None:
        self.store, self.plan, self.step, self.work, self.fold = store, plan, step, step.work, fold
        self.key, self.began = step.work.position.work, time.monotonic()
        positions, settings = self.work.awaits | self.work.inputs, self.work.definition.settings
        pure = not (self.work.calls or self.work.formerly or settings.pre_hooks or settings.post_hooks)
        self.inputs = store.open_step(
            step.name, positions.keys() - self.work.sources.keys(), self.work.sources, pure=pure
        )
        self.node_state = self.inputs.pop(step.name)
        node_states = self.inputs | {step.name: self.node_state}
        self.progress = Progress(self.store, plan.plan_id, node_states, positions | {step.name: self.work.position})
        self._identities = identities(store, self.work.audits)
        self.continues = self.node_state.version == self.key
        """Earlier batches of this work have committed."""

    @property
    def done(self) -> bool:
        return self.progress.is_done(self.step.name)

    def claim(self) -> None:
        """Checks that state is as the plan found it, and takes over the history of a former name."""
        name, work = self.step.name, self.work
        moved = StateMovedError(f"State moved: another run built `{name}` after this plan was made. Plan again.")
        if work.formerly and not self.continues and self.node_state.built:
            raise moved
        self._succeed()
        based = self.continues or (self.node_state.built.seq if self.node_state.built else 0) == work.base
        if not based or (self.node_state.shadow and self.node_state.shadow.work not in (self.key, work.shadow)):
            raise moved
        check_version(self.store, self.node_state, work)
        intent = self.node_state.intent
        if intent and intent.pending_work.work != self.key and intent.pending_work.id not in work.settles:
            raise UnforeseenError(
                f"State moved: another run began a write of `{name}`, and did not end it. Plan again."
            )
        replanned = any(work.inputs.get(parent, position) != position for parent, position in work.awaits.items())
        before = Progress(self.store, self.plan.plan_id, self.inputs, work.awaits) if replanned else self.progress
        if waiting := [parent for parent in work.awaits if not before.is_done(parent)]:
            raise SqbError(f"`{name}` must follow {', '.join(waiting)}, which this plan has not built. Run that first.")
        if not self.continues and any(map(self.progress.surprised, work.inputs.keys() - work.sources.keys())):
            raise UnforeseenError(f"State moved: an input of `{name}` changed more than was planned. Plan again.")

    @property
    def is_first_batch(self) -> bool:
        """Whether no batch of this work has committed, either to the table or to a shadow table."""
        shadow = self.node_state.shadow
        rebuilding = shadow is not None and shadow.work == self.key and shadow != shadow.abandoned()
        return not (self.continues or rebuilding)

    @property
    def remaining(self) -> Spans | None:
        """What earlier batches of this work have left to write in the table. None if there were none."""
        if not self.continues:
            return None
        return Spans.union(work.spans for work in self.node_state.pending_work if work.work == self.key and work.spans)

    @property
    def sources(self) -> dict[str, NodeState]:
        """Those that the write may have seen otherwise than state has it: not one pinned to a recorded snapshot."""
        methods = self.work.sources.items()
        open_ = (
            name for name, method in methods if method and (method.pinned is None or not self.progress.holds(name))
        )
        return {name: self.inputs.get(name) or NodeState(name) for name in open_}

    def resume(self, store: Store) -> None:
        """Debts and amendments may have come meanwhile. No other step can, under the lease."""
        before = self.node_state.built
        self.store, self.node_state = store, store.lock(self.step.name)
        self._succeed()
        if (before and before.seq) != (self.node_state.built and self.node_state.built.seq):
            raise StateMovedError(f"State moved: `{self.step.name}` was taken back to prod's meanwhile. Plan again.")
        if self.work.promotion:
            check_version(store, self.node_state, self.work)

    def _succeed(self) -> None:
        if self.work.formerly and not self.continues:
            self._former = self.store.lock(self.work.formerly)
            self.node_state = self.node_state.succeeding(self._former)

    def record(self, written: Written, found: Findings) -> None:
        """The first batch takes on the definition and the marks, and what it leaves becomes owed."""
        if written.outcome == "skipped":
            self._skip(written)
            return
        if written.shadow:
            stored = self._stored_node_state()
            node_state = structs.replace(
                stored, shadow=written.shadow, pending_work=(*stored.pending_work, *self._drift(found))
            )
            self.store.append(node_state, self._record(written, "batch"))
            return
        built = Summary(self.work, self.node_state, written, found, self._seconds).built(
            self.input_positions, self.inputs, self.progress.later(self.step.name)
        )
        built = built if self._saw_all else structs.replace(built, identity="")
        pending_work = [
            pending_work
            for pending_work in self.node_state.pending_work
            if pending_work.id not in self.work.settles and pending_work.work != self.key
        ]
        pending_work += [self._rest(written, built.axis)] if written.remaining else []
        pending_work += self._drift(found)
        changes = self.work.changes if written.changes is None else written.changes
        kept = built.definition_seq != built.seq
        record = structs.replace(
            self._record(written, "build"),
            changes=changes,
            input_positions=built.input_positions,
            profile=found.profile,
            definition=None if kept else self.work.definition,
        )
        surprise = Record(
            name=record.name,
            seq=record.seq + 1,
            kind="discovery",
            at=record.at,
            plan_id=record.plan_id,
            changes=written.unforeseen,
        )
        node_state = structs.replace(
            self.node_state,
            version=self.key,
            built=built,
            pending_work=tuple(pending_work),
            shadow=None,
            intent=None,
            audits=self._audits(written),
        )
        node_state = versioned(self.node_state, node_state, self.work, (*changes, *written.unforeseen))
        if self.work.formerly and not self.continues:
            self.store.save(self._former.vacated())
        records = [record, surprise] if written.unforeseen else [record]
        self.store.append(node_state, *records)
        hand_back(self.store, structs.replace(node_state, seq=records[-1].seq), self.work)

    @property
    def _saw_all(self) -> bool:
        """Whether each input was whole, and just as the plan had it."""
        node_states = ((self.inputs.get(name), seq) for name, seq in self.input_positions.items())
        return all(
            node_state is None or (node_state.seq == seq and not (node_state.pending_work or node_state.intent))
            for node_state, seq in node_states
        )

    def _skip(self, written: Written) -> None:
        """It has seen its inputs' changes. A table that it owes for any other reason, it still owes."""
        node_state, record = self._stored_node_state(), self._record(written, "build")
        record = structs.replace(record, changes=written.changes or ())
        if self.work.is_action:
            built = Summary(self.work, node_state, written, Findings(), self._seconds).built(
                self.input_positions, self.inputs, ()
            )
            record = structs.replace(record, definition=self.work.definition)
            node_state = structs.replace(
                node_state,
                built=built,
                pending_work=tuple(o for o in node_state.pending_work if o.id not in self.work.settles),
            )
        elif node_state.built and not node_state.borrowed:
            node_state = structs.replace(
                node_state, built=structs.replace(node_state.built, input_positions=self.input_positions, at=record.at)
            )
        self.store.append(node_state, record)

    def _audits(self, written: Written) -> dict[str, Checked]:
        """After a part of the model, only the audits that have passed all of its rows before still stand."""
        work = self.work
        if isinstance(work.write_scope, AllRows):
            ours = (result for result in written.audits if result.name in self._identities)
            return checked(work.audits, ours, self._identities, self.node_state.seq + 1)
        same = {(audit.name, audit.definition) for audit in work.audits}
        return {name: last for name, last in self.node_state.audits.items() if (name, last.definition) in same}

    def _stored_node_state(self) -> NodeState:
        """A rename takes effect with the table, so not during the batches of a rebuild."""
        return self.store.node_states([self.step.name]).get(self.step.name, NodeState(self.step.name))

    def _record(self, written: Written, kind: Literal["build", "batch"]) -> Record:
        return Record(
            name=self.node_state.name,
            seq=self.node_state.seq + 1,
            kind=kind,
            at=clock.now(),
            plan_id=self.plan.plan_id,
            work=self.key,
            done=not written.remaining,
            reason=self.step.reason,
            rows=written.rows,
            seconds=self._seconds,
            audits=verdicts(written.audits),
            outcome=written.outcome,
            result=written.result,
            revises=written.outcome == "skipped" or bool(written.outcome and self.work.fills),
        )

    @cached_property
    def _seconds(self) -> float:
        return round(time.monotonic() - self.began, 3)

    @property
    def input_positions(self) -> dict[str, int]:
        """For each input, the last record that this step accounts for."""
        return {name: self.progress.accounted_for(name) for name in self.work.inputs}

    def _rest(self, written: Written, axis: Axis | None) -> PendingWork:
        step = self.step
        changes = tuple(self._placed(change, axis, written.remaining) for change in self.work.changes)
        return PendingWork(
            id=digest(self.key, written.remaining),
            reason=step.reason,
            because_of=step.because_of,
            spans=written.remaining,
            axis=axis,
            changes=changes,
            work=self.key,
        )

    def _drift(self, found: Findings) -> list[PendingWork]:
        return [
            PendingWork(
                id=digest(self.node_state.name, self.node_state.seq, name),
                reason="source_changed",
                source=name,
                changes=(change,),
            )
            for name, change in found.drift
        ]

    def _placed(self, change: Change, axis: Axis | None, spans: Spans) -> Change:
        if axis is None or spans == EVERYTHING:
            return change
        return change.confined(Extent(self.fold(axis.column), axis.line, spans))
