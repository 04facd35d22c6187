"""How heads change when a model leaves one table for another. Planning foresees it, and execution stores it."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct, structs

from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.environments import Fork, Shown
from airflow_provider_sqb.state.records import Built, NodeState, Record, Retired

_RETURNABLE = 5
"""How many of a model's earlier versions it can return to."""


class Mirror(Struct, frozen=True, kw_only=True):
    """Brings a model of an environment up to date with prod. If the fork is borrowed, it shows prod's from now on."""

    name: str
    base: int
    """The environment's record that it follows."""
    fork: Fork
    built: Built | None = None
    changes: tuple[Change, ...] = ()


def mirrored(node_state: NodeState, mirror: Mirror, now: datetime) -> tuple[NodeState, Record]:
    seq, fork = node_state.seq + 1, mirror.fork
    record = Record(name=node_state.name, seq=seq, kind="mirror", at=now, work=fork.version, changes=mirror.changes)
    if fork.origin != "borrowed":
        return structs.replace(node_state, seq=seq, fork=fork), record
    own = None if node_state.borrowed else node_state.built
    built = mirror.built and structs.replace(
        mirror.built, seq=seq, input_positions={}, view_query=None, former=(), identity=""
    )
    # Whatever stands under the model's name stays ours, until a view of prod's takes its place.
    view = own.relation if own and own.materialized == "view" else node_state.intent and node_state.intent.pointer
    return structs.replace(
        node_state,
        seq=seq,
        version=fork.version,
        built=built,
        pending_work=(),
        intent=None,
        audits={},
        fork=fork,
        shown=Shown(view, view) if view else node_state.shown,
        retired=retired_for(node_state, built.relation if built else None, now),
    ), record


def retired_for(node_state: NodeState, successor: Relation | None, now: datetime) -> tuple[Retired, ...]:
    """A head's retired relations, once the model lies in another one."""
    own, intent, retired = (
        None if node_state.borrowed else node_state.built,
        node_state.intent,
        list(node_state.retired),
    )
    if own and (own.versioned or (node_state.fork and own.materialized == "function")):
        sound = own.identity and not node_state.pending_work and not (intent and intent.relation == own.relation)
        retired.append(
            Retired(
                own.relation, now, "table" if own.versioned else "function", own if sound else None, node_state.version
            )
        )
    if intent and intent.pointer and not (own and own.relation == intent.relation):
        retired = [*_but(retired, intent.relation), Retired(intent.relation, now)]
    kept = _but(retired, successor)
    return (*map(spent, kept[:-_RETURNABLE]), *kept[-_RETURNABLE:])


def spent(retired: Retired) -> Retired:
    return structs.replace(retired, built=None, version="")


def _but(retired: Iterable[Retired], relation: Relation | None) -> list[Retired]:
    return [each for each in retired if each.relation != relation]
