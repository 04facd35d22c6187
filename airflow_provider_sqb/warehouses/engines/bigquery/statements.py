"""BigQuery's statements. Its TIMESTAMP is an instant, and its DATETIME has no zone."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.axis import Kind as AxisKind
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.project.seeds.types import FLOATS, INTEGER_BITS, MAX_DIGITS, SeedType
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.engines.remote import RemoteStatements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert, in_steps

_SEED_TYPES = {
    **dict.fromkeys(INTEGER_BITS, "INT64"),
    **dict.fromkeys(FLOATS, "FLOAT64"),
    "boolean": "BOOL",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "DATETIME",
    "timestamptz": "TIMESTAMP",
}
_DAY = 86400


class BigQueryStatements(RemoteStatements):
    dialect = "bigquery"
    quote = "`"
    traits = Traits(quotes_keep_case=False)
    types: ClassVar[Mapping[AxisKind, str]] = {
        "date": "DATE",
        "timestamp": "DATETIME",
        "zoned": "TIMESTAMP",
        "text": "STRING",
    }
    last_day = "9999-12-31"

    def views(self, relation: Relation) -> str:
        """The information schema of a relation's dataset."""
        return f"{self.relation(Relation(relation.schema, '', relation.catalog))}.INFORMATION_SCHEMA"

    def type(self, reported: str) -> str:
        return "TIMESTAMP" if reported == "TIMESTAMPTZ" else bare_type(reported)

    def constant(self, text: str, kind: AxisKind) -> str:
        return self.literal(text) if kind == "text" else super().constant(text, kind)

    def cell(self, text: str, kind: SeedType) -> str:
        if kind.name == "json":
            return f"PARSE_JSON({text})"
        if kind.name == "decimal":
            fits = kind.scale <= 9 and (kind.size or MAX_DIGITS) - kind.scale <= 29
            return self.cast(text, "NUMERIC" if fits else "BIGNUMERIC")
        return self.cast(text, _SEED_TYPES.get(kind.name, "STRING"))

    def same(self, one: str, other: str) -> str:
        """BigQuery runs an EXISTS or an outer join only on an equality."""
        return f"TO_JSON_STRING({one}) = TO_JSON_STRING({other})"

    def modulo(self, value: str, divisor: int) -> str:
        return f"MOD({value}, {divisor})"

    def truncated(self, value: str, axis: Axis) -> str:
        unit = "ISOWEEK" if axis.grain == "week" else str(axis.grain).upper()
        if axis.timezone == "UTC":
            return f"{self.types[axis.kind]}_TRUNC({value}, {unit})"
        return f"DATETIME_TRUNC(DATETIME(CAST({value} AS TIMESTAMP), {self.literal(axis.timezone)}), {unit})"

    def earlier(self, value: str, seconds: int, kind: AxisKind) -> str:
        if kind == "date":
            if not seconds % _DAY:
                return f"DATE_SUB({value}, INTERVAL {seconds // _DAY} DAY)"
            value, kind = self.cast(value, "DATETIME"), "timestamp"
        return f"{self.types[kind]}_SUB({value}, INTERVAL {seconds} SECOND)"

    def just_after(self, value: str, kind: AxisKind) -> str:
        if kind in ("date", "number"):
            return super().just_after(value, kind)
        return f"{self.types[kind]}_ADD({value}, INTERVAL 1 MICROSECOND)"

    def create(
        self, kind: Kind, relation: Relation, query: str, *, replace: bool = False, axis: Axis | None = None
    ) -> str:
        """It replaces in any case, since a killed try may have made the relation."""
        if kind == "view":
            return super().create(kind, relation, query, replace=True)
        return self.create_table(relation, query, self.layout(axis))

    def create_table(self, table: Relation, query: str, layout: str) -> str:
        """A table with a layout cannot be made from a query that ends in ORDER BY."""
        if not layout:
            return super().create("table", table, query, replace=True)
        return f"CREATE OR REPLACE TABLE {self.relation(table)} {layout} AS\nSELECT * FROM (\n{query}\n)"

    def layout(self, axis: Axis | None) -> str:
        """Hours lie in days, since one statement writes at most 4,000 partitions."""
        if axis is None:
            return ""
        column = self.name(axis.column)
        if axis.kind in ("text", "number"):
            return f"CLUSTER BY {column}"
        partitions = self.by_time(column, self.types[axis.kind], "MONTH" if axis.grain == "month" else "DAY")
        return f"PARTITION BY {partitions}" + f" CLUSTER BY {column}" * (axis.grain == "hour")

    def by_time(self, column: str, kind: str, unit: str) -> str:
        return column if (kind, unit) == ("DATE", "DAY") else f"{kind}_TRUNC({column}, {unit})"

    def refill(self, table: Relation, query: str, columns: Sequence[str] = ()) -> str:
        """The table stays the same object, so all that is set on it stays. TRUNCATE scans nothing."""
        name, listed = self.relation(table), f" ({', '.join(map(self.name, columns))})" * bool(columns)
        return _together([f"TRUNCATE TABLE {name}", f"INSERT INTO {name}{listed}\n{query}\n"])

    def replace(
        self, kind: Kind, relation: Relation, query: str, found: Kind | None, reshaped: bool, axis: Axis | None = None
    ) -> list[str]:
        if kind == found == "table" and not reshaped:
            return [self.refill(relation, query)]
        return super().replace(kind, relation, query, found, reshaped, axis)

    def upsert(self, upsert: Upsert) -> list[str]:
        """A transaction, since its DELETE skips other partitions where a MERGE on a computed condition may not."""
        return [_together(in_steps(self, upsert))]

    def gap_in_upsert(self, upsert: Upsert) -> str | None:
        return None

    def alter(
        self, table: Relation, added: Sequence[Column], removed: Sequence[Column], retyped: Sequence[Column]
    ) -> list[str]:
        """One statement for each kind of change, since a table takes only five in ten seconds."""
        groups = (
            [f"ADD COLUMN {self.name(column.name)} {self.type(column.type)}" for column in added],
            [f"DROP COLUMN {self.name(column.name)}" for column in removed],
            [f"ALTER COLUMN {self.name(column.name)} SET DATA TYPE {self.type(column.type)}" for column in retyped],
        )
        return [f"ALTER TABLE {self.relation(table)} {', '.join(group)}" for group in groups if group]

    def move(self, kind: Kind, old: Relation, new: Relation) -> list[str]:
        """Only a table can be renamed, and only in its dataset. A copy keeps the partitioning, and scans nothing."""
        if kind == "view":
            create = f"CONCAT({self.literal(self.create(kind, new, ''))}, view_definition)"
            query = f"SELECT {create} FROM {self.views(old)}.VIEWS WHERE table_name = {self.literal(old.name)}"
            return [f"EXECUTE IMMEDIATE ({query})", self.drop(kind, old)]
        if old.schema == new.schema:
            return [f"ALTER TABLE {self.relation(old)} RENAME TO {self.name(new.name)}"]
        return [f"CREATE OR REPLACE TABLE {self.relation(new)} COPY {self.relation(old)}", self.drop(kind, old)]

    def create_function(self, relation: Relation, signature: Signature, body: str) -> str:
        arguments = ", ".join(f"{self.name(name)} {self._declared(kind)}" for name, kind in signature.arguments)
        head = f"FUNCTION {self.relation(relation)}({arguments})"
        if signature.returns:
            return f"CREATE OR REPLACE {head} AS ({self.typed(signature, body)})"
        return f"CREATE OR REPLACE TABLE {head} AS\n{self.typed(signature, body)}"

    def typed(self, signature: Signature, body: str) -> str:
        """An alias cannot name a subquery's columns here, so an empty first branch does."""
        if signature.returns:
            return f"CAST((\n{body}\n) AS {self._declared(signature.returns)})"
        places = range(len(signature.columns))
        blank = f"SELECT {', '.join(f'NULL AS sqb_{at}' for at in places)} FROM UNNEST([0]) WHERE FALSE"
        casts = (
            f"CAST(sqb_{at} AS {self._declared(kind)}) AS {self.name(name)}"
            for at, (name, kind) in enumerate(signature.columns)
        )
        return f"SELECT {', '.join(casts)} FROM ({blank} UNION ALL (\n{body}\n))"

    def _declared(self, kind: str) -> str:
        from sqlglot import exp

        return bare_type(exp.DataType.build(kind, dialect=self.dialect, udt=True).sql(self.dialect))


def bare_type(kind: str) -> str:
    """Without the sizes and constraints that only a table's column can have."""
    return re.sub(r"\([\d, ]+\)| NOT NULL| COLLATE '[^']*'", "", kind)


def _together(statements: list[str]) -> str:
    """One script, which BigQuery rolls back if any of it fails."""
    return ";\n".join(["BEGIN TRANSACTION", *statements, "COMMIT TRANSACTION"])
