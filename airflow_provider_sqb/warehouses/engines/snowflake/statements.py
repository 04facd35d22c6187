"""Snowflake's statements."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from airflow_provider_sqb.analysis import capitals
from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.axis import Kind as AxisKind
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.project.seeds.types import SeedType
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.engines.remote import RemoteStatements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert, in_steps

_SEED_TYPES = {
    "text": "VARCHAR",
    "uuid": "VARCHAR(36)",
    "decimal": "NUMBER(38, 9)",
    "timestamp": "TIMESTAMP_NTZ",
    "timestamptz": "TIMESTAMP_TZ",
}
_MOMENT = "'YYYY-MM-DD HH24:MI:SS.FF9'"


class SnowflakeStatements(RemoteStatements):
    """Nothing here depends on the session's time zone, output formats, week or meaning of TIMESTAMP."""

    dialect = "snowflake"
    traits = Traits(capitalises=True)
    types: ClassVar[Mapping[AxisKind, str]] = {
        "date": "DATE",
        "timestamp": "TIMESTAMP_NTZ",
        "zoned": "TIMESTAMP_TZ",
        "text": "VARCHAR",
    }
    last_day = "9999-12-31"

    def name(self, name: str) -> str:
        return super().name(capitals.theirs(name))

    def constant(self, text: str, kind: AxisKind) -> str:
        return f"'{text}'" if kind == "text" else f"CAST('{text}{' +00:00' * (kind == 'zoned')}' AS {self.types[kind]})"

    def text(self, value: str, kind: AxisKind | None) -> str:
        if kind == "zoned":
            return f"({self.text(self._wall(value, 'UTC'), 'timestamp')} || '+00:00')"
        if kind == "timestamp":
            return f"TO_VARCHAR(CAST({value} AS TIMESTAMP_NTZ), {_MOMENT})"
        return f"TO_VARCHAR(CAST({value} AS DATE), 'YYYY-MM-DD')" if kind == "date" else super().text(value, kind)

    def cell(self, text: str, kind: SeedType) -> str:
        return f"PARSE_JSON({text})" if kind.name == "json" else self.cast(text, _SEED_TYPES.get(str(kind), str(kind)))

    def truncated(self, value: str, axis: Axis) -> str:
        """A TIMESTAMP_TZ would be truncated at its own offset, so it first goes to the axis's wall clock."""
        if axis.kind == "zoned":
            value = self._wall(value, axis.timezone)
        elif axis.timezone != "UTC":
            value = f"CONVERT_TIMEZONE('UTC', {self.literal(axis.timezone)}, {value})"
        if axis.grain == "week":
            return f"DATEADD(day, 1 - DAYOFWEEKISO({value}), DATE_TRUNC('day', {value}))"
        return f"DATE_TRUNC('{axis.grain}', {value})"

    def _wall(self, instant: str, timezone: str) -> str:
        return f"CAST(CONVERT_TIMEZONE({self.literal(timezone)}, {instant}) AS TIMESTAMP_NTZ)"

    def earlier(self, value: str, seconds: int, kind: AxisKind) -> str:
        return f"DATEADD(second, -{seconds}, {value})"

    def just_after(self, value: str, kind: AxisKind) -> str:
        if kind == "number":
            return f"({value} + 1)"
        return f"DATEADD({'day' if kind == 'date' else 'microsecond'}, 1, {value})"

    def create(
        self, kind: Kind, relation: Relation, query: str, *, replace: bool = False, axis: Axis | None = None
    ) -> str:
        """It replaces in any case, since a killed try may have made the relation."""
        return f"CREATE OR REPLACE {kind.upper()} {self.relation(relation)} COPY GRANTS AS\n{query}"

    def recreate(self, table: Relation, query: str, columns: Sequence[Column], key: str, *, transient: bool) -> str:
        """With a clustering key, the columns must be listed."""
        listed = ", ".join(f"{self.name(column.name)} {column.type}" for column in columns)
        layout = f" ({listed}) CLUSTER BY {key}" if key else ""
        head = f"CREATE OR REPLACE {'TRANSIENT ' * transient}TABLE {self.relation(table)}"
        return f"{head}{layout} COPY GRANTS AS\n{query}"

    def overwrite(self, table: Relation, query: str, columns: Sequence[Column] = ()) -> str:
        """The table stays the same object, with its grants, clustering, policies, streams and Time Travel."""
        listed = ", ".join(self.name(column.name) for column in columns)
        return f"INSERT OVERWRITE INTO {self.relation(table)}{f' ({listed})' * bool(listed)}\n{query}"

    def replace(
        self, kind: Kind, relation: Relation, query: str, found: Kind | None, reshaped: bool, axis: Axis | None = None
    ) -> list[str]:
        if kind == found == "table" and not reshaped:
            return [self.overwrite(relation, query)]
        return super().replace(kind, relation, query, found, reshaped, axis)

    def create_function(self, relation: Relation, signature: Signature, body: str) -> str:
        arguments, columns = (
            ", ".join(f"{self.name(name)} {kind}" for name, kind in pairs)
            for pairs in (signature.arguments, signature.columns)
        )
        head = f"CREATE OR REPLACE FUNCTION {self.relation(relation)}({arguments}) COPY GRANTS"
        text = self.typed(signature, body)
        quoted = self.literal(text) if "$$" in text else f"$${text}$$"
        return f"{head} RETURNS {signature.returns or f'TABLE ({columns})'} AS\n{quoted}"

    def stage(self, table: Relation, query: str) -> str:
        return f"CREATE OR REPLACE TEMPORARY TABLE {self.relation(table)} AS\n{query}"

    def upsert(self, upsert: Upsert) -> list[str]:
        """A MERGE is preferred, since a dead client's open transaction keeps its locks for hours."""
        return super().upsert(upsert) if upsert.columns else ["BEGIN", *in_steps(self, upsert), "COMMIT"]

    def gap_in_upsert(self, upsert: Upsert) -> str | None:
        return None
