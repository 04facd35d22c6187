"""Runs one step: lock, check the checkpoint, write and record, all in one transaction."""

import time
from datetime import UTC, datetime
from functools import cached_property, partial

from msgspec import structs

from airflow_provider_sqb.errors import SqbError, StateMovedError, WarehouseError
from airflow_provider_sqb.execution.progress import Progress
from airflow_provider_sqb.execution.results import Listener, Outcome
from airflow_provider_sqb.planning.plan import Plan, Step
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.records import Built, Head, Owed, Record
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.catalog import Kind, Probe, Snapshot
from airflow_provider_sqb.warehouses.transaction import Transaction


def run_step(warehouse: Warehouse, plan: Plan, step: Step, listener: Listener) -> Outcome:
    began = time.monotonic()
    try:
        outcome = warehouse.atomically(
            lambda tx: _Attempt(warehouse, tx, plan, step).run(), partial(listener.statement, step)
        )
    except WarehouseError as error:
        named = type(error)(f"{step.work.place}: `{step.name}` failed, and is as it was: {error}")
        outcome = Outcome(step.name, "failed", error=named)
    except SqbError as error:
        outcome = Outcome(step.name, "failed", error=error)
    return structs.replace(outcome, seconds=round(time.monotonic() - began, 3))


class _Attempt:
    def __init__(self, warehouse: Warehouse, tx: Transaction, plan: Plan, step: Step) -> None:
        self.warehouse, self.tx, self.plan, self.step, self.work = warehouse, tx, plan, step, step.work
        self.store = Store(warehouse, tx, plan.namespace)
        self.kind: Kind = "view" if step.materialized == "view" else "table"
        self.head = self.store.lock(step.name)
        marks = self.work.inputs | self.work.awaits
        self.inputs = self.store.heads(marks.keys() - self.work.sources.keys(), hold=True)
        self.inputs |= self.store.heads(self.work.sources)
        self.progress = Progress(
            self.store, plan.plan_id, self.inputs | {step.name: self.head}, marks | {step.name: self.work.mark}
        )
        self.began = time.monotonic()

    def run(self) -> Outcome:
        if self.progress.is_done(self.step.name):
            return Outcome(self.step.name, "already_done")
        self._check()
        before = self._contents() if self.work.compare and self.work.found else None
        rows = self._write()
        self._record(rows, () if before and before == self._contents() else self.work.changes)
        return Outcome(self.step.name, "built", rows)

    def _check(self) -> None:
        name = self.step.name
        if (self.head.built.seq if self.head.built else 0) != self.work.base:
            raise StateMovedError(f"State moved: another run built `{name}` after this plan was made. Plan again.")
        if waiting := [parent for parent in self.work.awaits if not self.progress.is_done(parent)]:
            raise SqbError(f"`{name}` must follow {', '.join(waiting)}, which this plan has not built. Run that first.")

    def _contents(self) -> Snapshot:
        return self.warehouse.snapshot(self.tx, Probe(self.work.relation, stored=False))

    def _write(self) -> int | None:
        work = self.work
        rows = self.warehouse.replace(self.tx, self.kind, work.relation, work.query, work.found, self._own_view)
        return rows if self.kind == "table" else None

    def _own_view(self, relation: Relation) -> str | None:
        name = self._views.get(tuple(map(self.warehouse.sql.stored_name, relation.parts)))
        built = self.store.lock(name).built if name else None
        return built.view_query if built else None

    @cached_property
    def _views(self) -> dict[tuple[str, ...], str]:
        heads = self.store.all_heads().values()
        stored = self.warehouse.sql.stored_name
        return {tuple(map(stored, h.built.relation.parts)): h.name for h in heads if h.built and h.built.view_query}

    def _drifted(self) -> tuple[str, ...]:
        """Sources that the query saw in a state which no record holds. They could go back unnoticed."""
        probes = {name: probe for name, probe in self.work.sources.items() if probe}
        recorded = {name: self.inputs.get(name, Head(name)).snapshot for name in probes}
        return tuple(name for name in probes if self.warehouse.snapshot(self.tx, probes[name]) != recorded[name])

    def _record(self, rows: int | None, changes: tuple[Change, ...]) -> None:
        work, head = self.work, self.head
        seq, now = head.seq + 1, datetime.now(UTC)
        owed = tuple(owed for owed in head.owed if owed.seq not in work.settles)
        if drifted := self._drifted():
            owed += (Owed(seq=seq, because_of=drifted),)
        same = head.built if head.built and head.built.definition == work.definition.digest else None
        built = Built(
            seq=seq,
            at=now,
            relation=work.relation,
            columns=self.warehouse.columns(self.tx, work.relation),
            definition=work.definition.digest,
            definition_seq=same.definition_seq if same else seq,
            marks={name: self.progress.accounted_for(name) for name in work.inputs},
            view_query=work.query if self.kind == "view" else None,
            former=tuple(r for r in (*head.built.former, head.built.relation) if r != work.relation)
            if head.built
            else (),
            rows=rows,
            seconds=round(time.monotonic() - self.began, 3),
        )
        record = Record(
            name=head.name,
            seq=seq,
            kind="build",
            at=now,
            plan_id=self.plan.plan_id,
            work=work.mark.work,
            done=True,
            reason=self.step.reason,
            rows=rows,
            seconds=built.seconds,
            changes=changes,
            marks=built.marks,
            definition=None if same else work.definition,
        )
        self.store.append(structs.replace(head, version=work.mark.work, built=built, owed=owed), record)
