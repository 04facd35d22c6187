"""SQL for places on an axis. A predicate compares the bare column with constants, so an index can serve it."""

from collections.abc import Iterable

from msgspec import structs

from airflow_provider_sqb.partitions.axis import Axis, Kind
from airflow_provider_sqb.partitions.spans import NULL, OPEN, Spans
from airflow_provider_sqb.warehouses.statements import Statements

TYPES: dict[Kind, str] = {"date": "DATE", "timestamp": "TIMESTAMP", "zoned": "TIMESTAMPTZ", "text": "TEXT"}
_TEXT_FORMS = {"hour": "____-__-__T__", "day": "____-__-__", "week": "____-W__", "month": "____-__"}


def value(place: int, axis: Axis) -> str:
    """The column's least value at or after a place. An open end gives one beyond any real value."""
    if axis.line == "integer":
        return str(place) if place >= 0 else f"({place})"
    if abs(place) == OPEN:
        day = "0001-01-01" if place < 0 else "9999-99-99" if axis.kind in ("text", "number") else "10000-01-01"
        return _typed(day, axis.kind)
    if axis.kind == "text":
        return _typed(axis.key(place), "text")
    if axis.kind in ("date", "number"):
        return _typed(axis.wall(place + 86399).date().isoformat(), axis.kind)
    return _typed(
        structs.replace(axis, timezone="UTC").wall(place).isoformat(" ") + "+00" * (axis.kind == "zoned"), axis.kind
    )


def _typed(text: str, kind: Kind) -> str:
    return str(int(text.replace("-", ""))) if kind == "number" else f"{TYPES[kind]} '{text}'"


def within(sql: Statements, axis: Axis, spans: Spans) -> str:
    column, terms = sql.name(axis.column), []
    for start, end in spans.ranges:
        tests = [f"{column} {sign} {value(at, axis)}" for sign, at in ((">=", start), ("<", end)) if abs(at) != OPEN]
        terms.append(" AND ".join(tests) or f"{column} IS NOT NULL")
    return any_of([*terms, *([f"{column} IS NULL"] if spans.null else [])])


def any_of(terms: list[str]) -> str:
    """A balanced tree, since engines limit the depth of an expression."""
    if len(terms) <= 8:
        return " OR ".join(f"({term})" for term in terms) if len(terms) > 1 else terms[0] if terms else "FALSE"
    return f"({any_of(terms[: len(terms) // 2])}) OR ({any_of(terms[len(terms) // 2 :])})"


def bucket(sql: Statements, axis: Axis) -> str:
    """An expression that is equal within a partition. `partition_at` reads its text."""
    column = sql.name(axis.column)
    if isinstance(axis.grain, int):
        return f"{column} - (({column} % {axis.grain}) + {axis.grain}) % {axis.grain}"
    if axis.kind == "text":
        return f"left({column}, {len(_TEXT_FORMS[axis.grain])})"
    if axis.kind in ("date", "number"):
        return column
    if axis.timezone != "UTC":
        column = f"(CAST({column} AS TIMESTAMPTZ) AT TIME ZONE {sql.literal(axis.timezone)})"
    return f"date_trunc('{axis.grain}', {column})"


def place_of(text: str | None, axis: Axis) -> int | None:
    """Of a bucket. None for NULL, and for text that is no key."""
    place = axis.read(text)
    if place is None or axis.timezone == "UTC":
        return place
    wall = structs.replace(axis, timezone="UTC").wall(place)
    return place if wall.year in (2, 9999) else axis.instant(wall)


def partitions_at(buckets: Iterable[str | None], axis: Axis) -> Spans:
    return Spans.union(NULL if text is None else axis.partition_of(place_of(text, axis)) for text in buckets)


def misshapen(sql: Statements, axis: Axis) -> str | None:
    """A test for values that ranges of keys would not order rightly."""
    column = sql.name(axis.column)
    if axis.kind == "text" and isinstance(axis.grain, str):
        return f"{column} NOT LIKE '{_TEXT_FORMS[axis.grain]}%'"
    return (
        f"{column} NOT BETWEEN 10101 AND 99991231 OR {column} % 100 > 31"
        if axis.kind == "number" and axis.line == "time"
        else None
    )
