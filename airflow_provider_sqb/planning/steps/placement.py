"""Which table a step writes, and what it starts from."""

from dataclasses import dataclass

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.plan.work import Portion, Ready
from airflow_provider_sqb.planning.inputs.plan_inputs import Situation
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


def placement(node: Node, stale: Staleness, portion: Portion, situation: Situation, returns_to: str) -> Placement:
    """`returns_to` is the identity of an earlier version that would do. Empty if none would."""
    if node.is_action:
        return Placement(node.relation, None)
    head, last = situation.head(node.name), situation.last_built(node)
    history = head.built.relation if head.built and last and not portion.anew else None
    if not (situation.versioned and node.holds_rows):
        if history and head.built and head.built.versioned:
            return Placement(node.relation, "table", copies_from=history)
        moving = situation.moving(node)
        entry = moving or situation.entry(node)
        return Placement(
            node.relation, entry.kind if entry else None, head.built.relation if moving and head.built else None
        )
    if portion.anew and returns_to and (ready := _earlier(node, situation, returns_to)) and ready.built:
        return Placement(ready.built.relation, "table", pointer=node.relation, ready=ready)
    mine = (
        head.built
        if last and head.built and head.built.versioned and not (head.built.shared or head.borrowed)
        else None
    )
    if mine and not (portion.anew and "code" in stale.causes):
        return Placement(mine.relation, "table", pointer=node.relation)
    table = new_version(node, situation)
    found: Kind | None = "table" if history or table in situation.catalog else None
    return Placement(table, found, copies_from=history, pointer=node.relation)


def new_version(node: Node, situation: Situation) -> Relation:
    """The same for any plan on the same build, so that a killed try's table is used again."""
    head, activity = situation.head(node.name), situation.head(ACTIVITY).activity or Activity()
    name = node.relation.name.encode()[:_NAME_BYTES].decode(errors="ignore")
    # A model that was removed and comes back must not take its first table, which another may still use.
    since = head.built.seq if head.built else -head.seq
    mark = digest(situation.namespace, activity.generation, node.name, since)
    return Relation(versions_schema(situation.namespace.schema), f"{name}__{mark[:16]}")


def origin(node: Node, portion: Portion, situation: Situation) -> Origin | None:
    head = situation.head(node.name)
    if head.fork is None or not (head.borrowed or portion.anew):
        return None
    return "preview" if portion.preview else "whole" if portion.anew else "copy"


def _earlier(node: Node, situation: Situation, identity: str) -> Ready | None:
    for each in reversed(situation.head(node.name).retired):
        built, entry = each.built, situation.catalog.get(each.relation)
        intact = built and entry and built.identity == identity and entry.columns == built.columns
        if built and intact and not is_due(node.rebuild, built.at, situation.now):
            return Ready(built, each.version)
    return None
