"""Everything that planning knows about the world."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from msgspec import structs

from airflow_provider_sqb.analysis.flows import Behaviour
from airflow_provider_sqb.compiler.graph import Node, Source
from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.axes import ModelMismatchError, axis_of
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.state.records import Namespace, NodeState, Record
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.snapshot import Snapshot, SnapshotMethod


@dataclass(frozen=True)
class Observation:
    """One look at a source. With no snapshot, it counts as moved."""

    snapshot: Snapshot | None = None
    method: SnapshotMethod | None = None
    """Set if a step must look again."""
    reached: Spans | None = None
    """The partitions of its new rows, in a snapshot by column."""
    error: SqbError | None = None
    seconds: float = 0


@dataclass(frozen=True)
class PlanInputs:
    namespace: Namespace
    now: datetime
    node_states: Mapping[str, NodeState]
    records: Mapping[tuple[str, int], Record]
    catalog: Mapping[Relation, Entry]
    observations: Mapping[str, Observation]
    routines: Collection[Relation] = ()
    behaviours: Mapping[str, Behaviour] = field(default_factory=dict)
    renames: Mapping[str, str] = field(default_factory=dict)
    """Pending ones, from the new name to the old. `heads` has them as done."""
    source_axes: Mapping[str, Axis] = field(default_factory=dict)
    overwrite: bool = False
    versioned: bool = False
    """Whether tables are built as versions, behind views."""
    timeless: bool = False
    """Whether to pass over what only a `rebuild` policy calls for."""

    def node_state(self, name: str) -> NodeState:
        return self.node_states.get(name) or NodeState(name)

    @cached_property
    def owners(self) -> dict[Relation, str]:
        """For each relation that the project made, the model that wrote it last."""
        builds = sorted(
            ((h.built, h.name) for h in self.node_states.values() if h.built and not h.built.action),
            key=lambda pair: pair[0].at,
        )
        former = {relation: name for built, name in builds for relation in built.former}
        intended = {
            node_state.intent.relation: node_state.name for node_state in self.node_states.values() if node_state.intent
        }
        intended |= {each: node_state.name for node_state in self.node_states.values() for each in _beside(node_state)}
        return intended | former | {built.relation: name for built, name in builds}

    def entry(self, node: Node) -> Entry | None:
        """What stands where a model lands, whoever made it."""
        if node.is_action:
            return None
        if node.kind == "function":
            return Entry(node.relation, "function", ()) if node.relation in self.routines else None
        return self.catalog.get(node.relation)

    def last_built(self, node: Node) -> Entry | None:
        """The relation of a model's last build, wherever that landed, if it is still as the build left it."""
        built = self.node_state(node.name).built
        if built and built.action:
            return Entry(built.relation, "table", ()) if node.is_action else None
        if not built or self.owners[built.relation] != node.name:
            return None
        if built.materialized == "function":
            return Entry(built.relation, "function", ()) if built.relation in self.routines else None
        entry = self.catalog.get(built.relation)
        if entry and (intent := self.node_state(node.name).intent) and intent.pointer == built.relation:
            return structs.replace(entry, kind="table")  # a view of its copy may have taken its place already
        return entry if entry and entry.usable and (entry.kind == "view") == (built.materialized == "view") else None

    def standing(self, node: Node) -> Entry | None:
        """The same, if it is where the model lands now."""
        node_state = self.node_state(node.name)
        there = node_state.built and (
            node_state.built.relation == node.relation or node_state.built.versioned or node_state.borrowed
        )
        return self.last_built(node) if there else None

    def moving(self, node: Node) -> Entry | None:
        """The same, if it must be brought there: after a rename, or because it holds history."""
        built, entry = self.node_state(node.name).built, self.last_built(node)
        if (
            self.node_state(node.name).borrowed
            or (built and built.versioned)
            or (self.versioned and node.holds_rows)
            or node.is_action
        ):
            return None
        brought = node.name in self.renames or node.settings.keeps_rows
        portable = built and entry and (entry.kind == "table" or built.relation.schema == node.relation.schema)
        return entry if built and brought and portable and built.relation != node.relation else None

    def axis(self, node: Node) -> Axis | None:
        """Of an incremental model whose table has the columns that its settings name."""
        entry = self.last_built(node)
        if entry is None or entry.kind != "table" or not node.settings.keeps_rows:
            return None
        try:
            return axis_of(node.settings, entry.columns)
        except ModelMismatchError:
            return None

    def source_columns(self, source: Source | None) -> tuple[str, ...] | None:
        observation = self.observations.get(source.name) if source else None
        if observation and observation.snapshot and observation.snapshot.columns:
            return tuple(column.name for column in observation.snapshot.columns)
        entry = self.catalog.get(source.relation) if source and source.relation else None
        return entry.names if entry else source.settings.columns if source else None

    def built_definition(self, node: Node) -> Definition | None:
        built = self.node_state(node.name).built
        if built is None:
            return None
        if built.definition == node.definition.digest:
            return node.definition
        return self.records[self.renames.get(node.name, node.name), built.definition_seq].definition


def _beside(node_state: NodeState) -> Iterator[Relation]:
    yield from (each.relation for each in node_state.retired)
    yield from filter(
        None, (node_state.shown and node_state.shown.view, node_state.intent and node_state.intent.pointer)
    )


def wanted_records(
    nodes: list[Node], node_states: Mapping[str, NodeState], renames: Mapping[str, str]
) -> Iterator[tuple[str, int]]:
    """The only part of the log that planning reads: what some model has not seen, and outdated definitions."""
    floors: dict[str, int] = {}
    for node in nodes:
        node_state = node_states.get(node.name) or NodeState(node.name)
        if node_state.built and not node_state.borrowed and node_state.built.definition != node.definition.digest:
            yield renames.get(node.name, node.name), node_state.built.definition_seq
        for positions in (each.input_positions for each in (node_state.built, node_state.shadow) if each):
            floors |= {name: min(seq, floors.get(name, seq)) for name, seq in positions.items()}
    for node_state in node_states.values():
        behind = False
        for name, first, last in node_state.logs:
            floor = first if behind else max(first, floors.get(name, last))
            behind |= name in floors and floors[name] <= last
            yield from ((name, seq) for seq in range(floor + 1, last + 1))
