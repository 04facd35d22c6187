"""Everything that planning knows about the world."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from airflow_provider_sqb.compiler.graph import Node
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
    overwrite: bool = False

    def head(self, name: str) -> Head:
        return self.heads.get(name) or Head(name)

    @cached_property
    def owners(self) -> dict[Relation, str]:
        """For each relation that the project made, the model that wrote it last."""
        builds = sorted(((h.built, h.name) for h in self.heads.values() if h.built), key=lambda pair: pair[0].at)
        former = {relation: name for built, name in builds for relation in built.former}
        return former | {built.relation: name for built, name in builds}

    def standing(self, node: Node) -> Entry | None:
        """A model's relation, if it is there as the model's last build left it."""
        built, entry = self.head(node.name).built, self.catalog.get(node.relation)
        ours = built and built.relation == node.relation and self.owners[node.relation] == node.name
        return (
            entry
            if built and ours and entry and entry.usable and (entry.kind == "view") == bool(built.view_query)
            else None
        )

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
