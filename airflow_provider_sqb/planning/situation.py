"""Everything that planning knows about the world."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from airflow_provider_sqb.analysis.flows import Behaviour
from airflow_provider_sqb.compiler.graph import Node, Source
from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.state.records import Head, Namespace, Record
from airflow_provider_sqb.warehouses.catalog import Entry, Probe, Snapshot


@dataclass(frozen=True)
class Sighting:
    """One look at a source. With no snapshot, it counts as moved."""

    snapshot: Snapshot | None = None
    probe: Probe | None = None
    """Set if a step must look again."""
    error: SqbError | None = None


@dataclass(frozen=True)
class Situation:
    namespace: Namespace
    now: datetime
    heads: Mapping[str, Head]
    records: Mapping[tuple[str, int], Record]
    catalog: Mapping[Relation, Entry]
    sightings: Mapping[str, Sighting]
    routines: Collection[Relation] = ()
    behaviours: Mapping[str, Behaviour] = field(default_factory=dict)
    overwrite: bool = False

    def head(self, name: str) -> Head:
        return self.heads.get(name) or Head(name)

    @cached_property
    def owners(self) -> dict[Relation, str]:
        """For each relation that the project made, the model that wrote it last."""
        builds = sorted(((h.built, h.name) for h in self.heads.values() if h.built), key=lambda pair: pair[0].at)
        former = {relation: name for built, name in builds for relation in built.former}
        return former | {built.relation: name for built, name in builds}

    def entry(self, node: Node) -> Entry | None:
        """What stands where a model lands, whoever made it."""
        if node.kind == "function":
            return Entry(node.relation, "function", ()) if node.relation in self.routines else None
        return self.catalog.get(node.relation)

    def standing(self, node: Node) -> Entry | None:
        """A model's relation, if it is there as the model's last build left it."""
        built, entry = self.head(node.name).built, self.entry(node)
        if not built or not entry or built.relation != node.relation or self.owners[node.relation] != node.name:
            return None
        return entry if entry.usable and (entry.kind == "view") == (built.materialized == "view") else None

    def source_columns(self, source: Source | None) -> tuple[str, ...] | None:
        sighting = self.sightings.get(source.name) if source else None
        if sighting and sighting.snapshot and sighting.snapshot.columns:
            return tuple(column.name for column in sighting.snapshot.columns)
        entry = self.catalog.get(source.relation) if source and source.relation else None
        return entry.names if entry else source.settings.columns if source else None

    def built_definition(self, node: Node) -> Definition | None:
        built = self.head(node.name).built
        if built is None:
            return None
        if built.definition == node.definition.digest:
            return node.definition
        return self.records[node.name, built.definition_seq].definition


def wanted_records(nodes: list[Node], heads: Mapping[str, Head]) -> Iterator[tuple[str, int]]:
    """The only part of the log that planning reads: what some model has not seen, and outdated definitions."""
    floors: dict[str, int] = {}
    for node in nodes:
        if (head := heads.get(node.name)) and (built := head.built):
            if built.definition != node.definition.digest:
                yield node.name, built.definition_seq
            for name, seq in built.marks.items():
                floors[name] = min(seq, floors.get(name, seq))
    for name, floor in floors.items():
        if name in heads:
            yield from ((name, seq) for seq in range(floor + 1, heads[name].seq + 1))
