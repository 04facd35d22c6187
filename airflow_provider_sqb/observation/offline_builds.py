"""Fills in what an offline commit could not record, once a warehouse can be asked. Nothing is written."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.offline.recorded_inputs import DECLARED
from airflow_provider_sqb.planning.offline.type_guesses import is_foreseen
from airflow_provider_sqb.state.axes import ModelMismatchError, axis_of
from airflow_provider_sqb.state.records import Built, NodeState
from airflow_provider_sqb.warehouses.snapshots.scanning import extent
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.transaction import Transaction


def with_unknown_inputs(node_states: Mapping[str, NodeState]) -> dict[str, NodeState]:
    """An input that had no columns on record had columns that were not known."""
    functions = {
        name
        for name, node_state in node_states.items()
        if node_state.built and (node_state.built.materialized == "function" or node_state.built.action)
    }
    found = dict(node_states)
    for name, node_state in node_states.items():
        if node_state.built and (
            blank := {n for n, shape in node_state.built.input_columns.items() if shape == ()} - functions
        ):
            shapes = node_state.built.input_columns | dict.fromkeys(blank)
            found[name] = structs.replace(node_state, built=structs.replace(node_state.built, input_columns=shapes))
    return found


def with_real_tables(plan_inputs: PlanInputs, graph: Graph, tx: Transaction, sql: Statements) -> PlanInputs:
    foreseen = {
        name: node_state.built
        for name, node_state in plan_inputs.node_states.items()
        if node_state.built and is_foreseen(node_state.built)
    }
    if not foreseen:
        return plan_inputs
    real = {name: _measured(name, built, plan_inputs, graph, tx, sql) for name, built in foreseen.items()}
    node_states = dict(plan_inputs.node_states)
    for name, node_state in plan_inputs.node_states.items():
        if built := real.get(name) or node_state.built:
            shapes, types = dict(built.input_columns), dict(built.input_types)
            for each, shape in built.input_columns.items():
                old = foreseen.get(each)
                if old and shape == (tuple(column.name for column in old.columns) or None):
                    shapes[each] = tuple(column.name for column in real[each].columns) or None
                elif shape is None and name in foreseen:
                    shapes[each] = plan_inputs.source_columns(graph.sources.get(each))
                if old and types.get(each) == digest(old.columns):
                    types[each] = digest(real[each].columns)
            node_states[name] = structs.replace(
                node_state, built=structs.replace(built, input_columns=shapes, input_types=types)
            )
    return replace(plan_inputs, node_states=node_states)


def _measured(
    name: str, built: Built, plan_inputs: PlanInputs, graph: Graph, tx: Transaction, sql: Statements
) -> Built:
    """Other names than those foreseen remain a change of schema."""
    entry, node = plan_inputs.catalog.get(built.relation), graph.nodes.get(name)
    if entry is None or node is None:
        return built
    if not built.columns or {column.name.lower() for column in built.columns} == set(map(str.lower, entry.names)):
        built = structs.replace(built, columns=entry.columns)
    if built.axis and node.settings.keeps_rows:
        with suppress(ModelMismatchError):
            axis = axis_of(node.settings, entry.columns)
            return structs.replace(built, axis=axis, extent=extent(tx, sql, built.relation, axis))
    return built


def with_expired_history(plan_inputs: PlanInputs, graph: Graph) -> PlanInputs:
    """A source that is seen for the first time counts as moved. What its readers hold from before it has expired."""
    node_states = dict(plan_inputs.node_states)
    for name, observation in plan_inputs.observations.items():
        last, new = plan_inputs.node_state(name).snapshot, observation.snapshot
        if last and last.token == DECLARED and new and new.axis and new.ends:
            builds = (plan_inputs.node_state(reader).built for reader in graph.downstream(graph.children[name]))
            oldest = [
                (built.axis.floor(built.extent[0]), built.axis.ceiling(built.extent[0] + 1))
                for built in builds
                if built and built.axis and built.extent and built.axis.line == new.axis.line
            ]
            gone = Spans.union(Spans.between(start, new.ends[0]) for start, end in oldest if end <= new.ends[0])
            node_states[name] = structs.replace(
                node_states[name], snapshot=structs.replace(last, axis=new.axis, gone=gone)
            )
    return replace(plan_inputs, node_states=node_states)
