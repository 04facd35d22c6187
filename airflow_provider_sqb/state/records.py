"""What state holds: a log of records for each model and source, and a head that sums each log up."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.warehouses.catalog import Snapshot


class Namespace(Struct, frozen=True):
    """Whose state it is. Two targets of a project may share a database, so the schema is part of it."""

    project: str
    schema: str
    environment: str = "prod"


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    seq: int
    """Counts from 1 in each log. It is given under the head's lock, so it follows the order of commits."""
    kind: Literal["build", "snapshot", "amendment", "superseded"]
    at: datetime
    plan_id: str = ""
    work: str = ""
    """Equal for the same work on the same state, whichever run does it."""
    done: bool = False
    """Whether it completes a step."""
    reason: str | None = None
    rows: int | None = None
    seconds: float | None = None
    changes: tuple[Change, ...] = ()
    marks: dict[str, int] = {}
    definition: Definition | None = None
    """Only where it differs from the one before."""


class Built(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model's latest build."""

    seq: int
    at: datetime
    relation: Relation
    materialized: str
    columns: tuple[Column, ...]
    definition: str
    """Its digest."""
    definition_seq: int
    """The record that holds its text."""
    marks: dict[str, int] = {}
    """For each input, seen through views too, the last record that the build accounted for."""
    input_columns: dict[str, tuple[str, ...] | None] = {}
    """What its direct inputs' columns were, which is what its stars meant."""
    input_relations: dict[str, Relation] = {}
    """Where its parents were, if it is a view or a function."""
    view_query: str | None = None
    former: tuple[Relation, ...] = ()
    """Where it landed before. Those relations stay ours."""
    rows: int | None = None
    seconds: float = 0


class Owed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Work that a model must still do, whatever its inputs say."""

    seq: int
    """The record that incurred it."""
    because_of: tuple[str, ...] = ()


class Head(Struct, frozen=True, omit_defaults=True):
    name: str
    seq: int = 0
    version: str = ""
    """The work that made its present contents."""
    built: Built | None = None
    owed: tuple[Owed, ...] = ()
    snapshot: Snapshot | None = None
