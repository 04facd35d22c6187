"""The views that must be made or dropped, though their models need no step."""

from collections.abc import Iterator, Mapping

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.plan.start_records import Pointer
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.environments import Shown
from airflow_provider_sqb.state.records import NodeState


def plan_pointers(draft: Draft, prods: Mapping[str, NodeState]) -> Iterator[Pointer]:
    plan_inputs = draft.plan_inputs
    for name, node in draft.graph.nodes.items():
        node_state, entry = plan_inputs.node_state(name), plan_inputs.entry(node)
        wanted = shown(node_state, node.relation, prods.get(name)) if plan_inputs.last_built(node) else None
        # A step makes its own. But until it has, readers must find what state says is there.
        if name in draft.steps and not (node_state.borrowed and node_state.shown):
            continue
        if (wanted != node_state.shown and (wanted or node_state.borrowed)) or (
            wanted and not (entry and entry.usable)
        ):
            yield Pointer(name, node_state.built.seq if node_state.built else 0, wanted)
    for name, node_state in plan_inputs.node_states.items():
        if node_state.fork and node_state.shown and name not in draft.graph.nodes:
            yield Pointer(name, node_state.built.seq if node_state.built else 0, None)


def shown(node_state: NodeState, view: Relation, prod: NodeState | None) -> Shown | None:
    built = node_state.built
    if (
        built is None
        or built.materialized == "function"
        or built.action
        or not (built.versioned or node_state.borrowed)
    ):
        return None
    table = prod.shown.view if node_state.borrowed and prod and prod.shown else built.relation
    return Shown(view, table, digest(built.columns))
