"""PostgreSQL's statements."""

from collections.abc import Sequence

from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.engines.postgres import blocks
from airflow_provider_sqb.warehouses.sql.statements import Statements


class PostgresStatements(Statements):
    dialect = "postgres"
    binds_views = True
    spares_full_schemas = True
    traits = Traits(longest_name=63)

    def literal(self, text: str) -> str:
        """With E, a backslash means the same whether or not `standard_conforming_strings` is on."""
        return "E" + super().literal(text).replace("\\", "\\\\") if "\\" in text else super().literal(text)

    def create_function(self, relation: Relation, signature: Signature, body: str) -> str:
        """A body in quotes ties the function to no table, so those can still be rebuilt."""
        arguments, columns = (
            ", ".join(f"{self.name(n)} {t}" for n, t in p) for p in (signature.arguments, signature.columns)
        )
        query = "SELECT " * bool(signature.returns) + self.typed(signature, body)
        returns = signature.returns or f"TABLE ({columns})"
        head = f"CREATE OR REPLACE FUNCTION {self.relation(relation)}({arguments}) RETURNS {returns}"
        return f"{head} LANGUAGE sql STABLE AS\n{self.literal(query)}"

    def stage_for(self, relation: Relation) -> Relation:
        return Relation("pg_temp", "sqb_stage")

    def stage(self, table: Relation, query: str) -> str:
        return f"CREATE TEMPORARY TABLE {self.name(table.name)} ON COMMIT DROP AS\n{query}"

    def empty(self, relation: Relation) -> str:
        """Not TRUNCATE, after which a reader in an older snapshot would see no rows."""
        return f"DELETE FROM {self.relation(relation)}"

    def fill(self, relation: Relation, staged: Relation) -> str:
        return f"INSERT INTO {self.relation(relation)} SELECT * FROM {self.relation(staged)}"

    def same(self, one: str, other: str) -> str:
        """Unlike IS NOT DISTINCT FROM, this can be hashed."""
        return f"ARRAY[{one}] = ARRAY[{other}] AND ({one} IS NULL) = ({other} IS NULL)"

    def move(self, kind: Kind, old: Relation, new: Relation) -> list[str]:
        """The relation stays the same object, so its grants and the views on it follow."""
        between = Relation(new.schema, old.name)
        statements = (
            [f"ALTER {kind.upper()} {self.relation(old)} SET SCHEMA {self.name(new.schema)}"] if old != between else []
        )
        return statements + (super().move(kind, between, new) if between != new else [])

    def replace(
        self, kind: Kind, relation: Relation, query: str, found: Kind | None, reshaped: bool, axis: Axis | None = None
    ) -> list[str]:
        if found == kind == "table":
            stage = self.stage_for(relation)
            return [self.stage(stage, query), *self._refill(relation, stage, reshaped)]
        if found and (reshaped or found != kind):
            return blocks.keep_grants(self, relation, [self.drop(found, relation), self.create(kind, relation, query)])
        return super().replace(kind, relation, query, found, reshaped)

    def swap_in(
        self, relation: Relation, built: Relation, found: Kind | None, reshaped: bool, axis: Axis | None = None
    ) -> list[str]:
        if found == "table":
            return self._refill(relation, built, reshaped)
        if found:
            return [*self.replace("table", relation, self.all_of(built), found, reshaped), self.drop("table", built)]
        return super().swap_in(relation, built, found, reshaped)

    def _refill(self, table: Relation, staged: Relation, reshaped: bool) -> list[str]:
        """Return statements that give a table other rows. It stays the same object, and so keeps its grants."""
        statements = [self.empty(table)]
        if reshaped:
            statements.append(blocks.fit_columns(self, table, staged))
        return [*statements, self.fill(table, staged), self.drop("table", staged)]

    def set_aside(self, view: Relation) -> str:
        return blocks.set_aside(self, view)

    def add_columns_like(self, table: Relation, stage: Relation, names: Sequence[str], axis: Axis | None) -> list[str]:
        return [blocks.add_columns(self, table, stage, names)]

    def create_index(self, table: Relation, columns: Sequence[str]) -> list[str]:
        return [f"CREATE INDEX ON {self.relation(table)} ({', '.join(map(self.name, columns))})"]
