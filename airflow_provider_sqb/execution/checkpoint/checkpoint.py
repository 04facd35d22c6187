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
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.changes import Change, Extent
from airflow_provider_sqb.state.quality import Checked
from airflow_provider_sqb.state.records import Head, Owed, Record, Shadow
from airflow_provider_sqb.state.store import Store


class Checkpoint:
    """With state outside the warehouse it spans several transactions, and `resume` takes it into the next."""

    def __init__(self, store: Store, plan: Plan, step: Step, fold: Callable[[str], str]) -> None:
        self.store, self.plan, self.step, self.work, self.fold = store, plan, step, step.work, fold
        self.key, self.began = step.work.mark.work, time.monotonic()
        marks, settings = self.work.awaits | self.work.inputs, self.work.definition.settings
        pure = not (self.work.calls or self.work.formerly or settings.pre_hooks or settings.post_hooks)
        self.inputs = store.open_step(step.name, marks.keys() - self.work.sources.keys(), self.work.sources, pure=pure)
        self.head = self.inputs.pop(step.name)
        heads = self.inputs | {step.name: self.head}
        self.progress = Progress(self.store, plan.plan_id, heads, marks | {step.name: self.work.mark})
        self._identities = identities(store, self.work.audits)
        self.continues = self.head.version == self.key
        """Earlier batches of this work have committed."""

    @property
    def done(self) -> bool:
        return self.progress.is_done(self.step.name)

    def claim(self) -> None:
        """Checks that state is as the plan found it, and takes over the history of a former name."""
        name, work = self.step.name, self.work
        moved = StateMovedError(f"State moved: another run built `{name}` after this plan was made. Plan again.")
        if work.formerly and not self.continues and self.head.built:
            raise moved
        self._succeed()
        based = self.continues or (self.head.built.seq if self.head.built else 0) == work.base
        if not based or (self.head.shadow and self.head.shadow.work not in (self.key, work.shadow)):
            raise moved
        check_version(self.store, self.head, work)
        intent = self.head.intent
        if intent and intent.owed.work != self.key and intent.owed.id not in work.settles:
            raise UnforeseenError(
                f"State moved: another run began a write of `{name}`, and did not end it. Plan again."
            )
        replanned = any(work.inputs.get(parent, mark) != mark for parent, mark in work.awaits.items())
        before = Progress(self.store, self.plan.plan_id, self.inputs, work.awaits) if replanned else self.progress
        if waiting := [parent for parent in work.awaits if not before.is_done(parent)]:
            raise SqbError(f"`{name}` must follow {', '.join(waiting)}, which this plan has not built. Run that first.")
        if not self.continues and any(map(self.progress.surprised, work.inputs.keys() - work.sources.keys())):
            raise UnforeseenError(f"State moved: an input of `{name}` changed more than was planned. Plan again.")

    def remaining(self) -> Spans:
        own = (owed.spans for owed in self.head.owed if owed.work == self.key and owed.spans)
        return Spans.union(own) if self.continues else self.work.portion.spans

    def blank_shadow(self, axis: Axis) -> Shadow:
        return Shadow(
            work=self.key,
            recipe=self.work.recipe,
            reason=self.step.reason,
            relation=Relation(self.work.relation.schema, f"sqb_rebuild_{digest(self.plan.namespace, self.step.name)}"),
            axis=axis,
            marks=self._marks(),
            settles=self.work.settles,
        )

    @property
    def sources(self) -> dict[str, Head]:
        """Those that the write may have seen otherwise than state has it: not one pinned to a recorded snapshot."""
        probes = self.work.sources.items()
        open_ = (name for name, probe in probes if probe and (probe.pinned is None or not self.progress.holds(name)))
        return {name: self.inputs.get(name) or Head(name) for name in open_}

    def resume(self, store: Store) -> None:
        """Debts and amendments may have come meanwhile. No other step can, under the lease."""
        before = self.head.built
        self.store, self.head = store, store.lock(self.step.name)
        self._succeed()
        if (before and before.seq) != (self.head.built and self.head.built.seq):
            raise StateMovedError(f"State moved: `{self.step.name}` was taken back to prod's meanwhile. Plan again.")
        if self.work.ready and self.work.ready.environment:
            check_version(store, self.head, self.work)

    def _succeed(self) -> None:
        if self.work.formerly and not self.continues:
            self._former = self.store.lock(self.work.formerly)
            self.head = self.head.succeeding(self._former)

    def record(self, written: Written, found: Findings) -> None:
        """The first batch takes on the definition and the marks, and what it leaves becomes owed."""
        if written.outcome == "skipped":
            self._skip(written)
            return
        if written.shadow:
            stored = self._head_as_stored()
            head = structs.replace(stored, shadow=written.shadow, owed=(*stored.owed, *self._drift(found)))
            self.store.append(head, self._record(written, "batch"))
            return
        built = Summary(self.work, self.head, written, found, self._seconds).built(
            self._marks(), self.inputs, self.progress.later(self.step.name)
        )
        built = built if self._saw_all else structs.replace(built, identity="")
        owed = [owed for owed in self.head.owed if owed.id not in self.work.settles and owed.work != self.key]
        owed += [self._rest(written, built.axis)] if written.remaining else []
        owed += self._drift(found)
        changes = self.work.changes if written.changes is None else written.changes
        kept = built.definition_seq != built.seq
        record = structs.replace(
            self._record(written, "build"),
            changes=changes,
            marks=built.marks,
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
        head = structs.replace(
            self.head,
            version=self.key,
            built=built,
            owed=tuple(owed),
            shadow=None,
            intent=None,
            audits=self._audits(written),
        )
        head = versioned(self.head, head, self.work, (*changes, *written.unforeseen))
        if self.work.formerly and not self.continues:
            self.store.save(self._former.vacated())
        records = [record, surprise] if written.unforeseen else [record]
        self.store.append(head, *records)
        hand_back(self.store, structs.replace(head, seq=records[-1].seq), self.work)

    @property
    def _saw_all(self) -> bool:
        """Whether each input was whole, and just as the plan had it."""
        heads = ((self.inputs.get(name), seq) for name, seq in self._marks().items())
        return all(head is None or (head.seq == seq and not (head.owed or head.intent)) for head, seq in heads)

    def _skip(self, written: Written) -> None:
        """It has seen its inputs' changes. A table that it owes for any other reason, it still owes."""
        head, record = self._head_as_stored(), self._record(written, "build")
        record = structs.replace(record, changes=written.changes or ())
        if self.work.is_action:
            built = Summary(self.work, head, written, Findings(), self._seconds).built(self._marks(), self.inputs, ())
            record = structs.replace(record, definition=self.work.definition)
            head = structs.replace(head, built=built, owed=tuple(o for o in head.owed if o.id not in self.work.settles))
        elif head.built and not head.borrowed:
            head = structs.replace(head, built=structs.replace(head.built, marks=self._marks(), at=record.at))
        self.store.append(head, record)

    def _audits(self, written: Written) -> dict[str, Checked]:
        """After a part of the model, only the audits that have passed all of its rows before still stand."""
        work = self.work
        if work.portion.mode == "whole":
            ours = (result for result in written.audits if result.name in self._identities)
            return checked(work.audits, ours, self._identities, self.head.seq + 1)
        same = {(audit.name, audit.definition) for audit in work.audits}
        return {name: last for name, last in self.head.audits.items() if (name, last.definition) in same}

    def _head_as_stored(self) -> Head:
        """A rename takes effect with the table, so not during the batches of a rebuild."""
        return self.store.heads([self.step.name]).get(self.step.name, Head(self.step.name))

    def _record(self, written: Written, kind: Literal["build", "batch"]) -> Record:
        return Record(
            name=self.head.name,
            seq=self.head.seq + 1,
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

    def _marks(self) -> dict[str, int]:
        return {name: self.progress.accounted_for(name) for name in self.work.inputs}

    def _rest(self, written: Written, axis: Axis | None) -> Owed:
        step = self.step
        changes = tuple(self._placed(change, axis, written.remaining) for change in self.work.changes)
        return Owed(
            id=digest(self.key, written.remaining),
            reason=step.reason,
            because_of=step.because_of,
            spans=written.remaining,
            axis=axis,
            changes=changes,
            work=self.key,
        )

    def _drift(self, found: Findings) -> list[Owed]:
        return [
            Owed(
                id=digest(self.head.name, self.head.seq, name), reason="source_changed", source=name, changes=(change,)
            )
            for name, change in found.drift
        ]

    def _placed(self, change: Change, axis: Axis | None, spans: Spans) -> Change:
        if axis is None or spans == EVERYTHING:
            return change
        return change.confined(Extent(self.fold(axis.column), axis.line, spans))
