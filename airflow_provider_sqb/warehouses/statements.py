"""The text of statements. Nothing here connects, so a plan can show them. Engines override what differs."""

from functools import lru_cache
from typing import ClassVar

from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.project.functions import Signature
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.catalog import Kind


class Statements:
    dialect: ClassVar[str]
    atomic: ClassVar[bool] = True
    """Whether the statements of a step commit together."""

    traits: ClassVar[Traits] = Traits()

    def name(self, name: str) -> str:
        return _quoted(name, self.dialect)

    def relation(self, relation: Relation) -> str:
        return ".".join(map(self.name, relation.parts))

    def create_schema(self, schema: str) -> str:
        return f"CREATE SCHEMA IF NOT EXISTS {self.name(schema)}"

    def create(self, kind: Kind, relation: Relation, query: str, *, replace: bool = False) -> str:
        return f"CREATE {'OR REPLACE ' * replace}{kind.upper()} {self.relation(relation)} AS\n{query}"

    def create_function(self, relation: Relation, signature: Signature, body: str) -> str:
        raise NotImplementedError

    def typed(self, signature: Signature, body: str) -> str:
        """A function's body with its declared names and types, which so hold on every engine."""
        if signature.returns:
            return f"CAST((\n{body}\n) AS {signature.returns})"
        names = [self.name(name) for name, _ in signature.columns]
        casts = (
            f"CAST(sqb_body.{name} AS {kind}) AS {name}"
            for name, (_, kind) in zip(names, signature.columns, strict=True)
        )
        return f"SELECT {', '.join(casts)} FROM (\n{body}\n) AS sqb_body({', '.join(names)})"

    def literal(self, text: str) -> str:
        from sqlglot import exp

        return exp.Literal.string(text).sql(self.dialect)

    def drop(self, kind: Kind, relation: Relation) -> str:
        return f"DROP {kind.upper()} IF EXISTS {self.relation(relation)}"

    def replace(self, kind: Kind, relation: Relation, query: str, found: Kind | None, reshaped: bool) -> list[str]:
        """Makes a relation hold a query's result. `reshaped` says that its columns may change."""
        if found and found != kind:
            return [self.drop(found, relation), self.create(kind, relation, query)]
        return [self.create(kind, relation, query, replace=found is not None)]


@lru_cache(maxsize=1 << 16)
def _quoted(name: str, dialect: str) -> str:
    from sqlglot import exp

    return exp.to_identifier(name, quoted=True).sql(dialect)
