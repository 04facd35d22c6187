"""SQL for places on an axis. A predicate compares the bare column with constants, so an index can serve it."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import structs

from airflow_provider_sqb.partitions.axis import Axis, Kind
from airflow_provider_sqb.partitions.spans import NULL, OPEN, Spans
from airflow_provider_sqb.warehouses.sql.statements import Statements

_TEXT_FORMS = {"hour": "____-__-__T__", "day": "____-__-__", "week": "____-W__", "month": "____-__"}
_MOST_FLAT_TERMS = 8
_DAY_IN_SECONDS = 86400


def value(sql: Statements, place: int, axis: Axis) -> str:
    """Return a constant for the column's least value at or after a place.

    An open end gives a constant beyond any real value.
    """
    if axis.line == "integer":
        return str(place) if place >= 0 else f"({place})"
    if abs(place) == OPEN:
        text = _format_open_end(sql, place, axis.kind)
    elif axis.kind == "text":
        text = axis.key(place)
    elif axis.kind in ("date", "number"):
        text = axis.wall(place + _DAY_IN_SECONDS - 1).date().isoformat()
    else:
        text = _read_utc_clock(place, axis).isoformat(" ")

    if axis.kind == "number":  # a date as a number, such as 20260301
        return str(int(text.replace("-", "")))
    return sql.constant(text, axis.kind)


def _format_open_end(sql: Statements, place: int, kind: Kind) -> str:
    if place < 0:
        day = "0001-01-01"
    elif kind in ("text", "number"):
        day = "9999-99-99"
    else:
        day = sql.last_day
    if kind in ("timestamp", "zoned"):
        return f"{day} 00:00:00"
    return day


def _read_utc_clock(place: int, axis: Axis) -> datetime:
    return structs.replace(axis, timezone="UTC").wall(place)


def within(sql: Statements, axis: Axis, spans: Spans) -> str:
    """Return a test that the axis's column lies in these spans."""
    column = sql.name(axis.column)
    terms = []
    for start, end in spans.ranges:
        limits = []
        if abs(start) != OPEN:
            limits.append(f"{column} >= {value(sql, start, axis)}")
        if abs(end) != OPEN:
            limits.append(f"{column} < {value(sql, end, axis)}")
        if limits:
            terms.append(" AND ".join(limits))
        else:
            terms.append(f"{column} IS NOT NULL")
    if spans.null:
        terms.append(f"{column} IS NULL")
    return any_of(terms)


def any_of(terms: list[str]) -> str:
    """Join tests with OR. Many of them form a balanced tree, since engines limit the depth of an expression."""
    if not terms:
        return "FALSE"
    if len(terms) == 1:
        return terms[0]
    if len(terms) <= _MOST_FLAT_TERMS:
        return " OR ".join(f"({term})" for term in terms)
    middle = len(terms) // 2
    return f"({any_of(terms[:middle])}) OR ({any_of(terms[middle:])})"


def _write_bucket(sql: Statements, axis: Axis) -> tuple[str, Kind]:
    """Return an expression for a row's bucket, and its kind. The rows of one bucket lie in one partition."""
    column = sql.name(axis.column)
    if isinstance(axis.grain, int):
        signed_remainder = sql.modulo(column, axis.grain)
        remainder = sql.modulo(f"({signed_remainder} + {axis.grain})", axis.grain)
        return f"{column} - {remainder}", "number"
    if axis.kind == "text":
        return sql.prefix(column, len(_TEXT_FORMS[axis.grain])), "text"
    if axis.kind in ("date", "number"):
        return column, axis.kind
    kind = axis.kind if axis.timezone == "UTC" else "timestamp"
    return sql.truncated(column, axis), kind


def group_by_partition(sql: Statements, axis: Axis, source: str, test: str | None = None, *aggregates: str) -> str:
    """Return a query that groups the rows of `source`, which stands after FROM, into buckets.

    Each row of its result has a bucket as text, which `place_of` reads, and then the aggregates.
    """
    bucket, kind = _write_bucket(sql, axis)
    inner_columns = [f"{bucket} AS sqb_bucket"]
    outer_columns = [sql.text("sqb_bucket", kind)]
    for position, aggregate in enumerate(aggregates):
        inner_columns.append(f"{aggregate} AS sqb_{position}")
        outer_columns.append(f"sqb_{position}")
    where = f" WHERE {test}" if test else ""
    grouped = f"SELECT {', '.join(inner_columns)} FROM {source}{where} GROUP BY 1"
    return f"SELECT {', '.join(outer_columns)} FROM ({grouped}) AS sqb_buckets"


def read_place(text: str | None, axis: Axis) -> int | None:
    """Return a bucket's place on the axis. Return None for NULL, and for text that is no key."""
    place = axis.read(text)
    if place is None or axis.timezone == "UTC":
        return place
    # The bucket is a time on the axis's wall clock, which was read as if it were in UTC.
    wall = _read_utc_clock(place, axis)
    if wall.year in (2, 9999):  # the ends of the axis, beyond which all is one open partition
        return place
    return axis.instant(wall)


def find_partitions(buckets: Iterable[str | None], axis: Axis) -> Spans:
    """Return the partitions that these buckets lie in."""
    partitions = []
    for bucket in buckets:
        if bucket is None:
            partitions.append(NULL)
        else:
            partitions.append(axis.partition_of(read_place(bucket, axis)))
    return Spans.union(partitions)


def write_bad_key_test(sql: Statements, axis: Axis) -> str | None:
    """Return a test for values that ranges of keys would not order rightly, or None if the axis can have none."""
    column = sql.name(axis.column)
    if axis.kind == "text" and isinstance(axis.grain, str):
        return f"{column} NOT LIKE '{_TEXT_FORMS[axis.grain]}%'"
    if axis.kind == "number" and axis.line == "time":
        return f"{column} NOT BETWEEN 10101 AND 99991231 OR {sql.modulo(column, 100)} > 31"
    return None
