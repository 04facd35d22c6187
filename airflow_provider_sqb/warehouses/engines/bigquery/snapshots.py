"""Snapshots from BigQuery's metadata: when each partition was last written, and how many rows it has.

A deletion need not move the time, hence the counts. Neither shows rows in the streaming buffer, so while there
is one the rows are counted by a query, which reads at most the partition column.
"""

from collections import Counter
from datetime import datetime

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import OPEN
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.engines.bigquery.api import Resource
from airflow_provider_sqb.warehouses.engines.bigquery.statements import BigQueryStatements
from airflow_provider_sqb.warehouses.snapshot import NULL_PARTITION, Snapshot, Tally, pack
from airflow_provider_sqb.warehouses.snapshots.scanning import far_future
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.transaction import Transaction

_PARTITIONS = """SELECT partition_id, SUM(total_rows), UNIX_MICROS(MAX(last_modified_time))
FROM {views}.PARTITIONS WHERE table_name = {name} GROUP BY partition_id"""
_ID_FORMS = {"hour": "%Y%m%d%H", "day": "%Y%m%d", "month": "%Y%m", "year": "%Y"}


def tells_changes(table: Resource) -> bool:
    """A stream into a table with a primary key can change rows and leave their number."""
    upserted = "streamingBuffer" in table and "primaryKey" in table.get("tableConstraints", {})
    return table["type"] in ("TABLE", "SNAPSHOT") and not upserted


def whole(tx: Transaction, sql: BigQueryStatements, entry: Entry, table: Resource) -> Snapshot:
    streaming = "streamingBuffer" in table
    rows = tx.value(f"SELECT count(*) FROM {sql.relation(entry.relation)}") if streaming else table.get("numRows", 0)
    return Snapshot(digest(table["creationTime"], table["lastModifiedTime"], int(rows)), entry.columns)


def own_axis(table: Resource, axis: Axis) -> Axis | None:
    """The table's partitioning, if it lies along an axis."""
    by_time, by_range = table.get("timePartitioning", {}), table.get("rangePartitioning", {})
    if (by_time or by_range).get("field", "").lower() != axis.column.lower():
        return None
    if by_time:
        return Axis(axis.column, axis.kind, by_time["type"].lower())
    start, step = (int(by_range["range"][key]) for key in ("start", "interval"))
    return Axis(axis.column, axis.kind, step) if axis.line == "integer" and not start % step else None


def by_partition(tx: Transaction, sql: BigQueryStatements, entry: Entry, table: Resource, axis: Axis) -> Snapshot:
    """`axis` is the table's own."""
    query = _PARTITIONS.format(views=sql.views(entry.relation), name=sql.literal(entry.relation.name))
    listed, loose = dict[int, Tally](), list[int]()
    for partition, rows, written in tx.rows(query):
        if (start := _start_of(partition, axis)) is not None:
            listed[start] = (rows or 0, written or 0)
        elif rows != 0:
            loose.append(written or 0)
    tallies = {start: tally for start, tally in listed.items() if tally[0]}
    if loose or "streamingBuffer" in table:
        tallies = _counted(tx, sql, entry, axis, listed, sum(loose))
    token = digest(table["creationTime"], sorted(tallies.items()))
    return Snapshot(token, entry.columns, axis, pack(tallies), ends=_ends(tallies, axis))


def _ends(tallies: dict[int, Tally], axis: Axis) -> tuple[int, int] | None:
    starts = [start for start in tallies if abs(start) != OPEN]
    starts = [start for start in starts if start < far_future(axis)] or starts
    return (min(starts), max(starts)) if starts else None


def _counted(
    tx: Transaction, sql: BigQueryStatements, entry: Entry, axis: Axis, listed: dict[int, Tally], loose: int
) -> dict[int, Tally]:
    """A partition with rows that lie outside it, in the buffer or out of range, moves when those are written."""
    counts = Counter[int]()
    for text, rows in tx.rows(ranges.by_partition(sql, axis, sql.relation(entry.relation), None, "count(*)")):
        place = ranges.place_of(text, axis)
        counts[NULL_PARTITION if place is None else axis.floor(place)] += rows

    def tally(start: int) -> Tally:
        stored, written = listed.get(start, (0, 0))
        return counts[start], written if stored == counts[start] else written + loose

    return {start: tally(start) for start in counts}


def _start_of(partition: str | None, axis: Axis) -> int | None:
    """None for `__UNPARTITIONED__` and its like."""
    if partition is None or partition.startswith("__"):
        return NULL_PARTITION if partition == "__NULL__" else None
    if isinstance(axis.grain, int):
        return int(partition)
    return axis.instant(datetime.strptime(partition, _ID_FORMS[axis.grain]))
