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
from airflow_provider_sqb.warehouses.snapshots.iceberg.layout import Files, hash_file
from airflow_provider_sqb.warehouses.snapshots.iceberg.table import Touch
from airflow_provider_sqb.warehouses.snapshots.iceberg.types import format_type, format_value

_TARGET_PATH = 2147483546
"""The id of the column in which a position delete file names data files."""


class _DataFile(NamedTuple):
    path: bytes
    tally: Files


_Listing = Mapping[tuple[Any, ...], list[_DataFile]]
"""The data files of one manifest, by the values of their partition fields."""


class Reader:
    """One state of a table that pyiceberg has loaded. It follows the protocol in `table.py`."""

    def __init__(self, table: Table, fold: Callable[[str], str]) -> None:
        self._table = table
        self._schema = table.schema()
        self._commits = {snapshot.snapshot_id: snapshot for snapshot in table.metadata.snapshots}
        self._fields_by_name = {field.name.lower(): field for field in self._schema.fields}
        self._listings_by_path: dict[str, _Listing] = {}
        self.head = table.metadata.current_snapshot_id
        self.fields: tuple[int, ...] = ()
        if self.head is not None:
            self.fields = tuple(field.field_id for field in self._schema.fields)
        self.columns = tuple(Column(fold(field.name), format_type(field.field_type)) for field in self._schema.fields)

    def has_axis(self, axis: Axis) -> bool:
        """Whether the table has the axis's column, with a type of the axis's kind.

        An engine may show the table under other columns, and a recorded axis may be out of date.
        """
        field = self._fields_by_name.get(axis.column.lower())
        return field is not None and kind_of(format_type(field.field_type)) == axis.kind

    def can_be_pinned(self) -> bool:
        """Whether the latest commit was made with the columns that the table has today."""
        if self.head is None:
            return False
        schema_id = self._commits[self.head].schema_id
        return schema_id is not None and self._table.schemas()[schema_id].fields == self._schema.fields

    def read_history(self) -> History:
        """Read the commits that have not expired."""
        history = {}
        for commit_id, snapshot in self._commits.items():
            operation = None
            summary: Mapping[str, str] = {}
            if snapshot.summary is not None:
                operation = snapshot.summary.operation.value
                summary = snapshot.summary.additional_properties
            history[commit_id] = Commit.from_summary(commit_id, snapshot.parent_snapshot_id, operation, summary)
        return history

    def list_files(self, axis: Axis) -> Iterator[Files]:
        """Yield each live data file that has rows."""
        for listing in self._read_listings(axis, self._list_manifests(self.head)):
            for files in listing.values():
                for file in files:
                    yield file.tally

    def find_touches(self, axis: Axis, path: Path) -> Mapping[int, Touch]:
        """Find where each write on a path may have changed rows, from the manifests that it wrote."""
        return {commit.id: self._find_touch(axis, commit) for commit in path.writes}

    def find_occupied(self, axis: Axis, spans: Spans) -> Spans | None:
        """Find those of these partitions that have rows, by reading the column from the files that overlap them.

        Return None if pyiceberg cannot plan the scan, as when there are equality deletes, which it cannot apply.
        """
        scan = self._table.scan(selected_fields=(self._get_field(axis).name,))
        try:
            tasks = [task for task in scan.plan_files() if self._locate(axis, task.file, task.file.spec_id) & spans]
        except (ValueError, NotImplementedError):
            return None
        from pyiceberg.io.pyarrow import ArrowScan

        arrow_scan = ArrowScan(self._table.metadata, self._table.io, scan.projection(), scan.row_filter)
        places: set[int | None] = set()
        for batch in arrow_scan.to_record_batches(tasks):
            places.update(_read_places(batch.column(0), axis))
        occupied = Spans.union(NULL if place is None else axis.partition_of(place) for place in places)
        return occupied & spans

    def _find_touch(self, axis: Axis, commit: Commit) -> Touch:
        manifests = self._list_manifests(commit.id)
        data: set[Spans] = set()
        deletes: set[Spans] = set()
        files_seen = 0
        for manifest in manifests:
            if manifest.added_snapshot_id != commit.id:
                continue
            spec_id = manifest.partition_spec_id
            for entry in manifest.fetch_manifest_entry(self._table.io, discard_deleted=False):
                if entry.status == ManifestEntryStatus.EXISTING:
                    continue
                files_seen += 1
                if entry.data_file.content == DataFileContent.DATA:
                    data.add(self._locate(axis, entry.data_file, spec_id))
                elif entry.status == ManifestEntryStatus.ADDED:
                    deletes.add(self._locate_hidden_rows(axis, entry.data_file, spec_id, manifests))

        saw_all_files = 0 < commit.added_files + commit.removed_files <= files_seen
        return Touch(data=Spans.union(data) if saw_all_files else EVERYTHING, deletes=Spans.union(deletes))

    def _locate_hidden_rows(self, axis: Axis, delete: DataFile, spec_id: int, manifests: list[ManifestFile]) -> Spans:
        """Find where a delete file hides rows: in the data files of its partition, or in those that it names."""
        spans = self._locate_by_partition(axis, delete, spec_id)
        if delete.content == DataFileContent.EQUALITY_DELETES:
            if self._get_field(axis).field_id in (delete.equality_ids or ()):
                spans &= self._locate_by_column(axis, delete)
            if self._table.specs()[spec_id].is_unpartitioned():  # it applies to every partition
                return spans

        first_path, last_path = _get_bounds(delete, _TARGET_PATH)
        partition = _get_partition(delete)
        same_spec = [manifest for manifest in manifests if manifest.partition_spec_id == spec_id]
        targets: set[Spans] = set()
        for listing in self._read_listings(axis, same_spec):
            for file in listing.get(partition, ()):
                if not first_path or not last_path or first_path <= file.path <= last_path:
                    targets.add(file.tally.spans)
        return spans & Spans.union(targets)

    def _list_manifests(self, commit_id: int | None) -> list[ManifestFile]:
        if commit_id is None:
            return []
        return self._commits[commit_id].manifests(self._table.io)

    def _read_listings(self, axis: Axis, manifests: Iterable[ManifestFile]) -> list[_Listing]:
        """Read the manifests of data files, in parallel. Commits share most of theirs, so each is read only once."""
        wanted = [manifest for manifest in manifests if manifest.content == ManifestContent.DATA]
        unread = [manifest for manifest in wanted if manifest.manifest_path not in self._listings_by_path]
        listings = ExecutorFactory.get_or_create().map(lambda manifest: self._read_listing(axis, manifest), unread)
        for manifest, listing in zip(unread, listings, strict=True):
            self._listings_by_path[manifest.manifest_path] = listing
        return [self._listings_by_path[manifest.manifest_path] for manifest in wanted]

    def _read_listing(self, axis: Axis, manifest: ManifestFile) -> _Listing:
        listing = defaultdict(list)
        for entry in manifest.fetch_manifest_entry(self._table.io):
            file = entry.data_file
            if file.record_count:
                spans = self._locate(axis, file, manifest.partition_spec_id)
                tally = Files(spans, file.record_count, hash_file(file.file_path, file.file_size_in_bytes))
                listing[_get_partition(file)].append(_DataFile(file.file_path.encode(), tally))
        return listing

    def _locate(self, axis: Axis, file: DataFile, spec_id: int) -> Spans:
        """Find where a data file's rows may lie: by the column's bounds or, if it has none, by the file's partition."""
        spans = self._locate_by_column(axis, file)
        if spans.ranges == bounds.ANY_VALUE.ranges:
            spans &= self._locate_by_partition(axis, file, spec_id)
        return spans

    def _locate_by_column(self, axis: Axis, file: DataFile) -> Spans:
        field = self._get_field(axis)
        low, high = _get_bounds(file, field.field_id)
        nulls = (file.null_value_counts or {}).get(field.field_id)
        return bounds.locate_by_column(
            axis,
            _format_bound(field, low),
            _format_bound(field, high),
            some_null=nulls != 0,
            all_null=nulls == file.record_count,
        )

    def _locate_by_partition(self, axis: Axis, file: DataFile, spec_id: int) -> Spans:
        field = self._get_field(axis)
        spans = EVERYTHING
        for partition_field, value in zip(self._table.specs()[spec_id].fields, _get_partition(file), strict=False):
            if partition_field.source_id != field.field_id:
                continue
            transform = str(partition_field.transform)
            with suppress(OverflowError):
                text = None
                if value is not None:
                    text = partition_field.transform.to_human_string(field.field_type, value)
                    if transform == "identity":
                        text = format_value(field.field_type, value)
                spans &= bounds.locate_by_partition(axis, transform, text, text, some_null=value is None)
        return spans

    def _get_field(self, axis: Axis) -> NestedField:
        return self._fields_by_name[axis.column.lower()]


def _get_partition(file: DataFile) -> tuple[Any, ...]:
    """Return the values of a file's partition fields."""
    return tuple(file.partition[position] for position in range(len(file.partition)))


def _get_bounds(file: DataFile, field_id: int) -> tuple[bytes | None, bytes | None]:
    """Return the lower and the upper bound of a column in a file. A writer may have left either out."""
    lower_bounds = file.lower_bounds or {}
    upper_bounds = file.upper_bounds or {}
    return lower_bounds.get(field_id), upper_bounds.get(field_id)


def _format_bound(field: NestedField, bound: bytes | None) -> str | None:
    """Return a bound as text, or None if it is missing or cannot be read."""
    field_type = field.field_type
    if bound is None or not isinstance(field_type, PrimitiveType):
        return None
    try:
        return format_value(field_type, from_bytes(field_type, bound))
    except (OverflowError, ValueError, struct.error):
        return None


def _read_places(values: Any, axis: Axis) -> Iterator[int | None]:
    """Yield the places of an Arrow array's distinct values. None stands for NULL."""
    from pyarrow import compute

    if axis.kind in ("timestamp", "zoned"):
        values = compute.floor_temporal(values, unit="minute")
    for text in compute.unique(values).cast("string").to_pylist():
        if text is None:
            yield None
            continue
        place = bounds.read_place(axis, text)
        if place is not None:
            yield place
