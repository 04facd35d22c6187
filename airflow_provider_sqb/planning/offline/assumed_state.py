"""The situation that there would be if one version of a project were built and fresh, with no warehouse to ask."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from airflow_provider_sqb.compiler.graph import Graph, Source
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.records import Built, Namespace, NodeState, Record
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.sql.statements import Statements


def assume_built(
    old: Graph, new: Graph, columns: Mapping[str, tuple[str, ...]], namespace: Namespace, now: datetime, sql: Statements
) -> PlanInputs:
    """`columns` are those of the sources, where they are known."""
    shapes: dict[str, tuple[str, ...] | None] = dict(columns)
    node_states, records, catalog = {}, {}, {}
    for name, node in old.nodes.items():
        read = {each: shapes.get(each) for each in node.parents + node.sources}
        shapes[name] = old.analyst.lineage(node.definition, read, sql.traits).names
        built = Built(
            seq=1,
            at=now,
            relation=new.nodes.get(name, node).relation,
            materialized=node.materialized,
            columns=tuple(Column(each, "") for each in shapes[name] or ()),
            definition=node.definition.digest,
            definition_seq=1,
            input_positions={each: int(each in old.nodes) for each in old.behind(read)},
            input_columns=read,
        )
        node_states[name] = NodeState(name, 1, built=built)
        records[name, 1] = Record(name=name, seq=1, kind="build", at=now, definition=node.definition)
        catalog[built.relation] = Entry(built.relation, node.kind, built.columns)
    for name, source in new.sources.items():
        if source.relation:
            catalog[source.relation] = Entry(
                source.relation, "table", tuple(Column(c, "") for c in columns.get(name, ()))
            )
    return _Supposed(namespace, now, node_states, records, catalog, {}, timeless=True)


@dataclass(frozen=True)
class _Supposed(PlanInputs):
    def source_columns(self, source: Source | None) -> tuple[str, ...] | None:
        return super().source_columns(source) or None
