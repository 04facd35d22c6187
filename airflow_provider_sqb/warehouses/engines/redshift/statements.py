"""Redshift's statements."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.axis import Kind as AxisKind
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.project.seeds.types import SeedType
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.engines.redshift.functions import positional
from airflow_provider_sqb.warehouses.sql.statements import Statements

_LONGEST_TEXT = 65535
_SEED_TYPES = {"text": f"VARCHAR({_LONGEST_TEXT})", "uuid": "VARCHAR(36)", "decimal": "DECIMAL(38, 9)"}


class RedshiftStatements(Statements):
    dialect = "redshift"
    aliases_targets = False
    traits = Traits(quotes_keep_case=False, longest_name=127)
    types: ClassVar[Mapping[AxisKind, str]] = {
        "date": "DATE",
        "timestamp": "TIMESTAMP",
        "zoned": "TIMESTAMPTZ",
        "text": _SEED_TYPES["text"],
    }
    last_day = "9999-12-31"

    def name(self, name: str) -> str:
        """In small letters, so that `enable_case_sensitive_identifier` does not change what it names."""
        return super().name(name.lower() if name.isascii() else name)

    def constant(self, text: str, kind: AxisKind) -> str:
        return f"'{text}'" if kind == "text" else super().constant(text, kind)

    def cell(self, text: str, kind: SeedType) -> str:
        """Redshift casts no text to a boolean, and measures a VARCHAR in bytes."""
        if kind.name == "boolean":
            return f"({text} = 'true')"
        if kind.name == "json":
            return f"JSON_PARSE({text})"
        if kind.name == "varchar":
            return self.cast(text, f"VARCHAR({min(4 * (kind.size or _LONGEST_TEXT), _LONGEST_TEXT)})")
        return self.cast(text, _SEED_TYPES.get(str(kind), str(kind)))

    def same(self, one: str, other: str) -> str:
        return f"({one} = {other} OR {one} IS NULL AND {other} IS NULL)"

    def modulo(self, value: str, divisor: int) -> str:
        """The operator takes only integers."""
        return f"mod({value}, {divisor})"

    def truncated(self, value: str, axis: Axis) -> str:
        """DATE_TRUNC takes no time zone."""
        if axis.kind == "zoned":
            value = f"({value} AT TIME ZONE {self.literal(axis.timezone)})"
        elif axis.timezone != "UTC":
            value = f"CONVERT_TIMEZONE('UTC', {self.literal(axis.timezone)}, {value})"
        return f"date_trunc('{axis.grain}', {value})"

    def create(
        self, kind: Kind, relation: Relation, query: str, *, replace: bool = False, axis: Axis | None = None
    ) -> str:
        """A view binds late, so that it does not stand in the way of the tables that it reads."""
        return super().create(kind, relation, query, replace=replace) + "\nWITH NO SCHEMA BINDING" * (kind == "view")

    def create_table(self, table: Relation, query: str, layout: str) -> str:
        return f"CREATE TABLE {self.relation(table)} {layout} AS\n{query}"

    def create_function(self, relation: Relation, signature: Signature, body: str) -> str:
        types = ", ".join(kind for _, kind in signature.arguments)
        query = f"SELECT CAST(({positional(relation, signature, body)}\n) AS {signature.returns})"
        head = f"CREATE OR REPLACE FUNCTION {self.relation(relation)}({types}) RETURNS {signature.returns}"
        return f"{head} STABLE AS\n{self.literal(query) if '$$' in query else f'$${query}$$'} LANGUAGE sql"

    def stage_for(self, relation: Relation) -> Relation:
        return Relation("", "sqb_stage")

    def empty(self, table: Relation) -> str:
        """Not TRUNCATE, which commits."""
        return f"DELETE FROM {self.relation(table)}"

    def fill(self, table: Relation, source: Relation, columns: Sequence[Column] = ()) -> str:
        listed = ", ".join(self.name(column.name) for column in columns)
        into = self.relation(table) + f" ({listed})" * bool(listed)
        return f"INSERT INTO {into} SELECT {listed or '*'} FROM {self.relation(source)}"

    def replace(
        self, kind: Kind, relation: Relation, query: str, found: Kind | None, reshaped: bool, axis: Axis | None = None
    ) -> list[str]:
        if found and (reshaped or found != kind):
            return [self.drop(found, relation), self.create(kind, relation, query, axis=axis)]
        if found != "table":
            return super().replace(kind, relation, query, found, reshaped, axis)
        stage = self.stage_for(relation)
        return [self.stage(stage, query), self.empty(relation), self.fill(relation, stage), self.drop("table", stage)]

    def swap_in(
        self, relation: Relation, built: Relation, found: Kind | None, reshaped: bool, axis: Axis | None = None
    ) -> list[str]:
        if found == "table" and not reshaped:
            return [self.empty(relation), self.fill(relation, built), self.drop("table", built)]
        return super().swap_in(relation, built, found, reshaped, axis)

    def move(self, kind: Kind, old: Relation, new: Relation) -> list[str]:
        """ALTER TABLE renames views too. Nothing moves to another schema, but LIKE copies sort and dist keys."""
        if self.name(old.schema) == self.name(new.schema):
            return [f"ALTER TABLE {self.relation(old)} RENAME TO {self.name(new.name)}"]
        copy = f"CREATE TABLE {self.relation(new)} (LIKE {self.relation(old)})"
        return [copy, self.fill(new, old), self.drop("table", old)]
