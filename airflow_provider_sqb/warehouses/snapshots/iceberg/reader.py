"""Reads an Iceberg table's metadata with pyiceberg, which can open the manifests of every commit."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFile, DataFileContent, ManifestContent, ManifestEntryStatus, ManifestFile
from pyiceberg.table import Table
from pyiceberg.types import NestedField, PrimitiveType
from pyiceberg.utils.concurrent import ExecutorFactory

from airflow_provider_sqb.partitions.axis import Axis, kind_of
from airflow_provider_sqb.partitions.spans import EVERYTHING, NULL, Spans
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.warehouses.snapshots.iceberg import bounds
from airflow_provider_sqb.warehouses.snapshots.iceberg.history import Commit, History, Path
from airflow_provider_sqb.warehouses.snapshots.iceberg.layout import Files, file_hash
from airflow_provider_sqb.warehouses.snapshots.iceberg.table import Touch
from airflow_provider_sqb.warehouses.snapshots.iceberg.types import printer, sql_type

_TARGET_PATH = 2147483546
"""The id of the column in which a position delete file names data files."""


class _DataFile(NamedTuple):
    path: bytes
    tally: Files


_ByPartition = Mapping[tuple[Any, ...], list[_DataFile]]


class Reader:
    def __init__(self, table: Table, fold: Callable[[str], str]) -> None:
        self._table, self._schema = table, table.schema()
        self._commits = {snapshot.snapshot_id: snapshot for snapshot in table.metadata.snapshots}
        self._named = {field.name.lower(): field for field in self._schema.fields}
        self._listed: dict[str, _ByPartition] = {}
        self.head = table.metadata.current_snapshot_id
        self.fields = tuple(field.field_id for field in self._schema.fields if self.head is not None)
        self.columns = tuple(Column(fold(field.name), sql_type(field.field_type)) for field in self._schema.fields)

    def has(self, axis: Axis) -> bool:
        """An engine may show the table under other columns, and a recorded axis may be out of date."""
        field = self._named.get(axis.column.lower())
        return field is not None and kind_of(sql_type(field.field_type)) == axis.kind

    def can_be_pinned(self) -> bool:
        made_under = self._commits[self.head].schema_id if self.head is not None else None
        return made_under is not None and self._table.schemas()[made_under].fields == self._schema.fields

    def history(self) -> History:
        return {
            key: Commit.of(
                key,
                each.parent_snapshot_id,
                each.summary.operation.value if each.summary is not None else None,
                each.summary.additional_properties if each.summary is not None else {},
            )
            for key, each in self._commits.items()
        }

    def files(self, axis: Axis) -> Iterator[Files]:
        for listing in self._listings(axis, self._manifests(self.head)):
            yield from (file.tally for files in listing.values() for file in files)

    def touches(self, axis: Axis, path: Path) -> Mapping[int, Touch]:
        return {commit.id: self._touch(axis, commit) for commit in path.writes}

    def occupied(self, axis: Axis, spans: Spans) -> Spans | None:
        """pyiceberg cannot apply equality deletes."""
        field = self._field(axis)
        plain = self._table.scan(selected_fields=(field.name,))
        try:
            tasks = [task for task in plain.plan_files() if self._spans(axis, task.file, task.file.spec_id) & spans]
        except (ValueError, NotImplementedError):
            return None
        from pyiceberg.io.pyarrow import ArrowScan

        scan = ArrowScan(self._table.metadata, self._table.io, plain.projection(), plain.row_filter)
        places = {place for batch in scan.to_record_batches(tasks) for place in _places(batch.column(0), axis)}
        return Spans.union(NULL if place is None else axis.partition_of(place) for place in places) & spans

    def _touch(self, axis: Axis, commit: Commit) -> Touch:
        manifests = self._manifests(commit.id)
        entries = [
            (entry, manifest.partition_spec_id)
            for manifest in manifests
            if manifest.added_snapshot_id == commit.id
            for entry in manifest.fetch_manifest_entry(self._table.io, discard_deleted=False)
            if entry.status != ManifestEntryStatus.EXISTING
        ]
        data, deletes = set[Spans](), set[Spans]()
        for entry, spec in entries:
            if entry.data_file.content == DataFileContent.DATA:
                data.add(self._spans(axis, entry.data_file, spec))
            elif entry.status == ManifestEntryStatus.ADDED:
                deletes.add(self._hidden(axis, entry.data_file, spec, manifests))
        whole = 0 < commit.added_files + commit.removed_files <= len(entries)
        return Touch(Spans.union(data) if whole else EVERYTHING, Spans.union(deletes))

    def _hidden(self, axis: Axis, delete: DataFile, spec: int, manifests: list[ManifestFile]) -> Spans:
        """Where a delete file hides rows: in the data files of its partition, or in those of them that it names."""
        found, by_value = self._by_partition(axis, delete, spec), delete.content == DataFileContent.EQUALITY_DELETES
        if by_value and self._field(axis).field_id in (delete.equality_ids or ()):
            found &= self._by_bounds(axis, delete)
        if by_value and self._table.specs()[spec].is_unpartitioned():  # it applies to every partition
            return found
        low, high = ((each or {}).get(_TARGET_PATH) for each in (delete.lower_bounds, delete.upper_bounds))
        partition = _partition(delete)
        listings = self._listings(axis, (each for each in manifests if each.partition_spec_id == spec))
        files = (file for listing in listings for file in listing.get(partition, ()))
        return found & Spans.union(
            {file.tally.spans for file in files if not (low and high) or low <= file.path <= high}
        )

    def _manifests(self, commit: int | None) -> list[ManifestFile]:
        return [] if commit is None else self._commits[commit].manifests(self._table.io)

    def _listings(self, axis: Axis, manifests: Iterable[ManifestFile]) -> list[_ByPartition]:
        """Commits share most of their manifests, so each is read once."""
        wanted = [manifest for manifest in manifests if manifest.content == ManifestContent.DATA]
        unread = [manifest for manifest in wanted if manifest.manifest_path not in self._listed]
        read = ExecutorFactory.get_or_create().map(lambda manifest: self._list(axis, manifest), unread)
        self._listed.update(zip((manifest.manifest_path for manifest in unread), read, strict=True))
        return [self._listed[manifest.manifest_path] for manifest in wanted]

    def _list(self, axis: Axis, manifest: ManifestFile) -> _ByPartition:
        found = defaultdict(list)
        for file in (entry.data_file for entry in manifest.fetch_manifest_entry(self._table.io)):
            if file.record_count:
                spans = self._spans(axis, file, manifest.partition_spec_id)
                tally = Files(spans, file.record_count, file_hash(file.file_path, file.file_size_in_bytes))
                found[_partition(file)].append(_DataFile(file.file_path.encode(), tally))
        return found

    def _spans(self, axis: Axis, file: DataFile, spec: int) -> Spans:
        found = self._by_bounds(axis, file)
        unbounded = found.ranges == bounds.ANY_VALUE.ranges
        return found & self._by_partition(axis, file, spec) if unbounded else found

    def _by_bounds(self, axis: Axis, file: DataFile) -> Spans:
        field = self._field(axis)
        low, high = (
            _printed(field, (each or {}).get(field.field_id)) for each in (file.lower_bounds, file.upper_bounds)
        )
        nulls = (file.null_value_counts or {}).get(field.field_id)
        return bounds.of_column(axis, low, high, some_null=nulls != 0, all_null=nulls == file.record_count)

    def _by_partition(self, axis: Axis, file: DataFile, spec: int) -> Spans:
        field, found = self._field(axis), EVERYTHING
        for each, value in zip(self._table.specs()[spec].fields, _partition(file), strict=False):
            if each.source_id == field.field_id:
                with suppress(OverflowError):
                    text = None if value is None else each.transform.to_human_string(field.field_type, value)
                    if value is not None and str(each.transform) == "identity":
                        text = printer(field.field_type)(value)
                    found &= bounds.of_partitions(axis, str(each.transform), text, text, some_null=value is None)
        return found

    def _field(self, axis: Axis) -> NestedField:
        return self._named[axis.column.lower()]


def _partition(file: DataFile) -> tuple[Any, ...]:
    return tuple(file.partition[at] for at in range(len(file.partition)))


def _printed(field: NestedField, bound: bytes | None) -> str | None:
    if bound is not None and isinstance(kind := field.field_type, PrimitiveType):
        with suppress(OverflowError, ValueError, struct.error):
            return printer(kind)(from_bytes(kind, bound))
    return None


def _places(values: Any, axis: Axis) -> Iterator[int | None]:
    """Of an Arrow array's distinct values. None stands for NULL."""
    from pyarrow import compute

    if axis.kind in ("timestamp", "zoned"):
        values = compute.floor_temporal(values, unit="minute")
    for text in compute.unique(values).cast("string").to_pylist():
        if text is None or (place := bounds.place(axis, text)) is not None:
            yield None if text is None else place
