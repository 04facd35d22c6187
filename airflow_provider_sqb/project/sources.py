"""What sqb.toml may say about a source."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.project.fields import Name, Names
from airflow_provider_sqb.project.settings import Distance

_NEEDS = {"column": "column", "sql": "query"}
_ONLY_WITH = {"column": "column", "lag_tolerance": "column", "query": "sql", "snapshot_window": "auto"}


class SourceSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    columns: Names | None = None
    """For when no warehouse can be asked."""
    snapshot: Literal["auto", "column", "sql", "none"] = "auto"
    column: Name | None = None
    lag_tolerance: Distance | None = None
    query: Name | None = None
    partition_column: Name | None = None
    snapshot_window: Distance | None = None
    retention: Distance | None = None
    asset: Name | None = None
    """The URI of the Airflow asset that its ingest emits."""

    def conflicts(self) -> Iterator[tuple[str, str]]:
        """Each with the key to blame."""
        if (needed := _NEEDS.get(self.snapshot)) and not getattr(self, needed):
            yield "snapshot", f'`snapshot = "{self.snapshot}"` needs a `{needed}`. Add it.'
        if self.retention and self.snapshot == "none":
            yield "retention", 'Under `snapshot = "none"` nothing shows what expires. Choose another snapshot.'
        for key, method in _ONLY_WITH.items():
            if getattr(self, key) and self.snapshot != method:
                yield key, f'`{key}` goes with `snapshot = "{method}"`. Set that, or remove it.'
