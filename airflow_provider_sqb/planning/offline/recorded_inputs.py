"""The world as state and the project's files tell it, for planning with no warehouse."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Node, Source
from airflow_provider_sqb.errors import Diagnostic, option
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.keys import parse_interval
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.plan.write_scope import CursorRows, PartitionRows
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.planning.inputs.columns import Columns, Shape
from airflow_provider_sqb.planning.inputs.plan_inputs import Observation, PlanInputs
from airflow_provider_sqb.planning.inputs.source_axes import source_axes
from airflow_provider_sqb.planning.offline.type_guesses import TypeGuesses, is_foreseen
from airflow_provider_sqb.planning.staleness.assessment import Staleness
from airflow_provider_sqb.planning.staleness.write_scope import Decision
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.axes import ModelMismatchError
from airflow_provider_sqb.state.records import Built, NodeState
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.snapshot import Snapshot
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.wording import some

DECLARED = "declared"
"""The token of a snapshot that has only what the project says of a source."""


@dataclass(frozen=True)
class OfflineInputs(PlanInputs):
    axes: Mapping[str, Axis] = field(default_factory=dict)
    """Of the incremental models whose types are not known."""

    def axis(self, node: Node) -> Axis | None:
        entry = self.last_built(node)
        return (
            self.axes[node.name] if node.name in self.axes and entry and entry.kind == "table" else super().axis(node)
        )

    def source_columns(self, source: Source | None) -> Shape:
        return (tuple(column.name for column in _columns(source, self)) or None) if source else None


class KnownColumns(Columns):
    """A model that was committed offline may have none on record. That does not say that it has none."""

    def present(self, name: str) -> Shape:
        found = super().present(name)
        return None if not found and is_foreseen(self._plan_inputs.node_state(name).built) else found


def as_recorded(stored: PlanInputs, type_guesses: TypeGuesses, start: str | None, sql: Statements) -> OfflineInputs:
    """What state says was built exists, and every source is as it is declared."""
    graph, axes, node_states = type_guesses.graph, {}, dict(stored.node_states)
    builds = sorted(
        (node_state.built for node_state in node_states.values() if node_state.built), key=lambda built: built.at
    )
    for node in graph.nodes.values():
        built = stored.node_state(node.name).built
        if built and node.settings.keeps_rows and is_foreseen(built):
            with suppress(ModelMismatchError):
                axes[node.name] = type_guesses.axis(node, tuple(column.name for column in built.columns))
                if node.settings.partitioned:
                    node_states[node.name] = _starting(node_states[node.name], built, axes[node.name], start)
    catalog = {b.relation: _entry(b) for b in builds if b.materialized != "function"}
    for source in graph.sources.values():
        if source.relation:
            catalog.setdefault(source.relation, Entry(source.relation, "table", _columns(source, stored)))
    routines = {built.relation for built in builds if built.materialized == "function"}
    shared = (stored.namespace, stored.now, node_states, stored.records, catalog, stored.observations, routines)
    plan_inputs = OfflineInputs(*shared, renames=stored.renames, overwrite=stored.overwrite, axes=axes)
    return replace(plan_inputs, source_axes=_source_axes(plan_inputs, type_guesses, sql))


def declared(source: Source, plan_inputs: PlanInputs) -> Observation | None:
    """It moves only when its declared columns do. None for one whose real snapshot must stay on record."""
    last = plan_inputs.node_state(source.name).snapshot
    if last and last.token != DECLARED:
        return None
    return Observation(Snapshot(DECLARED, _columns(source, plan_inputs), plan_inputs.source_axes.get(source.name)))


def _entry(built: Built) -> Entry:
    return Entry(built.relation, "view" if built.materialized == "view" else "table", built.columns)


def seen_columns(source: Source, plan_inputs: PlanInputs) -> tuple[Column, ...]:
    """As a warehouse or a catalog last told them."""
    snapshots = (
        plan_inputs.observations.get(source.name, Observation()).snapshot,
        plan_inputs.node_state(source.name).snapshot,
    )
    return next((each.columns for each in snapshots if each and each.token != DECLARED), ())


def _columns(source: Source, plan_inputs: PlanInputs) -> tuple[Column, ...]:
    """Those that were seen stand, unless others are declared."""
    seen, names = seen_columns(source, plan_inputs), source.settings.columns or ()
    same = {name.lower() for name in names} == {column.name.lower() for column in seen}
    watched = seen and source.settings.snapshot == "iceberg"
    return seen if same or watched or not names else tuple(Column(name, "") for name in names)


def _starting(node_state: NodeState, built: Built, axis: Axis, start: str | None) -> NodeState:
    """`--start` stands in for a latest partition that is not known."""
    if start and not built.extent and (spans := parse_interval(start, None, axis)).ranges:
        place = spans.ranges[0][0]
        return structs.replace(node_state, built=structs.replace(built, axis=axis, extent=(place, place)))
    return node_state


def _source_axes(plan_inputs: OfflineInputs, type_guesses: TypeGuesses, sql: Statements) -> dict[str, Axis]:
    """Any column may be the one, with the kind that the partitioned models downstream suggest."""
    graph, catalog, columns = (
        type_guesses.graph,
        dict(plan_inputs.catalog),
        KnownColumns(type_guesses.graph, plan_inputs, sql),
    )
    kinds = {
        name: type_guesses.axis(node, None).kind for name, node in graph.nodes.items() if node.settings.partitioned
    }
    for name, source in graph.sources.items():
        if source.relation and not any(column.type for column in catalog[source.relation].columns):
            readers = graph.children[name]
            found = {kinds[reader] for reader in graph.downstream(readers) & kinds.keys()}
            kind = "bigint" if found == {"number"} else "text" if found == {"text"} else "timestamp"
            read = (columns.lineage(graph.nodes[reader]).read_from(name) for reader in readers if found)
            names = source.settings.columns or {source.settings.partition_column or ""}.union(*read) - {""}
            catalog[source.relation] = Entry(source.relation, "table", tuple(Column(each, kind) for each in names))
    return source_axes(graph, replace(plan_inputs, catalog=catalog), sql)


def with_late_rows(node: Node, stale: Staleness, decision: Decision, draft: Draft) -> Decision:
    """While a cursor's highest value is not known, any changed rows may lie behind it. Its replay key governs them."""
    axis, write_scope, policy = decision.axis, decision.write_scope, node.settings.replay_on_data_change or "forward"
    if not axis or not isinstance(write_scope, CursorRows) or policy == "forward" or draft.scope.request.forward_only:
        return decision
    extents = (
        each.change.extent(draft.columns.fold(axis.column), axis.line) for each in stale.pending_changes if each.arrival
    )
    if not (late := Spans.of(each for extent in extents if extent for each in extent.ranges)):
        return decision
    if policy == "full":
        return replace(
            decision, write_scope=structs.replace(write_scope, replay=write_scope.replay | (late - write_scope.keeps))
        )
    back = max(write_scope.back or 0, durations.distance(policy.removeprefix("bounded-")))
    return replace(decision, write_scope=structs.replace(write_scope, back=back))


def offline_diagnostics(draft: Draft) -> Iterator[Diagnostic]:
    """A replay that counts back from a latest partition which is not known would rewrite all that it should keep."""
    for name, step in draft.steps.items():
        node, write_scope, built = (
            draft.graph.nodes[name],
            step.work.write_scope,
            draft.plan_inputs.node_state(name).built,
        )
        if (
            built
            and is_foreseen(built)
            and isinstance(write_scope, PartitionRows)
            and write_scope.spans.ranges == Spans.between().ranges
        ):
            message = f"`{name}` keeps its history, and offline its latest partition is not known."
            command = f"sqb plan {option('--select', name + '+')} --start ..."
            yield Diagnostic(node.path, 1, f"{message} Say where to begin: `{command}`.")


def offline_warnings(draft: Draft) -> Iterator[str]:
    graph = draft.graph
    read = {name for node in draft.scope.observed for name in node.sources}
    if unseen := sorted(name for name in read if graph.sources[name].settings.snapshot != "iceberg"):
        yield (
            f"Offline, sources are not observed, and do not count as moved: {some(unseen)}."
            " When data lands, say so with `sqb restate --model SOURCE`."
        )
    for node in (graph.nodes[name] for name in draft.steps):
        undeclared = [f"`{name}`" for name in node.sources if draft.columns.of(name) is None]
        if undeclared and node.kind != "function" and draft.columns.lineage(node).names is None:
            cost = "its rows are written by position" if node.settings.keeps_rows else "its readers follow every change"
            yield (
                f"The columns of `{node.name}` are not known, so {cost}."
                f" Declare the `columns` of {', '.join(undeclared)} under [sources] in sqb.toml, or in sources.json."
            )
