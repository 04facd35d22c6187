"""Reads an Iceberg table's metadata through Trino.

Its metadata tables show only the current files, and of delete files only their manifests. They name columns by id,
and those ids appear nowhere but in a query's plan.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.snapshot import MetadataSnapshot, Snapshot
from airflow_provider_sqb.warehouses.snapshots.iceberg import bounds, metadata
from airflow_provider_sqb.warehouses.snapshots.iceberg.history import Commit, History, Path
from airflow_provider_sqb.warehouses.snapshots.iceberg.layout import Files
from airflow_provider_sqb.warehouses.snapshots.iceberg.table import Touch
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.transaction import Transaction

_ATTEMPTS = 3
_FILE_HASH = (
    "from_big_endian_64(substr(sha256(to_utf8(CAST(file_size_in_bytes AS VARCHAR) || ':' || file_path)), 1, 8))"
)


def observe_metadata(
    tx: Transaction, sql: Statements, entry: Entry, axis: Axis | None, last: Snapshot | None
) -> MetadataSnapshot | None:
    """None for what is no Iceberg table. Each query sees the table anew, so a commit between them means another try."""
    for attempt in reversed(range(_ATTEMPTS)):
        scan = _scan(tx, entry, sql.relation(entry.relation)) if entry.kind == "table" else None
        if scan is None:
            return None
        try:
            return metadata.observe_metadata(_Table(tx, sql, entry, scan, insists=attempt > 0), axis, last)
        except _Moved:
            continue
    raise AssertionError("The last attempt does not insist.")


class _Moved(Exception):
    pass


class _Scan(NamedTuple):
    head: int | None
    fields: tuple[int, ...]
    columns: tuple[Column, ...]


class _Manifest(NamedTuple):
    commit: int
    added: int
    removed: int
    spans: Spans


def _scan(tx: Transaction, entry: Entry, source: str) -> _Scan | None:
    """None unless the plan is a bare scan of this table. A view, a column mask or a row filter adds to it."""
    fragments = json.loads(tx.value(f"EXPLAIN (FORMAT JSON) SELECT * FROM {source}"))
    nodes = [
        node for root in fragments.values() for node in _nodes(root) if node["name"] not in ("Output", "RemoteSource")
    ]
    if len(nodes) != 1 or nodes[0]["name"] != "TableScan":
        return None
    name = re.escape(f"{entry.relation.schema}.{entry.relation.name}")
    table = re.search(
        rf"(?:^|:){name}\$data(?:@(-?\d+))?(?: |$)", nodes[0]["descriptor"].get("table", ""), re.IGNORECASE
    )
    if table is None:
        return None
    if table[1] is None:
        return _Scan(None, (), entry.columns)
    details = "\n".join(nodes[0]["details"])
    found = [re.search(rf" := (\d+):{re.escape(each)}:(.*)", details, re.IGNORECASE) for each in entry.names]
    columns = [column for column in found if column]
    if not len(columns) == len(found) == len(nodes[0]["outputs"]):
        return None
    typed = tuple(Column(name, column[2]) for name, column in zip(entry.names, columns, strict=True))
    return _Scan(int(table[1]), tuple(int(column[1]) for column in columns), typed)


def _nodes(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    for child in node["children"]:
        yield from _nodes(child)


class _Table:
    def __init__(self, tx: Transaction, sql: Statements, entry: Entry, scan: _Scan, *, insists: bool) -> None:
        self._tx, self._sql, self._entry, self._scan, self._insists = tx, sql, entry, scan, insists
        self.head, self.fields, self.columns = scan.head, scan.fields, scan.columns
        self._name = sql.relation(entry.relation)

    def can_be_pinned(self) -> bool:
        return self._can_be_pinned

    def history(self) -> History:
        rows = self._tx.rows(f"SELECT snapshot_id, parent_id, operation, summary FROM {self._metadata('snapshots')}")
        return {each: Commit.of(each, parent, operation, summary or {}) for each, parent, operation, summary in rows}

    def files(self, axis: Axis) -> list[Files] | None:
        if self.head is None:
            return []
        field = self.fields[self._entry.names.index(axis.column)]
        low, high, nulls = (
            f"element_at({name}, {field})" for name in ("lower_bounds", "upper_bounds", "null_value_counts")
        )
        if axis.kind in ("timestamp", "zoned"):  # they are in UTC, and minutes are enough
            low, high = f"substr({low}, 1, 16)", f"substr({high}, 1, 16)"
        rows = self._tx.rows(
            f"SELECT {low}, {high}, coalesce({nulls} > 0, TRUE), coalesce({nulls} = record_count, FALSE),"
            f" sum(record_count), sum(CAST({_FILE_HASH} AS DECIMAL(38, 0)))"
            f" FROM {self._metadata('files')} WHERE content = 0 AND record_count <> 0 GROUP BY 1, 2, 3, 4"
        )
        if self._has_moved():
            if self._insists:
                raise _Moved
            return None
        return [
            Files(bounds.of_column(axis, low, high, some_null=some, all_null=every), count, int(hashes))
            for low, high, some, every, count, hashes in rows
        ]

    def touches(self, axis: Axis, path: Path) -> Mapping[int, Touch]:
        manifests = self._manifests(axis)
        found = {commit.id: Touch(EVERYTHING, EVERYTHING if commit.adds_deletes else NOTHING) for commit in path.undone}
        fell_back = any(_lost(commit, manifests) for commit in path.made if commit.adds_deletes)
        since = EVERYTHING if fell_back and self._has_moved() else NOTHING
        for commit in path.made:
            own = [manifest for manifest in manifests if manifest.commit == commit.id]
            since |= Spans.union(manifest.spans for manifest in own)
            found[commit.id] = _touch(commit, own, since)
        return {commit.id: found[commit.id] for commit in path.writes}

    def occupied(self, axis: Axis, spans: Spans) -> Spans | None:
        source = self._sql.pinned(self._name, str(self.head)) if self._can_be_pinned else self._name
        rows = self._tx.rows(ranges.by_partition(self._sql, axis, source, ranges.within(self._sql, axis, spans)))
        if not self._can_be_pinned and self._has_moved():
            return None
        return ranges.partitions_at((text for (text,) in rows), axis)

    @cached_property
    def _can_be_pinned(self) -> bool:
        if self.head is None:
            return False
        return _scan(self._tx, self._entry, self._sql.pinned(self._name, str(self.head))) == self._scan

    def _has_moved(self) -> bool:
        head = self._tx.value(f"SELECT max(snapshot_id) FROM {self._metadata('refs')} WHERE name = 'main'")
        return bool(head != self.head)

    def _manifests(self, axis: Axis) -> list[_Manifest]:
        rows = self._tx.execute(f"SELECT * FROM {self._metadata('manifests')}").mappings().all()
        summaries = [row["partitions"] if "partitions" in row else row["partition_summaries"] for row in rows]
        transforms, only = self._partitioning(axis) if any(summaries) else ([], False)
        return [
            _Manifest(
                row["added_snapshot_id"],
                row["added_data_files_count"],
                row["deleted_data_files_count"],
                _summed_up(axis, transforms, summary) if only or row["partition_spec_id"] == 0 else EVERYTHING,
            )
            for row, summary in zip(rows, summaries, strict=True)
        ]

    def _partitioning(self, axis: Axis) -> tuple[list[str | None], bool]:
        """For each partition field, its transform if it is of the axis's column. And whether there is only one.

        Trino shows today's fields, and the names of all that there ever were. They help only where those are the same.
        """
        listed = re.search(
            r"^   partitioning = ARRAY\[(.*)],?$", self._tx.value(f"SHOW CREATE TABLE {self._name}"), re.M
        )
        fields = [
            _field(text.replace("''", "'")) for text in re.findall(r"'((?:[^']|'')*)'", listed[1] if listed else "")
        ]
        types = {name: kind for name, kind, *_ in self._tx.rows(f"DESCRIBE {self._metadata('partitions')}")}
        ever = re.sub(r"\([\d, ]+\)", "", types.get("partition", "")).removeprefix("row(").split(", ")
        if len(ever) != len(fields) or not all(map(_is_named, fields, ever)):
            return [], False
        return [transform if column == axis.column else None for column, transform in fields], len(fields) == 1

    def _metadata(self, table: str) -> str:
        *place, name = self._entry.relation.parts
        return ".".join(map(self._sql.name, [*place, f"{name}${table}"]))


def _touch(commit: Commit, own: list[_Manifest], since: Spans) -> Touch:
    """A later commit may have rewritten a commit's manifests. Its delete files are then in one written `since`."""
    whole = 0 < commit.added_files + commit.removed_files == sum(manifest.added + manifest.removed for manifest in own)
    deletes = since if _lost(commit, own) else Spans.union(manifest.spans for manifest in own if manifest.added)
    data = Spans.union(manifest.spans for manifest in own) if whole else EVERYTHING
    return Touch(data, deletes if commit.adds_deletes else NOTHING)


def _lost(commit: Commit, manifests: list[_Manifest]) -> bool:
    """Whether some of the files that a commit added are no longer in its own manifests."""
    return not 0 < commit.added_files == sum(each.added for each in manifests if each.commit == commit.id)


def _summed_up(axis: Axis, transforms: list[str | None], summary: Sequence[Sequence[Any]] | None) -> Spans:
    found = EVERYTHING
    if summary and len(summary) == len(transforms):
        for transform, (some_null, _, low, high) in zip(transforms, summary, strict=True):
            if transform:
                low, high = (None if text == "null" else text for text in (low, high))
                found &= bounds.of_partitions(axis, transform, low, high, some_null=some_null)
    return found


def _field(text: str) -> tuple[str, str]:
    """The column and the transform, as Iceberg names it."""
    call = re.fullmatch(r'(\w+)\((\w+|".*")(?:, (\d+))?\)', text)
    column, transform = (call[2], f"{call[1]}[{call[3]}]" if call[3] else call[1]) if call else (text, "identity")
    return column.removeprefix('"').removesuffix('"').replace('""', '"').lower(), transform


def _is_named(field: tuple[str, str], declared: str) -> bool:
    """Whether a partition field has the name that it gets by default, as in `seen_at_day`."""
    column, transform = field
    ending = '"? ' if transform == "identity" else f"_{transform[:5]}"
    return re.match(f'"?{re.escape(column)}{ending}', declared.lower()) is not None
