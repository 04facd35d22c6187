"""SQL for places on an axis. A predicate compares the bare column with constants, so an index can serve it."""

from collections.abc import Iterable

from msgspec import structs

from airflow_provider_sqb.partitions.axis import Axis, Kind
from airflow_provider_sqb.partitions.spans import NULL, OPEN, Spans
from airflow_provider_sqb.warehouses.sql.statements import Statements

_TEXT_FORMS = {"hour": "____-__-__T__", "day": "____-__-__", "week": "____-W__", "month": "____-__"}


def value(sql: Statements, place: int, axis: Axis) -> str:
    """The column's least value at or after a place. An open end gives one beyond any real value."""
    if axis.line == "integer":
        return str(place) if place >= 0 else f"({place})"
    if abs(place) == OPEN:
        day = "0001-01-01" if place < 0 else "9999-99-99" if axis.kind in ("text", "number") else sql.last_day
        return _typed(sql, day + " 00:00:00" * (axis.kind in ("timestamp", "zoned")), axis.kind)
    if axis.kind == "text":
        return _typed(sql, axis.key(place), "text")
    if axis.kind in ("date", "number"):
        return _typed(sql, axis.wall(place + 86399).date().isoformat(), axis.kind)
    return _typed(sql, structs.replace(axis, timezone="UTC").wall(place).isoformat(" "), axis.kind)


def _typed(sql: Statements, text: str, kind: Kind) -> str:
    return str(int(text.replace("-", ""))) if kind == "number" else sql.constant(text, kind)


def within(sql: Statements, axis: Axis, spans: Spans) -> str:
    column, terms = sql.name(axis.column), []
    for start, end in spans.ranges:
        ends = ((">=", start), ("<", end))
        tests = [f"{column} {sign} {value(sql, at, axis)}" for sign, at in ends if abs(at) != OPEN]
        terms.append(" AND ".join(tests) or f"{column} IS NOT NULL")
    return any_of([*terms, *([f"{column} IS NULL"] if spans.null else [])])


def any_of(terms: list[str]) -> str:
    """A balanced tree, since engines limit the depth of an expression."""
    if len(terms) <= 8:
        return " OR ".join(f"({term})" for term in terms) if len(terms) > 1 else terms[0] if terms else "FALSE"
    return f"({any_of(terms[: len(terms) // 2])}) OR ({any_of(terms[len(terms) // 2 :])})"


def _floored(sql: Statements, axis: Axis) -> tuple[str, Kind]:
    """An expression that is equal within a partition, and its kind."""
    column = sql.name(axis.column)
    if isinstance(axis.grain, int):
        return f"{column} - {sql.modulo(f'({sql.modulo(column, axis.grain)} + {axis.grain})', axis.grain)}", "number"
    if axis.kind == "text":
        return sql.prefix(column, len(_TEXT_FORMS[axis.grain])), "text"
    if axis.kind in ("date", "number"):
        return column, axis.kind
    return sql.truncated(column, axis), axis.kind if axis.timezone == "UTC" else "timestamp"


def by_partition(sql: Statements, axis: Axis, source: str, test: str | None = None, *aggregates: str) -> str:
    """A query with a row for each partition in a FROM: its bucket, which `place_of` reads, and the aggregates."""
    floored, kind = _floored(sql, axis)
    names = [f"sqb_{at}" for at in range(len(aggregates))]
    inner = ", ".join([f"{floored} AS sqb_bucket", *map("{} AS {}".format, aggregates, names)])
    grouped = f"SELECT {inner} FROM {source}{f' WHERE {test}' if test else ''} GROUP BY 1"
    return f"SELECT {', '.join([sql.text('sqb_bucket', kind), *names])} FROM ({grouped}) AS sqb_buckets"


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
        f"{column} NOT BETWEEN 10101 AND 99991231 OR {sql.modulo(column, 100)} > 31"
        if axis.kind == "number" and axis.line == "time"
        else None
    )
