"""The private part of a plan: all that execution needs, so that it never reads the project's files."""

from msgspec import Struct

from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.warehouses.catalog import Kind, Probe, Snapshot


class Mark(Struct, frozen=True, array_like=True):
    """How much of a log a plan accounts for: up to `seq`, and then the records of one planned work."""

    seq: int
    work: str = ""


class Work(Struct, frozen=True, kw_only=True, omit_defaults=True):
    mark: Mark
    """The model's own log as planned against, and the key of this work."""
    base: int = 0
    """The build that it was planned against."""
    path: str
    line: int
    definition: Definition
    relation: Relation
    query: str
    found: Kind | None = None
    """What stood in its place at planning."""
    inputs: dict[str, Mark] = {}
    parents: dict[str, Relation] = {}
    source_columns: dict[str, tuple[str, ...] | None] = {}
    awaits: dict[str, Mark] = {}
    """The steps in `depends_on`."""
    sources: dict[str, Probe | None] = {}
    """The inputs that are sources, with a probe for those whose snapshot could return to an old value."""
    changes: tuple[Change, ...] = ()
    compare: bool = False
    """Nothing known calls for this build. Readers are stale only if the rows turn out to differ."""
    settles: tuple[int, ...] = ()


class Observation(Struct, frozen=True, kw_only=True):
    """A source that moved since its last record."""

    name: str
    mark: Mark
    snapshot: Snapshot
    changes: tuple[Change, ...]


class Amendment(Struct, frozen=True):
    """A new definition that means the same as the one last built."""

    name: str
    base: int
    definition: Definition
