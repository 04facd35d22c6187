"""Narrows a model's query to the part that a step writes, and fills in the bounds that it mentions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_provider_sqb.partitions.axis import Axis, Kind
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, OPEN, Spans
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.sql.statements import Statements


def placeholder(bound: str) -> str:
    """What stands in a rendered query for `cursor_start`, `cursor_end`, `start_ds` or `end_ds`."""
    return f"'<sqb bound: {bound}>'"


def has_bounds(query: str) -> bool:
    return "'<sqb bound: " in query


def filtered(query: str, test: str) -> str:
    return f"SELECT * FROM (\n{query}\n) AS sqb_rows WHERE {test}"


def _bounded(query: str, **bounds: str) -> str:
    """In one pass, since a cursor's value may itself look like a placeholder."""
    return re.sub(placeholder(r"(\w+)"), lambda found: bounds.get(found[1], found[0]), query)


def _range_bounds(sql: Statements, axis: Axis, spans: Spans) -> dict[str, str]:
    start, end = (-OPEN, OPEN) if spans.null or not spans.ranges else (spans.ranges[0][0], spans.ranges[-1][1])
    first = "0001-01-01" if start == -OPEN else axis.wall(start).date().isoformat()
    last = "9999-12-31" if end == OPEN else axis.wall(end - 1).date().isoformat()
    kind: Kind = "text" if axis.kind == "text" else "date"
    return {
        "cursor_start": ranges.value(sql, start, axis),
        "cursor_end": ranges.value(sql, end, axis),
        "start_ds": sql.constant(first, kind),
        "end_ds": sql.constant(last, kind),
    }


def partition_query(sql: Statements, query: str, axis: Axis, spans: Spans) -> str:
    query = _bounded(query, **_range_bounds(sql, axis, spans))
    return query if spans == EVERYTHING else filtered(query, ranges.within(sql, axis, spans))


def lowest_high(sql: Statements, inputs: Sequence[tuple[str, str]]) -> str | None:
    """The lowest of the highest values of some columns, each with its FROM. NULL while any of them is empty."""
    highs = " UNION ALL ".join(f"SELECT max({sql.name(column)}) AS high FROM {source}" for source, column in inputs)
    lowest = "CASE WHEN count(high) = count(*) THEN min(high) END"
    return f"(SELECT {lowest} FROM ({highs}) AS sqb_highs)" if highs else None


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

    @property
    def _start(self) -> str | None:
        if self.high is None or not self.back:
            return self.high
        if self.axis.line == "integer":
            return f"({self.high} - {self.back})"
        return self.sql.earlier(self.high, self.back, self.axis.kind)

    def test(self, *, new: bool = True) -> str:
        column, terms = self.sql.name(self.axis.column), []
        if new:
            terms.append(
                f"{column} {'>' if self.exclusive else '>='} {self._start}" if self._start else f"{column} IS NOT NULL"
            )
        if self.replay:
            terms.append(ranges.within(self.sql, self.axis, self.replay))
        limits = [f"{column} <= {self.cap}"] if self.cap else []
        limits += [ranges.within(self.sql, self.axis, ~self.keeps)] if self.keeps else []
        return " AND ".join(f"({test})" for test in (ranges.any_of(terms), *limits)) if limits else ranges.any_of(terms)

    def query(self, query: str) -> str:
        query = _bounded(query, **self._bounds()) if has_bounds(query) else query
        if self.high is None and self.cap is None:
            return query
        return filtered(query, f"({self.test()}) OR {self.sql.name(self.axis.column)} IS NULL")

    def _bounds(self) -> dict[str, str]:
        bounds, kind = _range_bounds(self.sql, self.axis, EVERYTHING), self.sql.types.get(self.axis.kind)

        def typed(value: str, as_type: str | None = kind) -> str:
            return f"CAST({value} AS {as_type})" if as_type else value

        if start := self._start:
            start = (
                f"least({start}, {ranges.value(self.sql, self.replay.ranges[0][0], self.axis)})"
                if self.replay.ranges
                else start
            )
            bounds |= {"cursor_start": typed(start), "start_ds": typed(start, "DATE")}
        if self.cap and self.axis.kind != "text":
            bounds |= {
                "cursor_end": self.sql.just_after(typed(self.cap), self.axis.kind),
                "end_ds": typed(self.cap, "DATE"),
            }
        return bounds


class MaybeEmptyRange(CursorRange):
    """The rows to take when `high` is a subquery on a table that may be empty. Then they are a first build's."""

    @property
    def _first_build(self) -> CursorRange:
        return CursorRange(self.sql, self.axis, self.cap, keeps=self.keeps)

    def test(self, *, new: bool = True) -> str:
        usual = super().test(new=new)
        if not new:
            return usual
        return f"({usual}) OR ({self.high} IS NULL AND {self._first_build.test()})"

    def _bounds(self) -> dict[str, str]:
        bounds = super()._bounds()
        first = self._first_build._bounds()
        for name in ("cursor_start", "start_ds"):
            bounds[name] = f"coalesce({bounds[name]}, {first[name]})"
        return bounds
