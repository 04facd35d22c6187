"""What a writer is given, and what it reports."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import WarehouseError
from airflow_provider_sqb.execution.audits.auditor import AuditError, Auditor
from airflow_provider_sqb.execution.results import AuditResult
from airflow_provider_sqb.partitions.axis import Axis, Kind
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.project.models.settings import Settings
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.state.axes import ModelMismatchError, axis_of, axis_with, column_named
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.environments import Shown
from airflow_provider_sqb.state.records import Intent, Shadow
from airflow_provider_sqb.warehouses.base import OwnViews, Warehouse
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.sql.narrowing import has_bounds, partition_query
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert
from airflow_provider_sqb.warehouses.transaction import Transaction

_KINDS: tuple[Kind, ...] = ("timestamp", "date", "text", "number")


@dataclass(frozen=True)
class Written:
    rows: int | None = None
    spans: Spans = EVERYTHING
    """Where the model is now as its query says."""
    remaining: Spans = NOTHING
    """What later batches must do."""
    batches_left: int = 0
    changes: tuple[Change, ...] | None = None
    """If they are not the planned ones."""
    unforeseen: tuple[Change, ...] = ()
    """Changes that no reader's plan accounts for."""
    shadow: Shadow | None = None
    """Set while a rebuild is unfinished, and the model itself untouched."""
    audits: tuple[AuditResult, ...] = ()
    outcome: str | None = None
    result: Any = None
    """Of a Python node."""


@dataclass(frozen=True)
class Announcement:
    """What a writer is about to do to the model itself."""

    spans: Spans | None = None
    """None for all of it."""
    axis: Axis | None = None
    unforeseen: tuple[Change, ...] = ()
    by_cursor: bool = False
    high: str | None = None
    atomic: bool = True
    moves_from: Relation | None = None


class Journal:
    """Hears of each write before it is made. This one does nothing, as the checkpoint commits with the write."""

    def __init__(self, unsettled: Intent | None) -> None:
        self.unsettled = unsettled
        """An earlier write that may have landed."""

    def publishing(self, what: Announcement) -> AbstractContextManager[None]:
        return nullcontext()

    def starting_rebuild(self, blank: Shadow) -> None:
        """Before a rebuild's table is made anew. It may then be there, and lacks any batches that state has."""


@dataclass(frozen=True)
class Job:
    warehouse: Warehouse
    tx: Transaction
    work: Work
    own: OwnViews
    journal: Journal
    audited: list[AuditResult] = field(default_factory=list)

    def audit(self, rows: str, joining: Upsert | None = None) -> None:
        """Raises if the rows of this FROM may not be published."""
        if self.work.audits:
            self.audited.extend(Auditor(self.warehouse, self.tx, rows, joining).results(self.work.audits))
            if error := AuditError.of(self.audited):
                raise error

    @property
    def sql(self) -> Statements:
        return self.warehouse.sql

    @property
    def settings(self) -> Settings:
        return self.work.definition.settings

    @property
    def stage_table(self) -> Relation:
        return self.sql.stage_for(self.work.relation)

    @property
    def layout(self) -> Axis | None:
        """How the table is partitioned, on an engine that has partitions."""
        return self.query_axis if self.settings.partitioned and self.sql.lays_out else None

    def replacing(self) -> AbstractContextManager[None]:
        """Around the write that replaces all of the model."""
        atomic = self.sql.gap_in_replace(self.work.kind, self.work.found, True) is None
        return self.journal.publishing(Announcement(atomic=atomic))

    def columns(self, relation: Relation) -> tuple[Column, ...]:
        return self.warehouse.columns(self.tx, relation)

    def key(self, columns: Sequence[Column]) -> list[str]:
        return [column_named(name, (column.name for column in columns), "unique_key") for name in self.settings.key]

    def has_null(self, relation: Relation, column: str) -> bool:
        table = self.sql.relation(relation)
        return bool(self.tx.rows(f"SELECT 1 FROM {table} WHERE {self.sql.name(column)} IS NULL LIMIT 1"))

    def move(self) -> None:
        """Brings the model's relation from where it was."""
        work = self.work
        if work.copies_from:
            self.copy(work.copies_from)
        elif work.moves_from and work.found:
            with self.journal.publishing(Announcement(NOTHING, atomic=False, moves_from=work.moves_from)):
                if there := self.warehouse.catalog(self.tx, [work.relation]).get(work.relation):
                    self.tx.write(self.sql.drop(there.kind, work.relation))
                self.warehouse.move(self.tx, work.found, work.moves_from, work.relation)

    def copy(self, table: Relation) -> None:
        """Makes the model's relation hold another table's rows."""
        work, settings = self.work, self.settings
        there, columns = self.warehouse.catalog(self.tx, [work.relation]).get(work.relation), self.columns(table)
        found, axis = there.kind if there else None, axis_of(settings, columns) if settings.keeps_rows else None
        atomic = self.sql.gap_in_replace("table", found, True) is None
        with self.journal.publishing(Announcement(None if work.ready else NOTHING, atomic=atomic)):
            layout = axis if settings.partitioned else None
            self.warehouse.replace(self.tx, "table", work.relation, self.sql.all_of(table), found, self.own, layout)
        if axis:
            self.warehouse.index(self.tx, work.relation, [[axis.column], *filter(None, [self.key(columns)])])

    def show(self, columns: Sequence[Column], before: Shown | None, *, again: bool) -> None:
        """Puts a versioned table under the model's name, and takes away a view under any other."""
        work, view = self.work, self.work.pointer
        if before and before.view not in (view, work.relation):
            self._vacate(before.view)
        if view and (again or before != Shown(view, work.relation, digest(columns))):
            there = self.warehouse.catalog(self.tx, [view]).get(view)
            with self.journal.publishing(Announcement(NOTHING, atomic=False)):
                self.warehouse.replace(
                    self.tx, "view", view, self.sql.all_of(work.relation), there.kind if there else None, self.own
                )

    def _vacate(self, old: Relation) -> None:
        """A view that others still read goes to the new name with them, as a table would."""
        view = self.work.pointer
        if not self.warehouse.drop_view(self.tx, old) and view and not self.warehouse.catalog(self.tx, [view]):
            with self.journal.publishing(Announcement(NOTHING, atomic=False)):
                self.warehouse.move(self.tx, "view", old, view)

    @cached_property
    def query_axis(self) -> Axis:
        return axis_of(self.settings, self.query_columns)

    @cached_property
    def query_columns(self) -> tuple[Column, ...]:
        """Of an incremental model. Its bounds have the type that is being asked for, so each is tried."""
        trials = [axis_with(self.settings, self.settings.ordered_by or "", kind) for kind in _KINDS]
        queries = [partition_query(self.sql, self.work.query, axis, EVERYTHING) for axis in trials]
        for query in queries if has_bounds(self.work.query) else queries[:1]:
            if columns := self.warehouse.describe(self.tx, query):
                return columns
        self.tx.rows(f"SELECT * FROM (\n{queries[0]}\n) AS sqb_rows LIMIT 0")  # raises the engine's own error
        raise WarehouseError("Its columns cannot be read.")

    def check_rows(self, relation: Relation, axis: Axis, key: Sequence[str]) -> None:
        table = self.sql.relation(relation)
        if key:
            names = ", ".join(map(self.sql.name, key))
            twice = self.tx.rows(f"SELECT {names} FROM {table} GROUP BY {names} HAVING count(*) > 1 LIMIT 3")
            if twice:
                samples = "; ".join(", ".join(map(str, row)) for row in twice)
                raise ModelMismatchError(
                    f"Its `unique_key` ({', '.join(key)}) has duplicates, such as {samples}. Make the key unique."
                )
        test = ranges.misshapen(self.sql, axis) if self.settings.partitioned else None
        if test and (odd := self.tx.rows(f"SELECT {self.sql.name(axis.column)} FROM {table} WHERE {test} LIMIT 1")):
            example = axis.key(0) if axis.kind == "text" else "19700101"
            raise ModelMismatchError(
                f"`{axis.column}` holds `{odd[0][0]}`, which is no key of `grain {axis.grain}`."
                f" Write values like {example}."
            )
