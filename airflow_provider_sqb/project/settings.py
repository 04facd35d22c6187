"""A model's settings: the keys of its header, and of the defaults in sqb.toml."""

from typing import Literal

from msgspec import Struct, structs

from airflow_provider_sqb.project.fields import Flag, Name, Names, Text


class Settings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    materialized: Literal["table", "view"] = "table"
    description: Text = ""
    tags: Names = ()
    owner: Text = ""
    schema: Name | None = None
    alias: Name | None = None
    enabled: Flag = True
    rebuild: Literal["always", "hourly", "daily", "never"] | None = None

    def without_metadata(self) -> "Settings":
        """The settings whose change is work."""
        return structs.replace(self, description="", tags=(), owner="")
