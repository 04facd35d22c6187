"""Narrows a model's query to the part that a step writes, and fills in the bounds that it mentions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_provider_sqb.partitions.axis import Axis, Kind
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, OPEN, Spans
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.sql.horizon import write_future_test
from airflow_provider_sqb.warehouses.sql.statements import Statements


def make_placeholder(bound: str) -> str:
    """Return what stands in a rendered query for `cursor_start`, `cursor_end`, `start_ds` or `end_ds`."""
    return f"'<sqb bound: {bound}>'"


def has_bounds(query: str) -> bool:
    """Return whether a rendered query holds a placeholder for a bound."""
    return "'<sqb bound: " in query


def filter_query(query: str, test: str) -> str:
    """Return a query for those rows of another that pass a test."""
    return f"SELECT * FROM (\n{query}\n) AS sqb_rows WHERE {test}"


def _fill_bounds(query: str, bounds: dict[str, str]) -> str:
    """Replace the placeholders in one pass, since a cursor's value may itself look like one."""
    return re.sub(make_placeholder(r"(\w+)"), lambda match: bounds.get(match[1], match[0]), query)


def _make_range_bounds(sql: Statements, axis: Axis, spans: Spans) -> dict[str, str]:
    """Return the four bounds of the one range that holds all of the spans."""
    start = -OPEN
    end = OPEN
    if spans.ranges and not spans.null:
        start = spans.ranges[0][0]
        end = spans.ranges[-1][1]
    first_day = "0001-01-01" if start == -OPEN else axis.wall(start).date().isoformat()
    last_day = "9999-12-31" if end == OPEN else axis.wall(end - 1).date().isoformat()
    kind: Kind = "text" if axis.kind == "text" else "date"
    return {
        "cursor_start": ranges.value(sql, start, axis),
        "cursor_end": ranges.value(sql, end, axis),
        "start_ds": sql.constant(first_day, kind),
        "end_ds": sql.constant(last_day, kind),
    }


def narrow_to_partitions(sql: Statements, query: str, axis: Axis, spans: Spans) -> str:
    """Return a model's query, narrowed to some partitions and with its bounds filled in."""
    query = _fill_bounds(query, _make_range_bounds(sql, axis, spans))
    if spans == EVERYTHING:
        return query
    return filter_query(query, ranges.within(sql, axis, spans))


def select_lowest_high(sql: Statements, inputs: Sequence[tuple[str, str]]) -> str | None:
    """Return a subquery for the lowest of the highest values of some columns, or None if there are no columns.

    Each input is a FROM and a column. The subquery gives NULL while any of them is empty.
    Dates after today do not count.
    """
    if not inputs:
        return None
    highs = " UNION ALL ".join(_select_high(sql, source, sql.name(column)) for source, column in inputs)
    lowest = "CASE WHEN count(high) = count(*) THEN min(high) END"
    return f"(SELECT {lowest} FROM ({highs}) AS sqb_highs)"


def _select_high(sql: Statements, source: str, column: str) -> str:
    return f"SELECT max({column}) AS high FROM {source} WHERE NOT {write_future_test(sql, column)}"


@dataclass(frozen=True)
class CursorRange:
    """The rows that a cursor model's step takes: the new ones, those replayed, and those with no cursor."""

    sql: Statements
    axis: Axis
    cap: str | None
    """An expression for the highest value that it may take. NULL if it may take none."""
    high: str | None = None
    """An expression for the table's highest value. None if it has none."""
    back: int = 0
    exclusive: bool = False
    replay: Spans = NOTHING
    keeps: Spans = NOTHING
    corrected: str | None = None
    """Earlier values to take too, as a list or a query for after IN."""

    @property
    def start(self) -> str | None:
        """An expression for the value at which the new rows begin. None if all rows are new."""
        if self.high is None or not self.back:
            return self.high
        if self.axis.line == "integer":
            return f"({self.high} - {self.back})"
        return self.sql.earlier(self.high, self.back, self.axis.kind)

    def test(self, *, new: bool = True) -> str:
        """Return a test for the rows in the range. Without `new`, it passes only the replayed rows."""
        column = self.sql.name(self.axis.column)
        alternatives = []
        if new:
            alternatives.append(self._test_new(column))
        if self.replay:
            alternatives.append(ranges.within(self.sql, self.axis, self.replay))
        if self.corrected:
            alternatives.append(f"{column} IN ({self.corrected})")
        wanted = ranges.any_of(alternatives)
        limits = []
        if self.cap:
            # Every step takes a future row again, so it need not wait for the inputs.
            limits.append(f"{column} <= {self.cap} OR {write_future_test(self.sql, column)}")
        if self.keeps:
            limits.append(ranges.within(self.sql, self.axis, ~self.keeps))
        if not limits:
            return wanted
        return " AND ".join(f"({test})" for test in (wanted, *limits))

    def _test_new(self, column: str) -> str:
        if not self.start:
            return f"{column} IS NOT NULL"
        operator = ">" if self.exclusive else ">="
        return f"{column} {operator} {self.start}"

    def query(self, query: str) -> str:
        """Return a model's query, narrowed to the range and with its bounds filled in."""
        if has_bounds(query):
            query = _fill_bounds(query, self._make_bounds())
        if self.high is None and self.cap is None:
            return query
        return filter_query(query, f"({self.test()}) OR {self.sql.name(self.axis.column)} IS NULL")

    def _make_bounds(self) -> dict[str, str]:
        bounds = _make_range_bounds(self.sql, self.axis, EVERYTHING)
        if (start := self.start) and not self.corrected:
            if self.replay.ranges:
                replay_start = ranges.value(self.sql, self.replay.ranges[0][0], self.axis)
                start = f"least({start}, {replay_start})"
            bounds["cursor_start"] = self._cast_to_axis(start)
            bounds["start_ds"] = f"CAST({start} AS DATE)"
        if self.cap and self.axis.kind != "text":
            bounds["cursor_end"] = self.sql.just_after(self._cast_to_axis(self.cap), self.axis.kind)
            bounds["end_ds"] = f"CAST({self.cap} AS DATE)"
        return bounds

    def _cast_to_axis(self, value: str) -> str:
        axis_type = self.sql.types.get(self.axis.kind)
        return f"CAST({value} AS {axis_type})" if axis_type else value


class MaybeEmptyRange(CursorRange):
    """The rows to take when `high` is a subquery on a table that may be empty. Then they are a first build's."""

    @property
    def _first_build(self) -> CursorRange:
        return CursorRange(self.sql, self.axis, self.cap, keeps=self.keeps)

    def test(self, *, new: bool = True) -> str:
        """Return a test for the rows in the range, or for those of a first build if the table is empty."""
        usual = super().test(new=new)
        if not new:
            return usual
        return f"({usual}) OR ({self.high} IS NULL AND {self._first_build.test()})"

    def _make_bounds(self) -> dict[str, str]:
        bounds = super()._make_bounds()
        first = self._first_build._make_bounds()
        for name in ("cursor_start", "start_ds"):
            bounds[name] = f"coalesce({bounds[name]}, {first[name]})"
        return bounds
