"""The ways to take a source's snapshot."""

import hashlib
from pathlib import Path

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import WarehouseError
from airflow_provider_sqb.partitions.axis import Axis, kind_of
from airflow_provider_sqb.partitions.spans import EVERYTHING, NULL, OPEN, Spans
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.snapshot import NULL_PARTITION, Snapshot, Tally, pack, total
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.transaction import Transaction


class Observer:
    """Looks at one relation."""

    def __init__(
        self, warehouse: Warehouse, tx: Transaction, relation: Relation, *, stored: bool = True, version: str = ""
    ) -> None:
        """With a version, it scans that one."""
        self.tx, self.sql, self.relation = tx, warehouse.sql, relation
        self.columns = warehouse.columns(tx, relation)
        table = self.sql.relation(relation)
        self._source = f"{self.sql.pinned(table, version) if version else table} AS sqb_row"
        self._from = f"FROM {self._source}"
        self._tally = ("count(*)", f"sum({warehouse.row_hash(self.columns, stored)})")

    def contents(self, axis: Axis | None = None, spans: Spans = EVERYTHING) -> Snapshot:
        """One scan: by partition if there is an axis, and then only of these spans."""
        if axis is None:
            count, hashes = self.tx.rows(f"SELECT {', '.join(self._tally)} {self._from}")[0]
            return Snapshot(total([(count, int(hashes or 0))]), self.columns)
        test = None if spans == EVERYTHING else ranges.within(self.sql, axis, spans)
        rows = self.tx.rows(ranges.by_partition(self.sql, axis, self._source, test, *self._tally))
        token, tallies = total([(count, int(hashes)) for _, count, hashes in rows]), dict[int, Tally]()
        for text, count, hashes in rows:
            if (start := _start_of(text, axis)) is not None:
                before = tallies.get(start, (0, 0))
                tallies[start] = (before[0] + count, before[1] + int(hashes))
        keyed = total(list(tallies.values())) == token  # a value that is no key leaves only the token to compare
        if not keyed and spans != EVERYTHING:
            return self.contents(axis)
        far, starts = far_future(axis), [start for start in tallies if abs(start) != OPEN]
        starts = [start for start in starts if start < far] or starts
        ends = (min(starts), max(starts)) if starts else None
        return Snapshot(token, self.columns, axis, pack(tallies) if keyed else None, spans, ends)

    def recent(self, axis: Axis, window: int, last: Snapshot | None) -> Snapshot:
        """The window reaches back from where the last snapshot ended too, so that a long pause skips nothing."""
        ends = self.ends(axis)
        latest = [each[1] for each in (ends, last.ends if last and last.axis == axis else None) if each]
        if not latest:
            return self.contents(axis)
        found = self.contents(axis, axis.cover(Spans.between(axis.earlier(min(latest), window))) | NULL)
        return structs.replace(found, ends=ends) if found.packed else found

    def highest(self, column: Column, axis: Axis | None, last: Snapshot | None) -> tuple[Snapshot, Spans | None]:
        """A snapshot by column, and the partitions of the rows past the last one, if they can be told.

        The rows at the highest value are counted too, so that a later one with the same value is seen.
        """
        name, kind = self.sql.name(column.name), kind_of(column.type)

        def literal(text: str) -> str:
            return self.sql.from_text(text, kind, column.type)

        def token(text: str | None) -> str:
            tied = self.tx.value(f"SELECT count(*) {self._from} WHERE {name} = {literal(text)}") if text else 0
            return digest(column.name, text, tied)

        high = self.tx.value(f"SELECT {self.sql.text(f'max({name})', kind)} {self._from}")
        found = Snapshot(token(high), self.columns, axis, ends=self.ends(axis) if axis else None, high=high)
        if not (axis and last and last.high and high) or last.token == found.token or last.columns != self.columns:
            return found, None
        if self.tx.value(f"SELECT {literal(high)} < {literal(last.high)}"):
            return found, None
        past = f"{name} {'>' if token(last.high) == last.token else '>='} {literal(last.high)}"
        rows = self.tx.rows(ranges.by_partition(self.sql, axis, self._source, past))
        known = rows and all(_start_of(text, axis) is not None for (text,) in rows)
        return found, ranges.partitions_at((text for (text,) in rows), axis) if known else None

    def ends(self, axis: Axis) -> tuple[int, int] | None:
        found = extent(self.tx, self.sql, self.relation, axis)
        return found and (axis.floor(found[0]), axis.floor(found[1]))


def extent(tx: Transaction, sql: Statements, relation: Relation, axis: Axis) -> tuple[int, int] | None:
    """A relation's lowest and highest places. Outliers in the far future count only if there is nothing else."""
    ends = ", ".join(sql.text(f"{end}({sql.name(axis.column)})", axis.kind) for end in ("min", "max"))
    query = f"SELECT {ends} FROM {sql.relation(relation)}"
    lowest, highest = map(axis.read, tx.rows(query)[0])
    if lowest is None or highest is None:
        return None
    if lowest < (far := far_future(axis)) <= highest:
        highest = axis.read(tx.rows(f"{query} WHERE {ranges.within(sql, axis, Spans.between(end=far))}")[0][1])
    return lowest, lowest if highest is None else highest


def far_future(axis: Axis) -> int:
    """One mistyped or sentinel date must not become the latest partition, from which everything counts back."""
    return axis.floor(int(clock.now().timestamp()) + 366 * 86400) if axis.line == "time" else OPEN


def _start_of(bucket: str | None, axis: Axis) -> int | None:
    """None for a value that is no key of the axis."""
    if bucket is None:
        return NULL_PARTITION
    place = ranges.place_of(bucket, axis)
    return None if place is None or (axis.kind == "text" and axis.key(place) != bucket) else axis.floor(place)


def by_query(tx: Transaction, query: str) -> Snapshot:
    return Snapshot(digest(query, sorted(repr(tuple(row)) for row in tx.rows(query))))


def of_files(warehouse: Warehouse, tx: Transaction, pattern: str) -> Snapshot | None:
    """By content, since a file's size and time differ between workers and can survive an edit."""
    paths = warehouse.files(tx, pattern)
    if paths is None:
        return None
    if not paths:
        raise WarehouseError("No file has this name. A relative path starts at the project's folder.")
    try:
        return Snapshot(digest(sorted((path.removeprefix(f"{warehouse.root}/"), _hash(path)) for path in paths)))
    except OSError as error:
        raise WarehouseError(f"{error.filename} cannot be read: {error.strerror}.") from None


def _hash(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "blake2b").hexdigest()
