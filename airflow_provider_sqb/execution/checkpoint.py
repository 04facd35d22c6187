"""A step's dealings with state: its lock, the check that it may run, and its records."""

import time
from functools import cached_property
from typing import Literal

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import SqbError, StateMovedError, UnforeseenError
from airflow_provider_sqb.execution.drift import drifted
from airflow_provider_sqb.execution.progress import Progress
from airflow_provider_sqb.execution.summary import Summary
from airflow_provider_sqb.execution.writing.job import Written
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, Spans
from airflow_provider_sqb.planning.plan import Plan, Step
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.changes import Change, Extent
from airflow_provider_sqb.state.records import Head, Owed, Record, Shadow
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.transaction import Transaction


class Checkpoint:
    def __init__(self, warehouse: Warehouse, tx: Transaction, plan: Plan, step: Step) -> None:
        self.warehouse, self.tx, self.plan, self.step, self.work = warehouse, tx, plan, step, step.work
        self.store = Store(warehouse, tx, plan.namespace)
        self.key, self.began = step.work.mark.work, time.monotonic()
        self.head = self.store.lock(step.name)
        marks = self.work.awaits | self.work.inputs
        self.inputs = self.store.heads(marks.keys() - self.work.sources.keys(), hold=True)
        self.inputs |= self.store.heads(self.work.sources)
        heads = self.inputs | {step.name: self.head}
        self.progress = Progress(self.store, plan.plan_id, heads, marks | {step.name: self.work.mark})
        self.continues = self.head.version == self.key
        """Earlier batches of this work have committed."""

    @property
    def done(self) -> bool:
        return self.progress.is_done(self.step.name)

    def claim(self) -> None:
        """Checks that state is as the plan found it, and takes over the history of a former name."""
        name, work = self.step.name, self.work
        moved = StateMovedError(f"State moved: another run built `{name}` after this plan was made. Plan again.")
        if work.formerly and not self.continues:
            if self.head.built:
                raise moved
            self._former = self.store.lock(work.formerly)
            self.head = self.head.succeeding(self._former)
        based = self.continues or (self.head.built.seq if self.head.built else 0) == work.base
        if not based or (self.head.shadow and self.head.shadow.work not in (self.key, work.shadow)):
            raise moved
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

    def own_view(self, relation: Relation) -> str | None:
        name = self._views.get(tuple(map(self.warehouse.sql.traits.fold, relation.parts)))
        built = self.store.lock(name).built if name else None
        return built.view_query if built else None

    @cached_property
    def _views(self) -> dict[tuple[str, ...], str]:
        heads, fold = self.store.all_heads().values(), self.warehouse.sql.traits.fold
        return {tuple(map(fold, h.built.relation.parts)): h.name for h in heads if h.built and h.built.view_query}

    def record(self, written: Written, *, observed: bool = True) -> None:
        """The first batch takes on the definition and the marks, and what it leaves becomes owed."""
        if written.shadow:
            drift = self._drift(written) if observed else ()
            head = structs.replace(
                self._head_as_stored(), shadow=written.shadow, owed=(*self._head_as_stored().owed, *drift)
            )
            self.store.append(head, self._record(written, "batch"))
            return
        built = Summary(self.warehouse, self.tx, self.work, self.head, written, self._seconds).built(
            self._marks(), self.inputs, self.progress.later(self.step.name)
        )
        owed = [owed for owed in self.head.owed if owed.id not in self.work.settles and owed.work != self.key]
        owed += [self._rest(written, built.axis)] if written.remaining else []
        owed += self._drift(written) if observed and self.work.portion.mode != "nothing" else ()
        changes = self.work.changes if written.changes is None else written.changes
        kept = built.definition_seq != built.seq
        record = structs.replace(
            self._record(written, "build"),
            changes=changes,
            marks=built.marks,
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
        head = structs.replace(self.head, version=self.key, built=built, owed=tuple(owed), shadow=None)
        if self.work.formerly and not self.continues:
            self.store.save(self._former.vacated())
        self.store.append(head, record, *([surprise] if written.unforeseen else []))

    def _head_as_stored(self) -> Head:
        """A rename takes effect with the table, so not during the batches of a rebuild."""
        return self.store.heads([self.step.name])[self.step.name]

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

    def _drift(self, written: Written) -> list[Owed]:
        found = drifted(self.warehouse, self.tx, self.work, self.inputs, written.spans)
        return [
            Owed(
                id=digest(self.head.name, self.head.seq, name), reason="source_changed", source=name, changes=(change,)
            )
            for name, change in found
        ]

    def _placed(self, change: Change, axis: Axis | None, spans: Spans) -> Change:
        if axis is None or spans == EVERYTHING:
            return change
        return change.confined(Extent(self.warehouse.sql.traits.fold(axis.column), axis.line, spans))
