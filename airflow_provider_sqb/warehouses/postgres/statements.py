"""PostgreSQL's statements."""

from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.statements import Statements

STAGE = Relation("pg_temp", "sqb_stage")


class PostgresStatements(Statements):
    dialect = "postgres"

    def stored_name(self, name: str) -> str:
        return name.encode()[:63].decode(errors="ignore")

    def stage(self, query: str) -> str:
        return f"CREATE TEMPORARY TABLE {self.name(STAGE.name)} ON COMMIT DROP AS\n{query}"

    def empty(self, relation: Relation) -> str:
        """Not TRUNCATE, after which a reader in an older snapshot would see no rows."""
        return f"DELETE FROM {self.relation(relation)}"

    def fill(self, relation: Relation) -> str:
        return f"INSERT INTO {self.relation(relation)} SELECT * FROM {self.relation(STAGE)}"

    def replace(self, kind: Kind, relation: Relation, query: str, found: Kind | None, reshaped: bool) -> list[str]:
        if found and (reshaped or found != kind):
            return [self.drop(found, relation), self.create(kind, relation, query)]
        if found == "table":
            return [self.stage(query), self.empty(relation), self.fill(relation)]
        return super().replace(kind, relation, query, found, reshaped)
