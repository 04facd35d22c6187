"""Trino's statements."""

import re
from collections.abc import Mapping
from typing import ClassVar

from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.axis import Kind as AxisKind
from airflow_provider_sqb.project.seeds.types import FLOATS, SeedType
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.engines.remote import RemoteStatements

_SEED_TYPES = {
    "text": "varchar",
    "json": "varchar",
    "smallint": "integer",
    "double precision": "double",
    "decimal": "decimal(38, 9)",
    "time": "time(6)",
}
_TRANSFORMS = ("hour", "day", "month", "year")
_TO_TEXT = {"varbinary": "to_hex({})", "json": "json_format({})"} | dict.fromkeys(
    ("array", "map", "row"), "json_format(CAST({} AS JSON))"
)


class TrinoStatements(RemoteStatements):
    dialect = "trino"
    spares_full_schemas = True
    aliases_targets = False
    stores_functions = False
    rigid_partitions = True
    traits = Traits(quotes_keep_case=False)
    types: ClassVar[Mapping[AxisKind, str]] = {
        "date": "DATE",
        "timestamp": "TIMESTAMP(6)",
        "zoned": "TIMESTAMP(6) WITH TIME ZONE",
        "text": "VARCHAR",
    }
    last_day = "9999-12-31"

    def pinned(self, relation: str, version: str) -> str:
        return f"{relation} FOR VERSION AS OF {int(version)}"

    def constant(self, text: str, kind: AxisKind) -> str:
        if kind in ("date", "text"):
            return super().constant(text, kind)
        return f"TIMESTAMP '{text}.000000{' UTC' * (kind == 'zoned')}'"

    def text(self, value: str, kind: AxisKind | None) -> str:
        if kind == "zoned":
            return f"replace(CAST(({value}) AT TIME ZONE 'UTC' AS VARCHAR), ' UTC', '+00:00')"
        return super().text(value, kind)

    def any_text(self, value: str, reported: str) -> str:
        return _TO_TEXT.get(reported.partition("(")[0], "CAST({} AS VARCHAR)").format(value)

    def cell(self, text: str, kind: SeedType) -> str:
        if kind.name in ("timestamp", "timestamptz"):
            spaced = f"regexp_replace(replace({text}, 'T', ' '), 'Z$', '+00:00')"
            return self.cast(spaced, self.types["zoned" if kind.name == "timestamptz" else "timestamp"])
        if kind.name in FLOATS:
            text = f"replace(replace({text}, 'inf', 'Infinity'), 'nan', 'NaN')"
        return self.cast(text, _SEED_TYPES.get(str(kind), str(kind)))

    def prefix(self, value: str, length: int) -> str:
        return f"substr({value}, 1, {length})"

    def truncated(self, value: str, axis: Axis) -> str:
        if axis.timezone != "UTC" or axis.kind == "zoned":
            value = f"({self.cast(value, self.types['zoned'])} AT TIME ZONE {self.literal(axis.timezone)})"
            value = value if axis.timezone == "UTC" else self.cast(value, self.types["timestamp"])
        return f"date_trunc('{axis.grain}', {value})"

    def earlier(self, value: str, seconds: int, kind: AxisKind) -> str:
        moment = self.cast(value, self.types["timestamp"]) if kind == "date" else value
        return f"date_add('second', -{seconds}, {moment})"

    def just_after(self, value: str, kind: AxisKind) -> str:
        """Intervals go no finer than milliseconds. The write filters what that lets through."""
        if kind == "number":
            return f"({value} + 1)"
        return f"date_add('{'day' if kind == 'date' else 'millisecond'}', 1, {value})"

    def create(
        self, kind: Kind, relation: Relation, query: str, *, replace: bool = False, axis: Axis | None = None
    ) -> str:
        """It replaces in any case, since a killed try may have made the relation."""
        if kind == "view":
            return super().create(kind, relation, query, replace=True)
        return self.create_table(relation, query, self.transforms(axis)[0] if axis else "")

    def create_table(self, relation: Relation, query: str, transform: str) -> str:
        layout = f" WITH ({self._partitioning(transform)})" if transform else ""
        return f"CREATE OR REPLACE TABLE {self.relation(relation)}{layout} AS\n{query}"

    def repartition(self, table: Relation, transform: str) -> str:
        """For the rows that are written from now on."""
        return f"ALTER TABLE {self.relation(table)} SET PROPERTIES {self._partitioning(transform)}"

    def transforms(self, axis: Axis) -> list[str]:
        """Iceberg's partitioning for an axis, and then ever coarser ones, down to none."""
        column = axis.column.lower() if re.fullmatch(r"[A-Za-z_]\w*", axis.column, re.ASCII) else self.name(axis.column)
        if isinstance(axis.grain, int):
            return [f"truncate({column}, {axis.grain})", ""] if axis.grain < 2**31 else [""]
        if axis.kind in ("text", "number"):
            return [f"truncate({column}, {len(axis.key(0))})" if axis.kind == "text" else column, ""]
        finest = _TRANSFORMS.index("day" if axis.grain == "week" else axis.grain)
        return [*(f"{unit}({column})" for unit in _TRANSFORMS[finest:]), ""]

    def _partitioning(self, transform: str) -> str:
        return f"partitioning = ARRAY[{self.literal(transform) if transform else ''}]"
