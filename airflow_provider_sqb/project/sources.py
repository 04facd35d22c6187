"""What sqb.toml may say about a source."""

from msgspec import Struct

from airflow_provider_sqb.project.fields import Name, Names


class SourceSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    columns: Names | None = None
    """For when no warehouse can be asked."""
    partition_column: Name | None = None
