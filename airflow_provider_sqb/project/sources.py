"""What sqb.toml may say about a source."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from msgspec import Struct

from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.project.formats.fields import Name, Names, expecting
from airflow_provider_sqb.project.formats.variables import expand_variables
from airflow_provider_sqb.project.models.settings import Distance, find_oversized_values

FOREVER = "forever"
"""The retention of a source in which nothing expires, so that what vanishes was deleted."""
Retention = Annotated[
    str,
    expecting("a time such as 12h, 90d or 2w, a number, or forever", pattern=rf"\A({FOREVER}|{durations.PATTERN})\Z"),
]

_NEEDS = {"column": "column", "sql": "query", "iceberg": "catalog"}
_ONLY_WITH = {
    "column": "column",
    "lag_tolerance": "column",
    "query": "sql",
    "snapshot_window": "auto",
    "catalog": "iceberg",
    "catalog_properties": "iceberg",
    "table": "iceberg",
}


class SourceSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    columns: Names | None = None
    """For when no warehouse can be asked."""
    snapshot: Literal["auto", "column", "sql", "iceberg", "none"] = "auto"
    column: Name | None = None
    lag_tolerance: Distance | None = None
    query: Name | None = None
    catalog: Name | None = None
    """The name of a pyiceberg catalog."""
    catalog_properties: Any = None
    """It keeps its `${VARIABLES}` until the catalog is opened. Of any type, so that no mistake quotes it."""
    table: Name | None = None
    """Its name in the catalog."""
    partition_column: Name | None = None
    snapshot_window: Distance | None = None
    retention: Retention | None = None
    asset: Name | None = None
    """The URI of the Airflow asset that its ingest emits."""

    def __repr__(self) -> str:
        return f"SourceSettings(snapshot={self.snapshot!r})"

    @property
    def expires_after(self) -> str | None:
        """The retention, if it is a distance."""
        return None if self.retention == FOREVER else self.retention

    def conflicts(self) -> Iterator[tuple[str, str]]:
        """Each with the key to blame."""
        if (needed := _NEEDS.get(self.snapshot)) and not getattr(self, needed):
            yield "snapshot", f'`snapshot = "{self.snapshot}"` needs a `{needed}`. Add it.'
        if self.expires_after and self.snapshot == "none":
            yield "retention", 'Under `snapshot = "none"` nothing shows what expires. Choose another snapshot.'
        for key, method in _ONLY_WITH.items():
            if getattr(self, key) and self.snapshot != method:
                yield key, f'`{key}` goes with `snapshot = "{method}"`. Set that, or remove it.'
        if not isinstance(self.catalog_properties, dict | None):
            yield "catalog_properties", '`catalog_properties` must be a table, such as { uri = "${CATALOG_URI}" }.'
        if self.table and not re.fullmatch(r"[^.]+(\.[^.]+)+", self.table):
            yield "table", "`table` needs a namespace and a name, such as raw.visits."
        yield from find_oversized_values(self, "lag_tolerance", "snapshot_window", "retention")

    def expanded_properties(self) -> dict[str, Any]:
        """As pyiceberg takes them: text under dotted keys, except that `auth` is a table."""
        return dict(_dotted(_expanded(self.catalog_properties or {})))


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and prefix + key != "auth":
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_expanded(each) for each in value]
    return expand_variables(value, "`catalog_properties`") if isinstance(value, str) else str(value).lower()
