"""Databricks' statements. Its TIMESTAMP is an instant, and its TIMESTAMP_NTZ has no zone."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from msgspec import Struct

from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.axis import Kind as AxisKind
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.project.seeds.types import MAX_DIGITS, SeedType
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.engines.remote import RemoteStatements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert, in_steps

_SEED_TYPES = {
    **dict.fromkeys(("text", "varchar", "time", "uuid", "json"), "STRING"),
    "real": "FLOAT",
    "double precision": "DOUBLE",
    "timestamp": "TIMESTAMP_NTZ",
    "timestamptz": "TIMESTAMP",
}
# Without it no column can be dropped, or have a space or a bracket in its name.
_MAPPED = "'delta.columnMapping.mode' = 'name'"
# A clustering column needs statistics, which by default only the first 32 have.
_ALL_STATISTICS = "'delta.dataSkippingNumIndexedCols' = '-1'"
_ZONELESS = "'delta.feature.timestampNtz' = 'supported'"
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|`[^`]*`")


class Layout(Struct, frozen=True):
    """A table has one of these or neither."""

    partitions: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()

    @classmethod
    def along(cls, axis: Axis | None) -> "Layout":
        """Clustering, since a Delta partition is one value of a column, never a range."""
        return cls(clusters=(axis.column,) if axis else ())


class DatabricksStatements(RemoteStatements):
    dialect = "databricks"
    quote = "`"
    rigid_signatures = True
    traits = Traits(quotes_keep_case=False)
    types: ClassVar[Mapping[AxisKind, str]] = {
        "date": "DATE",
        "timestamp": "TIMESTAMP_NTZ",
        "zoned": "TIMESTAMP",
        "text": "STRING",
    }
    last_day = "9999-12-31"

    def pinned(self, relation: str, version: str) -> str:
        return f"{relation} VERSION AS OF {int(version)}"

    def name(self, name: str) -> str:
        if "${" in name:
            raise SqbError(f"Databricks would fill in the `${{` of the name `{name}`, quoted or not. Rename it.")
        return super().name(name)

    def literal(self, text: str) -> str:
        """Spark fills in `${name}` before it parses, inside quotes too. And it reads digits after `\\0` as octal."""
        parts = (part[1:-1] for part in map(super().literal, text.split("\0")))
        return "'" + "\\u0000".join(parts).replace("${", "\\u0024{") + "'"

    def type(self, reported: str) -> str:
        return "TIMESTAMP" if reported == "TIMESTAMPTZ" else reported

    def constant(self, text: str, kind: AxisKind) -> str:
        return self.literal(text) if kind == "text" else super().constant(text, kind)

    def cell(self, text: str, kind: SeedType) -> str:
        if kind.name == "decimal":
            return self.cast(text, f"DECIMAL({kind.size or MAX_DIGITS}, {kind.scale})")
        return self.cast(text, _SEED_TYPES.get(kind.name, kind.name.upper()))

    def truncated(self, value: str, axis: Axis) -> str:
        if axis.timezone != "UTC":
            value = f"from_utc_timestamp(CAST({value} AS TIMESTAMP), {self.literal(axis.timezone)})"
        return f"date_trunc('{axis.grain}', {value})"

    def earlier(self, value: str, seconds: int, kind: AxisKind) -> str:
        moment = self.cast(value, self.types["timestamp"]) if kind == "date" else value
        return f"({moment} - INTERVAL {seconds} SECONDS)"

    def just_after(self, value: str, kind: AxisKind) -> str:
        return f"({value} + {'1' if kind in ('date', 'number') else 'INTERVAL 1 MICROSECOND'})"

    def create(
        self, kind: Kind, relation: Relation, query: str, *, replace: bool = False, axis: Axis | None = None
    ) -> str:
        """It replaces in any case, since a killed try may have made the relation."""
        if kind == "view":
            return super().create(kind, relation, query, replace=True)
        return self.create_table(relation, query, Layout.along(axis))

    def create_table(self, table: Relation, query: str, layout: Layout) -> str:
        """A table that is replaced so keeps its history, grants, row filters and masks."""
        groups = (("PARTITIONED BY", layout.partitions), ("CLUSTER BY", layout.clusters))
        clauses = "".join(f" {words} ({', '.join(map(self.name, names))})" for words, names in groups if names)
        properties = _MAPPED + f", {_ALL_STATISTICS}" * bool(layout.clusters)
        head = f"CREATE OR REPLACE TABLE {self.relation(table)} USING DELTA"
        return f"{head}{clauses} TBLPROPERTIES ({properties}) AS\n{query}"

    def replace(
        self, kind: Kind, relation: Relation, query: str, found: Kind | None, reshaped: bool, axis: Axis | None = None
    ) -> list[str]:
        if kind == found == "view":  # CREATE OR REPLACE would lose its grants
            return [f"ALTER VIEW {self.relation(relation)} AS\n{query}"]
        if kind == found and not reshaped:
            return [f"INSERT OVERWRITE TABLE {self.relation(relation)} BY NAME\n{query}"]
        return super().replace(kind, relation, query, found, reshaped, axis)

    def upsert(self, upsert: Upsert) -> list[str]:
        return in_steps(self, upsert) if _joins_on_subquery(upsert) else super().upsert(upsert)

    def gap_in_upsert(self, upsert: Upsert) -> str | None:
        if _joins_on_subquery(upsert):
            return "its range is read from the table, so old rows are deleted before new ones land"
        return super().gap_in_upsert(upsert)

    def alter(
        self, table: Relation, added: Sequence[Column], removed: Sequence[Column], retyped: Sequence[Column]
    ) -> list[str]:
        zoneless = any("timestamp_ntz" in column.type.lower() for column in added)
        properties = ", ".join([*[_MAPPED] * bool(removed), *[_ZONELESS] * zoneless])
        new = ", ".join(f"{self.name(column.name)} {self.type(column.type)}" for column in added)
        old = ", ".join(self.name(column.name) for column in removed)
        groups = (("SET TBLPROPERTIES", properties), ("ADD COLUMNS", new), ("DROP COLUMNS", old))
        changes = [f"{words} ({listed})" for words, listed in groups if listed]
        changes += (f"ALTER COLUMN {self.name(column.name)} TYPE {self.type(column.type)}" for column in retyped)
        return [f"ALTER TABLE {self.relation(table)} {change}" for change in changes]

    def create_function(self, relation: Relation, signature: Signature, body: str) -> str:
        declared = Signature(
            self._pairs(signature.arguments),
            signature.returns and self._declared(signature.returns),
            self._pairs(signature.columns),
        )
        arguments, columns = (
            ", ".join(f"{self.name(name)} {kind}" for name, kind in pairs)
            for pairs in (declared.arguments, declared.columns)
        )
        head = f"CREATE OR REPLACE FUNCTION {self.relation(relation)}({arguments})"
        return f"{head} RETURNS {declared.returns or f'TABLE ({columns})'} RETURN\n{self.typed(declared, body)}"

    def _pairs(self, pairs: Sequence[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
        return tuple((name, self._declared(kind)) for name, kind in pairs)

    def _declared(self, kind: str) -> str:
        from sqlglot import exp

        parsed = exp.DataType.build(kind, dialect=self.dialect, udt=True)
        return "STRING" if parsed.is_type(*exp.DataType.TEXT_TYPES) else parsed.sql(self.dialect)


def _joins_on_subquery(upsert: Upsert) -> bool:
    """With no key, the range to clear would be the MERGE's condition, where Delta takes no subquery."""
    return not upsert.key and "(SELECT " in _QUOTED.sub("", upsert.clear or "")
