"""Analysis behind its cache. sqlglot is imported only when the cache has no answer."""

from pathlib import Path

from airflow_provider_sqb.analysis.facts import Facts
from airflow_provider_sqb.compiler.cache import Cache
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.state.definition import Definition


class Analyst:
    def __init__(self, root: Path) -> None:
        self._facts = Cache(root, "facts", Facts)

    def facts(self, text: str, dialect: str) -> Facts:
        def compute() -> Facts:
            from airflow_provider_sqb.analysis.inspect import inspect

            return inspect(text, dialect)

        return self._facts.get((text, dialect), compute)

    def fingerprint(self, definition: Definition) -> str:
        """Of a definition from state, under today's sqlglot: so an upgrade makes nothing look changed."""
        return fingerprint(self.facts(definition.sql, definition.dialect), definition)

    def same(self, one: Definition, other: Definition) -> bool:
        """Whether two definitions differ only in layout and metadata."""
        alike = one.settings.without_metadata() == other.settings.without_metadata()
        return alike and self.fingerprint(one) == self.fingerprint(other)

    def save(self) -> None:
        self._facts.save()

    def bake(self) -> bool:
        return self._facts.bake()


def fingerprint(facts: Facts, definition: Definition) -> str:
    placed = (reference for reference in facts.references if reference.end)
    return digest(facts.skeleton, [definition.input_of(reference) or reference.written for reference in placed])
