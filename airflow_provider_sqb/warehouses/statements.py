"""The text of statements. Nothing here connects, so a plan can show them. Engines override what differs."""

from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.project.functions import Signature
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Kind


class Statements:
    dialect: ClassVar[str]
    atomic: ClassVar[bool] = True
    """Whether the statements of a step commit together."""

    traits: ClassVar[Traits] = Traits()

    stage_table: ClassVar[Relation]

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

    def stage(self, query: str) -> str:
        return f"CREATE TEMPORARY TABLE {self.name(self.stage_table.name)} AS\n{query}"

    def same(self, one: str, other: str) -> str:
        """Equality under which NULL matches NULL."""
        return f"{one} IS NOT DISTINCT FROM {other}"

    def retype(self, table: Relation, column: Column) -> str:
        name, kind = self.name(column.name), column.type.partition(" COLLATE ")[0]
        return f"ALTER TABLE {self.relation(table)} ALTER COLUMN {name} TYPE {column.type} USING CAST({name} AS {kind})"

    def alter(
        self, table: Relation, added: Sequence[Column], removed: Sequence[Column], retyped: Sequence[Column]
    ) -> list[str]:
        alter = f"ALTER TABLE {self.relation(table)}"
        return [
            *(f"{alter} ADD COLUMN {self.name(column.name)} {column.type}" for column in added),
            *(f"{alter} DROP COLUMN {self.name(column.name)}" for column in removed),
            *(self.retype(table, column) for column in retyped),
        ]

    def move(self, kind: Kind, old: Relation, new: Relation) -> list[str]:
        if old.schema == new.schema:
            return [f"ALTER {kind.upper()} {self.relation(old)} RENAME TO {self.name(new.name)}"]
        return [self.create(kind, new, f"SELECT * FROM {self.relation(old)}"), self.drop(kind, old)]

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
