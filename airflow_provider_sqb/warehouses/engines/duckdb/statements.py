"""DuckDB's statements."""

from msgspec import structs

from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.engines.duckdb.transaction import quoted_text
from airflow_provider_sqb.warehouses.sql.statements import Statements


class DuckDBStatements(Statements):
    dialect = "duckdb"
    spares_full_schemas = True
    traits = Traits(using_first=False, quotes_keep_case=False)

    def __init__(self, database: str = "") -> None:
        self.database = database

    def relation(self, relation: Relation) -> str:
        """In analytics.duckdb, `analytics.t` is ambiguous: the file is a catalog of that name."""
        ambiguous = relation.schema and not relation.catalog and relation.schema.lower() == self.database.lower()
        return super().relation(structs.replace(relation, catalog=self.database) if ambiguous else relation)

    def literal(self, text: str) -> str:
        return quoted_text(text)

    def stage_for(self, relation: Relation) -> Relation:
        return Relation("main", "sqb_stage", "temp")

    def create_function(self, relation: Relation, signature: Signature, body: str) -> str:
        arguments = ", ".join(self.name(name) for name, _ in signature.arguments)
        kind = "" if signature.returns else "TABLE "
        return f"CREATE OR REPLACE MACRO {self.relation(relation)}({arguments}) AS {kind}{self.typed(signature, body)}"
