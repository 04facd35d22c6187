"""What a model is, as state keeps it."""

from msgspec import Struct

from airflow_provider_sqb.analysis.facts import Reference
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.project.settings import Settings


class Definition(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Text and not hashes, so that two definitions can be compared by whatever analysis is current."""

    sql: str
    dialect: str
    names: dict[str, str] = {}
    """The input behind each name in the SQL."""
    settings: Settings = Settings()

    @property
    def digest(self) -> str:
        return digest(self)

    def input_of(self, reference: Reference) -> str | None:
        return self.names.get(name_key(reference))


def name_key(reference: Reference) -> str:
    return f"{reference.kind} {reference.written}"
