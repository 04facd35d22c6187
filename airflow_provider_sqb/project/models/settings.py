"""A model's settings: the keys of its header, and of the defaults in sqb.toml."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Struct, structs

from airflow_provider_sqb.limits import MOST_DAYS, MOST_PARTITIONS
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.project.formats.fields import Flag, Name, Names, Text, expecting
from airflow_provider_sqb.project.models.quality import Audits, Columns, Hooks

Count = Annotated[int, expecting("a whole number above 0", gt=0)]
Grain = Annotated[
    str, expecting("hour, day, week, month or a whole number", pattern=r"\A(hour|day|week|month|[1-9]\d{0,17})\Z")
]
Distance = Annotated[
    str, expecting("a time such as 90m, 12h, 3d or 2w, or a number", pattern=rf"\A{durations.PATTERN}\Z")
]
Replay = Annotated[
    str,
    expecting(
        "forward, full, or a bound such as bounded-14d", pattern=rf"\A(forward|full|bounded-{durations.PATTERN})\Z"
    ),
]
Strategy = Literal["delete_insert", "insert_overwrite", "replace_where", "merge", "append", "full_refresh"]
METADATA = ("description", "tags", "owner", "migrate_from", "columns", "audits", "contract", "profile")


class Settings(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    materialized: Literal["table", "view", "incremental"] = "table"
    description: Text = ""
    tags: Names = ()
    owner: Text = ""
    schema: Name | None = None
    alias: Name | None = None
    enabled: Flag = True
    rebuild: Literal["always", "hourly", "daily", "never"] | None = None
    unique_key: Names = ()
    full_refresh: Flag = True
    migrate_from: Names = ()
    disable_restatement: Flag = False
    incremental_strategy: Strategy | None = None
    grain: Grain | None = None
    partition_column: Name | None = None
    timezone: Name | None = None
    batch_size: Count | None = None
    window: Annotated[dict[str, Count], expecting("inputs with their partitions, such as (events 7)")] = {}
    cursor: Name | None = None
    cursor_inputs: Annotated[dict[str, Name], expecting("inputs with their columns, such as (orders updated_at)")] = {}
    lookback: Distance | None = None
    replay_on_change: Replay | None = None
    replay_on_upstream_change: Replay | None = None
    replay_on_data_change: Replay | None = None
    on_schema_change: Literal["append_new_columns", "sync_all_columns", "ignore", "fail"] = "append_new_columns"
    columns: Columns = {}
    audits: Audits = ()
    contract: Literal["enforced", "none"] = "none"
    pre_hooks: Hooks = ()
    post_hooks: Hooks = ()
    profile: Flag = False

    def without_metadata(self) -> "Settings":
        """The settings whose change calls for a build."""
        return structs.replace(self, **{key: getattr(_PLAIN, key) for key in METADATA})

    @property
    def rewritten_by_hooks(self) -> bool:
        return any(hook.may_rewrite for hook in (*self.pre_hooks, *self.post_hooks))

    @property
    def keeps_rows(self) -> bool:
        """Whether a build may write only a part of it."""
        return self.materialized == "incremental" and self.incremental_strategy != "full_refresh"

    @property
    def partitioned(self) -> bool:
        return self.keeps_rows and self.grain is not None

    @property
    def ordered_by(self) -> str | None:
        """Its partition column or its cursor."""
        return (self.partition_column if self.grain else self.cursor) if self.keeps_rows else None

    @property
    def key(self) -> tuple[str, ...]:
        """The columns that its writes match on."""
        return self.unique_key if self.keeps_rows and self.incremental_strategy in ("merge", "delete_insert") else ()


_PLAIN = Settings()


def too_large(settings: Struct, *keys: str) -> Iterator[tuple[str, str]]:
    """Durations and counts of partitions, each with its key. The types do not say this, as state is read by them."""
    for key in keys:
        given = getattr(settings, key)
        for value in given.values() if isinstance(given, dict) else [given]:
            if isinstance(value, int) and value > MOST_PARTITIONS:
                yield key, f"`{key}` is {value} partitions, and the limit is {MOST_PARTITIONS:,}. Give fewer."
            elif isinstance(value, str) and durations.is_too_long(value.removeprefix("bounded-")):
                yield key, f"`{key} {value}` is longer than the limit of {MOST_DAYS:,} days. Give a shorter time."
