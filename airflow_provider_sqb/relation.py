"""Names of things in a warehouse."""

from msgspec import Struct


class Relation(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A table or view. Parts are exact: they are quoted when written. An empty schema means the search path."""

    schema: str
    name: str
    catalog: str = ""

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for part in (self.catalog, self.schema, self.name) if part)

    @classmethod
    def of(cls, parts: tuple[str, ...]) -> "Relation":
        catalog, schema, name = ("", "", *parts)[-3:]
        return cls(schema, name, catalog)

    def __str__(self) -> str:
        return ".".join(self.parts)


class Column(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    name: str
    type: str
