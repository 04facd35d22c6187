"""Runs one step: lock, check the checkpoint, write and record, all in one transaction."""

import time
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.errors import SqbError, StateMovedError, WarehouseError
from airflow_provider_sqb.execution.progress import Progress
from airflow_provider_sqb.execution.results import Listener, Outcome
from airflow_provider_sqb.planning.plan import Plan, Step
from airflow_provider_sqb.project.seeds.read import read_rows
from airflow_provider_sqb.relation import Column, Relation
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
        named = type(error)(f"{step.work.path}:{step.work.line}: `{step.name}` failed, and is as it was: {error}")
        outcome = Outcome(step.name, "failed", error=named)
    except SqbError as error:
        outcome = Outcome(step.name, "failed", error=error)
    return structs.replace(outcome, seconds=round(time.monotonic() - began, 3))


class _Attempt:
    def __init__(self, warehouse: Warehouse, tx: Transaction, plan: Plan, step: Step) -> None:
        self.warehouse, self.tx, self.plan, self.step, self.work = warehouse, tx, plan, step, step.work
        self.store = Store(warehouse, tx, plan.namespace)
        self.holds_rows = step.materialized not in ("view", "function")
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
        before = self._contents() if self.work.compare and self._was_our_table() else None
        rows = self._write()
        self._record(rows, () if before and before == self._contents() else self.work.changes)
        return Outcome(self.step.name, "built", rows)

    def _check(self) -> None:
        name = self.step.name
        if (self.head.built.seq if self.head.built else 0) != self.work.base:
            raise StateMovedError(f"State moved: another run built `{name}` after this plan was made. Plan again.")
        if waiting := [parent for parent in self.work.awaits if not self.progress.is_done(parent)]:
            raise SqbError(f"`{name}` must follow {', '.join(waiting)}, which this plan has not built. Run that first.")

    def _was_our_table(self) -> bool:
        built = self.head.built
        return self.work.found == "table" and built is not None and built.materialized != "view"

    def _contents(self) -> Snapshot:
        return self.warehouse.snapshot(self.tx, Probe(self.work.relation, stored=False))

    def _write(self) -> int | None:
        work, warehouse = self.work, self.warehouse
        if signature := work.definition.signature:
            create = warehouse.sql.create_function(work.relation, signature, work.query)
            warehouse.replace_function(self.tx, work.relation, create, self._own_view)
            return None
        kind: Kind = "table" if self.holds_rows else "view"
        with self._query() as query:
            rows = warehouse.replace(self.tx, kind, work.relation, query, work.found, self._own_view)
        return rows if self.holds_rows else None

    def _query(self) -> AbstractContextManager[str]:
        seed = self.work.definition.seed
        if seed is None:
            return nullcontext(self.work.query)
        columns = [Column(column.name, column.type) for column in seed.columns]
        return self.warehouse.staged(self.tx, columns, read_rows(self.warehouse.root, self.work.path, seed))

    def _input_columns(self) -> dict[str, tuple[str, ...] | None]:
        builds = {name: self.inputs[name].built for name in self.work.parents}
        return self.work.source_columns | {
            n: tuple(c.name for c in b.columns) if b else None for n, b in builds.items()
        }

    def _own_view(self, relation: Relation) -> str | None:
        name = self._views.get(tuple(map(self.warehouse.sql.traits.fold, relation.parts)))
        built = self.store.lock(name).built if name else None
        return built.view_query if built else None

    @cached_property
    def _views(self) -> dict[tuple[str, ...], str]:
        heads = self.store.all_heads().values()
        stored = self.warehouse.sql.traits.fold
        return {tuple(map(stored, h.built.relation.parts)): h.name for h in heads if h.built and h.built.view_query}

    def _drifted(self) -> tuple[str, ...]:
        """Sources that the query saw in a state which no record holds. They could go back unnoticed."""
        probes = {name: probe for name, probe in self.work.sources.items() if probe}
        recorded = {name: self.inputs.get(name, Head(name)).snapshot for name in probes}
        return tuple(name for name in probes if self.warehouse.snapshot(self.tx, probes[name]) != recorded[name])

    def _record(self, rows: int | None, changes: tuple[Change, ...]) -> None:
        work, head = self.work, self.head
        seq, now = head.seq + 1, clock.now()
        owed = tuple(owed for owed in head.owed if owed.seq not in work.settles)
        if drifted := self._drifted():
            owed += (Owed(seq=seq, because_of=drifted),)
        same = head.built if head.built and head.built.definition == work.definition.digest else None
        built = Built(
            seq=seq,
            at=now,
            relation=work.relation,
            materialized=self.step.materialized,
            columns=() if work.definition.signature else self.warehouse.columns(self.tx, work.relation),
            input_columns=self._input_columns(),
            input_relations={} if self.holds_rows else work.parents,
            definition=work.definition.digest,
            definition_seq=same.definition_seq if same else seq,
            marks={name: self.progress.accounted_for(name) for name in work.inputs},
            view_query=work.query if self.step.materialized == "view" else None,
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
