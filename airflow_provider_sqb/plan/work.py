"""The private part of a plan: all that execution needs, so that it never reads the project's SQL."""

from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.compiler.python import FILLS
from airflow_provider_sqb.partitions.spans import NOTHING, Spans
from airflow_provider_sqb.plan.audit_work import AuditWork
from airflow_provider_sqb.project.metrics.metric import Metric
from airflow_provider_sqb.project.models.quality import Hook
from airflow_provider_sqb.project.python.model import Call
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.state.environments import Origin, Shown
from airflow_provider_sqb.state.records import Built, Outdated, PendingWork
from airflow_provider_sqb.state.versions import Mirror
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.snapshot import Snapshot, SnapshotMethod


class LogPosition(Struct, frozen=True, array_like=True):
    """How much of a log a plan accounts for: up to `seq`, and then the records of one planned work."""

    seq: int
    work: str = ""


class WriteScope(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How much of a model a step writes."""

    mode: Literal["whole", "partitions", "cursor", "nothing"] = "whole"
    spans: Spans = NOTHING
    """The partitions to replace, or the ranges of a cursor to replay. In a resumed rebuild, those to redo."""
    known: Spans = NOTHING
    """The partitions among them that may hold rows. Batches are counted in these."""
    back: int | None = None
    """How far a cursor model replays from its highest value."""
    leaves: tuple[Outdated, ...] = ()
    """History that a change reaches, and that the model's policy keeps."""
    keeps: Spans = NOTHING
    """History whose source rows have expired. No step deletes it, and a whole rebuild takes it from the old table."""
    keeps_older: bool = False
    """The same for whatever is older than all that a whole rebuild computes, where no tie says which that is."""
    preview: tuple[str | None, str | None] | None = None
    """The start and end of the only rows that a whole build takes."""
    resumes: bool = False
    """It goes on with the rebuild that an earlier run began."""

    @property
    def anew(self) -> bool:
        """Whether nothing of the old table is left."""
        return self.mode == "whole" and not (self.keeps or self.keeps_older)


class Ready(Struct, frozen=True, omit_defaults=True):
    """Rows that are computed already, so that no query runs: an earlier version's, or an environment's."""

    built: Built | None
    """None for a step of a promotion that has no rows to take."""
    version: str = ""
    """Of the earlier version."""
    environment: str = ""
    base: int = 0
    """That environment's build."""


class Work(Struct, frozen=True, kw_only=True, omit_defaults=True):
    position: LogPosition
    """The model's own log as planned against, and the key of this work."""
    base: int = 0
    """The build that it was planned against."""
    shadow: str = ""
    """The unfinished rebuild that it was planned against."""
    recipe: str = ""
    path: str
    line: int
    definition: Definition
    relation: Relation
    query: str
    found: Kind | None = None
    """What stood in its place at planning, or will once it has moved there."""
    moves_from: Relation | None = None
    formerly: str | None = None
    """The model whose table and history it takes over."""
    write_scope: WriteScope = WriteScope()
    cursor_inputs: tuple[tuple[Relation, str], ...] = ()
    inputs: dict[str, LogPosition] = {}
    parents: dict[str, Relation] = {}
    source_columns: dict[str, tuple[str, ...] | None] = {}
    awaits: dict[str, LogPosition] = {}
    """The steps in `depends_on`."""
    sources: dict[str, SnapshotMethod | None] = {}
    """The inputs that are sources, with a probe for those whose snapshot could return to an old value."""
    changes: tuple[Change, ...] = ()
    compare: bool = False
    """Nothing known calls for this build, so it records a change only if the rows turn out to differ."""
    new_key: bool = False
    """The rows that the table already has were not written under this `unique_key`."""
    settles: tuple[str, ...] = ()
    cursor_reads: tuple[str, ...] = ()
    """What to read for each of `cursor_inputs`, if that is not plainly its relation."""
    source_types: dict[str, str] | None = None
    """For a view that must be made again when they change."""
    pointer: Relation | None = None
    """The view that shows `relation` under the model's name, if that is a versioned table."""
    pointer_found: Kind | None = None
    copies_from: Relation | None = None
    """The table whose rows it starts from."""
    ready: Ready | None = None
    identity: str = ""
    origin: Origin | None = None
    """In an environment, if the step changes it."""
    audits: tuple[AuditWork, ...] = ()
    pre_hooks: tuple[Hook, ...] = ()
    post_hooks: tuple[Hook, ...] = ()
    """As they are to run."""
    calls: dict[str, Call] = {}
    relations: dict[str, Relation] = {}
    """For a Python node, what it reads, by the names that it gave."""

    @property
    def hooks(self) -> tuple[tuple[Hook, ...], tuple[Hook, ...]]:
        """Those before and those after. Rows that are computed already have been through any that may change them."""
        return (
            (
                (),
                tuple(
                    h
                    for h, own in zip(self.post_hooks, self.definition.settings.post_hooks, strict=True)
                    if not own.may_rewrite
                ),
            )
            if self.ready
            else (self.pre_hooks, self.post_hooks)
        )

    @property
    def is_action(self) -> bool:
        return self.definition.makes == "nothing"

    @property
    def fills(self) -> str | None:
        """A loader's source."""
        return self.definition.names.get(FILLS)

    @property
    def schemas(self) -> set[str]:
        return {
            relation.schema
            for relation in (self.relations.get(FILLS) if self.is_action else self.relation, self.pointer)
            if relation and relation.schema and not relation.catalog
        }

    @property
    def kind(self) -> Kind:
        materialized = self.definition.materialized
        return "function" if materialized == "function" else "view" if materialized == "view" else "table"


class NewSnapshot(Struct, frozen=True, kw_only=True):
    """A source that moved since its last record."""

    name: str
    position: LogPosition
    snapshot: Snapshot
    changes: tuple[Change, ...]


class PlannedRestatement(Struct, frozen=True, kw_only=True):
    """A restatement of one model or source."""

    name: str
    pending_work: PendingWork
    source: bool = False
    work: str = ""
    """For a source, the key under which the plan accounts for it."""


class Amendment(Struct, frozen=True):
    """A new definition that means the same as the one last built."""

    name: str
    base: int
    definition: Definition


class Advance(Struct, frozen=True):
    """Later marks for a build that nothing before them touches."""

    name: str
    base: int
    input_positions: dict[str, int]


class Pointer(Struct, frozen=True):
    """A view to make, or with no `shown` to drop, though no step builds its model."""

    name: str
    base: int
    """The build that it is to show."""
    shown: Shown | None


class Branch(Struct, frozen=True):
    """The environment whose builds a new one takes over, and its state as it was read."""

    environment: str
    state_version: int


class StartRecords(Struct, frozen=True):
    """What starting a plan records, before any step."""

    new_snapshots: tuple[NewSnapshot, ...] = ()
    restatements: tuple[PlannedRestatement, ...] = ()
    amendments: tuple[Amendment, ...] = ()
    branch: Branch | None = None
    mirrors: tuple[Mirror, ...] = ()
    pointers: tuple[Pointer, ...] = ()
    versioned: bool = False
    """Then `gc` must know of the run."""
    metrics: dict[str, Metric | None] = {}
    """Those to record, and with None those to forget."""
    advances: tuple[Advance, ...] = ()

    @property
    def records(self) -> int:
        """How many it adds to the log, beyond those that the plan counts as there."""
        return len(self.new_snapshots) + len(self.restatements) + len(self.amendments)

    def __bool__(self) -> bool:
        return bool(self.records or self.versioned or self.metrics or self.advances)
