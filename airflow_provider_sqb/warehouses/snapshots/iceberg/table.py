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
    """Where it added or removed data files."""
    deletes: Spans
    """Where its delete files hide rows. This may leave out data files that have been rewritten since."""


class Table(Protocol):
    """One state of a table."""

    head: int | None
    """The commit of the branch `main`. None before the first."""
    columns: tuple[Column, ...]
    fields: tuple[int, ...]
    """The id of each column, from the first commit on. One that was dropped and added again has a new id."""

    def can_be_pinned(self) -> bool:
        """Whether a query can be pinned to `head`.

        Time travel reads a commit under the columns that it was made with, which may not be today's.
        """

    def read_history(self) -> History:
        """Read the commits that have not expired."""

    def list_files(self, axis: Axis) -> Iterable[Files] | None:
        """List the live data files. Return None if they cannot be listed as of `head`."""

    def find_touches(self, axis: Axis, path: Path) -> Mapping[int, Touch]:
        """Find where each write on a path may have changed rows, by commit id. The path ends at `head`."""

    def find_occupied(self, axis: Axis, spans: Spans) -> Spans | None:
        """Find those of these partitions that have rows. Return None if that cannot be told.

        Only this method reads data, and it reads one column.
        """
