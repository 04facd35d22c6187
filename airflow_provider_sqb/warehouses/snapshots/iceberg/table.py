"""What a reader of Iceberg metadata provides."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.warehouses.snapshots.iceberg.history import History, Path
from airflow_provider_sqb.warehouses.snapshots.iceberg.layout import Files


class Touch(NamedTuple):
    """Where one commit may have changed rows."""

    data: Spans
    """By adding or removing data files."""
    deletes: Spans
    """By delete files. It may leave out data files that have been rewritten since."""


class Table(Protocol):
    """One state of a table."""

    head: int | None
    """The commit of the branch `main`. None before the first."""
    columns: tuple[Column, ...]
    fields: tuple[int, ...]
    """The id of each column, from the first commit on. One that was dropped and added again has a new id."""

    def can_be_pinned(self) -> bool:
        """Time travel reads a commit under the columns that it was made with, which may not be today's."""

    def history(self) -> History: ...

    def files(self, axis: Axis) -> Iterable[Files] | None:
        """The live data files. None if they cannot be listed as of `head`."""

    def touches(self, axis: Axis, path: Path) -> Mapping[int, Touch]:
        """For each write on a path that ends at `head`."""

    def occupied(self, axis: Axis, spans: Spans) -> Spans | None:
        """Those of these partitions that have rows, or None if it cannot tell. This alone reads data: one column."""
