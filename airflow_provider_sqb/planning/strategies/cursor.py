"""Adds the rows past a cursor's highest value, and replays earlier ranges."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.spans import NULL, OPEN, Spans
from airflow_provider_sqb.plan.work import TableWork, Work
from airflow_provider_sqb.plan.write_scope import CursorRows
from airflow_provider_sqb.planning.strategies.operations import (
    Announcement,
    Answers,
    Finish,
    Operation,
    Read,
)
from airflow_provider_sqb.planning.strategies.parts.history import spare_older_rows
from airflow_provider_sqb.planning.strategies.parts.placing import (
    prepare_table,
)
from airflow_provider_sqb.planning.strategies.parts.queries import cursor_cap
from airflow_provider_sqb.planning.strategies.parts.staging import (
    StagedRows,
    find_nulls,
    publish_staged,
    stage_rows,
)
from airflow_provider_sqb.planning.strategies.strategy import PARTITION_COST, Strategy, TableFacts
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.axes import ModelMismatchError
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.records import Intent
from airflow_provider_sqb.warehouses.sql.narrowing import CursorRange, MaybeEmptyRange


@dataclass(frozen=True)
class _Start:
    """Where a step starts."""

    rows: CursorRange
    high: str | None
    """The table's highest value as text. None if it has none, or if that is not known."""


@dataclass(frozen=True)
class AdvanceCursor(Strategy):
    """Reads the table's highest value under the step's lock. A redo starts where the unsettled write started."""

    work: TableWork
    scope: CursorRows

    @classmethod
    def match(cls, work: Work) -> Self | None:
        if isinstance(work, TableWork) and isinstance(work.write_scope, CursorRows):
            return cls(work, work.write_scope)
        return None

    @property
    def action(self) -> str:
        return str(self.work.settings.incremental_strategy)

    def cost(self, partitions: int | None) -> float:
        return PARTITION_COST

    def operations(self, table: TableFacts) -> list[Operation]:
        sql = table.sql
        axis = table.known_axis
        queries = {}
        if _redone_write(table) is None:
            highest = sql.text(f"max({sql.name(axis.column)})", axis.kind)
            queries["high"] = f"SELECT {highest} FROM {sql.relation(self.work.relation)}"
        cap = cursor_cap(sql, self.work)
        if cap and not sql.transactional:  # with no transaction to hold the inputs still, it is read once
            queries["cap"] = f"SELECT {sql.text(sql.cast(cap, _cursor_type(table)), axis.kind)}"
        return [*prepare_table(self.work, table), Read(queries, partial(self._stage, table))]

    def _stage(self, table: TableFacts, answers: Answers) -> list[Operation]:
        start = self._find_start(table, answers)
        axis = table.known_axis
        if start.rows.back and axis.kind == "text":
            raise ModelMismatchError(
                f"`{axis.column}` is text, so nothing can be counted back from it. Cast it to a date or a time."
            )

        def find_null_cursors(staged: StagedRows) -> list[Operation]:
            publish = partial(self._publish, table, start, staged)
            columns = [] if self.work.settings.key else [axis.column]
            return [find_nulls(table.sql, [staged.upsert.stage], columns, publish)]

        return stage_rows(self.work, table, start.rows.query(self.work.query), find_null_cursors)

    def _find_start(self, table: TableFacts, answers: Answers) -> _Start:
        """Return the rows to take. A value that was not read is left to a subquery."""
        sql = table.sql
        axis = table.known_axis
        settings = self.work.settings
        lookback = durations.distance(settings.lookback)
        replays = self.scope.back is not None and self.scope.back >= lookback
        rows = CursorRange(
            sql,
            axis,
            cap=self._find_cap(table, answers),
            back=max(lookback, self.scope.back or 0),
            exclusive=settings.incremental_strategy == "append" and not replays,
            replay=self.scope.replay,
            keeps=self.scope.keeps,
        )
        if redone := _redone_write(table):
            high = redone.high
        elif "high" in answers:
            high = answers["high"][0][0]
        else:
            return _Start(self._start_at_subquery(table, rows), None)
        if high is None:
            return _Start(rows, None)
        return _Start(replace(rows, high=sql.from_text(high, axis.kind, _cursor_type(table))), high)

    def _start_at_subquery(self, table: TableFacts, rows: CursorRange) -> CursorRange:
        sql = table.sql
        if table.has_rows is False:
            return rows
        rows = replace(rows, high=f"(SELECT max({sql.name(rows.axis.column)}) FROM {sql.relation(self.work.relation)})")
        return rows if table.has_rows else MaybeEmptyRange(**vars(rows))

    def _find_cap(self, table: TableFacts, answers: Answers) -> str | None:
        if "cap" not in answers:
            return cursor_cap(table.sql, self.work)
        cap = answers["cap"][0][0]
        if cap is None:
            return table.sql.cast("NULL", _cursor_type(table))
        return table.sql.from_text(cap, table.known_axis.kind, _cursor_type(table))

    def _publish(
        self, table: TableFacts, start: _Start, staged: StagedRows, null_cursors: list[str] | None
    ) -> list[Operation]:
        axis = table.known_axis
        scope = self.scope
        high = axis.read(start.high)
        first = -OPEN if high is None else high - start.rows.back
        written = scope.replay | Spans.between(first) | NULL

        unforeseen = staged.unforeseen
        if self._starts_before_plan(table, written):
            unforeseen += (Change("data"),)
        replayed = scope.replay
        if scope.back is not None:
            replayed |= written - NULL
        announcement = Announcement(replayed, axis, unforeseen, by_cursor=True, high=start.high)

        clear = self._clear(table, start.rows, staged.upsert.stage, null_cursors)
        if clear:
            clear = spare_older_rows(table.sql, self.work, axis, clear)
        upsert = replace(staged.upsert, clear=clear, merge=self.work.settings.incremental_strategy == "merge")
        if high is not None and start.rows.exclusive:
            written = (written - Spans.between(end=first + 1)) | scope.replay
        finish = Finish(spans=written, unforeseen=unforeseen)
        return [*publish_staged(table.sql, staged.fit, upsert, announcement), finish]

    def _starts_before_plan(self, table: TableFacts, written: Spans) -> bool:
        """Whether the step writes more than its plan expected, because the table was not as state had it."""
        axis = table.known_axis
        for change in self.work.changes:
            planned = change.extent(table.sql.traits.fold(axis.column), axis.line)
            if planned is not None and written - planned:
                return True
        return False

    def _clear(
        self, table: TableFacts, rows: CursorRange, stage: Relation, null_cursors: list[str] | None
    ) -> str | None:
        """Return a test for the old rows that go, besides those that have a staged key."""
        sql = table.sql
        column = sql.name(rows.axis.column)
        replays = self.scope.back is not None
        clear: str | None
        if self.work.settings.key:
            clear = rows.test(new=replays) if replays or rows.replay else None
        elif null_cursors is None:
            any_staged = f"EXISTS (SELECT 1 FROM {sql.relation(stage)} WHERE {column} IS NULL)"
            clear = f"({rows.test()}) OR {column} IS NULL AND {any_staged}"
        elif null_cursors:  # rows with no cursor are staged by every step, so they replace the old ones
            clear = f"({rows.test()}) OR {column} IS NULL"
        else:
            clear = rows.test()
        if not self._undoes_earlier_write(table):
            return clear
        # Whatever lies past the old highest value can only be from the write that is done again.
        past = f"{column} > {rows.high}" if rows.high else f"{column} IS NOT NULL"
        return f"({clear}) OR {past}" if clear else past

    def _undoes_earlier_write(self, table: TableFacts) -> bool:
        """Whether to delete an unsettled write's rows.

        A row with a key may have replaced an older one. So it stays, unless it came of an edit that may be gone.
        """
        redone = _redone_write(table)
        if redone is None:
            return False
        return not self.work.settings.key or any(change.cause == "code" for change in redone.pending_work.changes)


def _redone_write(table: TableFacts) -> Intent | None:
    """Return the unsettled write along the same cursor, if there is one."""
    intent = table.unsettled
    if intent and intent.by_cursor and table.known_axis.along(intent.pending_work.axis):
        return intent
    return None


def _cursor_type(table: TableFacts) -> str:
    types = {column.name: column.type for column in table.columns}
    return types.get(table.known_axis.column, "")
