"""Describes a model as a batch has just left it, for its head."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.execution.checkpoint.findings import Findings
from airflow_provider_sqb.execution.writing.job import Written
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.plan.work import ReuseWork, ViewWork, Work
from airflow_provider_sqb.plan.write_scope import AllRows, PartitionRows
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.records import Built, NodeState, Outdated, Record


@dataclass(frozen=True)
class Summary:
    work: Work
    node_state: NodeState
    written: Written
    found: Findings
    seconds: float

    def built(self, positions: dict[str, int], inputs: Mapping[str, NodeState], earlier: Sequence[Record]) -> Built:
        """`earlier` has the model's records since the plan, among them this work's other batches."""
        work, last, seq = self.work, self.node_state.built, self.node_state.seq + 1
        definition = work.definition
        scope = work.write_scope
        axis = self.found.axis
        same = (
            last
            if last and last.definition == definition.digest and not (work.formerly or self.node_state.borrowed)
            else None
        )
        batches = sum(record.seconds or 0 for record in earlier if record.work == work.position.work)
        ready = work.built if isinstance(work, ReuseWork) else None
        built = Built(
            seq=seq,
            at=clock.now(),
            relation=work.relation,
            materialized=definition.materialized,
            columns=self.found.columns,
            definition=definition.digest,
            definition_seq=same.definition_seq if same else seq,
            input_positions=positions,
            input_columns=work.source_columns | {name: _column_names(inputs[name]) for name in work.parents},
            input_relations=work.parents if definition.materialized in ("view", "function") else {},
            input_types=self._input_types(inputs),
            view_query=work.query if definition.materialized == "view" else None,
            former=self._former(),
            axis=axis,
            extent=self.found.extent,
            outdated=tuple(self._outdated(axis)) if axis else (),
            rows=None if axis else last.rows if last and not scope.writes_rows else self.written.rows,
            seconds=last.seconds if last and not isinstance(scope, AllRows) else round(self.seconds + batches, 3),
            partial_seconds=self._partial_seconds(axis),
            action=work.is_action,
            versioned=work.placement.pointer is not None,
            shared=bool(work.placement.pointer and ready and ready.shared),
            identity=work.placement.identity,
        )
        return structs.replace(built, outdated=ready.outdated, seconds=ready.seconds) if ready else built

    def _input_types(self, inputs: Mapping[str, NodeState]) -> dict[str, str]:
        if not isinstance(self.work, ViewWork) or self.work.source_types is None:
            return {}
        builds = ((name, inputs[name].built) for name in self.work.parents)
        return self.work.source_types | {name: digest(built.columns) for name, built in builds if built}

    def _former(self) -> tuple[Relation, ...]:
        last = self.node_state.built
        stays = last and not (last.action or self.work.placement.moves_from or last.versioned or self.node_state.fork)
        places = (*last.former, *([last.relation] if stays else [])) if last else ()
        return tuple(place for place in places if place not in (self.work.relation, self.work.placement.pointer))

    def _partial_seconds(self, axis: Axis | None) -> float | None:
        scope = self.work.write_scope
        if axis is None or not scope.in_place:
            return self.node_state.built.partial_seconds if self.node_state.built else None
        partitions = axis.count(self.written.spans & scope.known) if isinstance(scope, PartitionRows) else 1
        return round(self.seconds / max(partitions, 1), 6)

    def _outdated(self, axis: Axis) -> Iterator[Outdated]:
        """Each part of history belongs to one older definition: the first that was left behind there."""
        last = self.node_state.built
        known = (
            {each.built_by: each.spans if axis.along(last.axis) else EVERYTHING for each in last.outdated}
            if last
            else {}
        )
        older = Spans.union(spans for built_by, spans in known.items() if built_by.startswith(Outdated.OWN))
        for each in self.work.write_scope.leaves:
            spans = each.spans - older if each.built_by.startswith(Outdated.OWN) else each.spans
            known[each.built_by] = known.get(each.built_by, NOTHING) | spans
        left = ((built_by, spans - self.written.spans) for built_by, spans in known.items())
        return (Outdated(built_by, spans) for built_by, spans in left if spans)


def _column_names(node_state: NodeState) -> tuple[str, ...] | None:
    return tuple(column.name for column in node_state.built.columns) if node_state.built else None
