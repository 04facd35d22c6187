"""Which table a step writes, and what it starts from."""

from dataclasses import dataclass

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.plan.work import Ready, WriteScope
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.staleness.assessment import Staleness, is_due
from airflow_provider_sqb.project.environments import versions_schema
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.environments import ACTIVITY, Activity, Origin
from airflow_provider_sqb.warehouses.catalog import Kind

_NAME_BYTES = 40
"""Of a model's name in a version's, which so fits every engine."""


@dataclass(frozen=True)
class Placement:
    relation: Relation
    found: Kind | None
    moves_from: Relation | None = None
    copies_from: Relation | None = None
    pointer: Relation | None = None
    ready: Ready | None = None


def placement(
    node: Node, stale: Staleness, write_scope: WriteScope, plan_inputs: PlanInputs, returns_to: str
) -> Placement:
    """`returns_to` is the identity of an earlier version that would do. Empty if none would."""
    if node.is_action:
        return Placement(node.relation, None)
    node_state, last = plan_inputs.node_state(node.name), plan_inputs.last_built(node)
    history = node_state.built.relation if node_state.built and last and not write_scope.anew else None
    if not (plan_inputs.versioned and node.holds_rows):
        if history and node_state.built and node_state.built.versioned:
            return Placement(node.relation, "table", copies_from=history)
        moving = plan_inputs.moving(node)
        entry = moving or plan_inputs.entry(node)
        return Placement(
            node.relation,
            entry.kind if entry else None,
            node_state.built.relation if moving and node_state.built else None,
        )
    if write_scope.anew and returns_to and (ready := _earlier(node, plan_inputs, returns_to)) and ready.built:
        return Placement(ready.built.relation, "table", pointer=node.relation, ready=ready)
    mine = (
        node_state.built
        if last
        and node_state.built
        and node_state.built.versioned
        and not (node_state.built.shared or node_state.borrowed)
        else None
    )
    if mine and not (write_scope.anew and "code" in stale.causes):
        return Placement(mine.relation, "table", pointer=node.relation)
    table = new_version(node, plan_inputs)
    found: Kind | None = "table" if history or table in plan_inputs.catalog else None
    return Placement(table, found, copies_from=history, pointer=node.relation)


def new_version(node: Node, plan_inputs: PlanInputs) -> Relation:
    """The same for any plan on the same build, so that a killed try's table is used again."""
    node_state, activity = plan_inputs.node_state(node.name), plan_inputs.node_state(ACTIVITY).activity or Activity()
    name = node.relation.name.encode()[:_NAME_BYTES].decode(errors="ignore")
    # A model that was removed and comes back must not take its first table, which another may still use.
    since = node_state.built.seq if node_state.built else -node_state.seq
    suffix = digest(plan_inputs.namespace, activity.generation, node.name, since)
    return Relation(versions_schema(plan_inputs.namespace.schema), f"{name}__{suffix[:16]}")


def origin(node: Node, write_scope: WriteScope, plan_inputs: PlanInputs) -> Origin | None:
    node_state = plan_inputs.node_state(node.name)
    if node_state.fork is None or not (node_state.borrowed or write_scope.anew):
        return None
    return "preview" if write_scope.preview else "whole" if write_scope.anew else "copy"


def _earlier(node: Node, plan_inputs: PlanInputs, identity: str) -> Ready | None:
    for each in reversed(plan_inputs.node_state(node.name).retired):
        built, entry = each.built, plan_inputs.catalog.get(each.relation)
        intact = built and entry and built.identity == identity and entry.columns == built.columns
        if built and intact and not is_due(node.rebuild, built.at, plan_inputs.now):
            return Ready(built, each.version)
    return None
