"""An environment's state as it will be once it has caught up with prod."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.inputs.renames import unseen
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.state.environments import Fork
from airflow_provider_sqb.state.records import NodeState
from airflow_provider_sqb.state.versions import Mirror, mirrored


def mirrors(names: Collection[str], own: Collection[str], ours: PlanInputs, prod: PlanInputs) -> Iterator[Mirror]:
    """All models but the `own` show prod's. Those that are gone from the project show nothing."""
    for name in names:
        node_state, theirs = ours.node_state(name), prod.node_state(name)
        fork = node_state.fork
        level = fork is not None and (fork.seq, fork.version) == (theirs.seq, theirs.version)
        if name in own and fork and not level:
            apart = merged([*fork.apart, *_since(fork, theirs, prod)])
            yield Mirror(name=name, base=node_state.seq, fork=Fork(theirs.seq, theirs.version, fork.origin, apart))
        elif name not in own and not (level and node_state.borrowed and not node_state.intent):
            changes = merged([*fork.apart, *_since(fork, theirs, prod), *_unsettled(node_state)]) if fork else ()
            fork = Fork(theirs.seq, theirs.version)
            yield Mirror(name=name, base=node_state.seq, fork=fork, built=theirs.built, changes=changes)
    for name, node_state in ours.node_states.items():
        if node_state.fork and node_state.built and name not in names:
            yield Mirror(name=name, base=node_state.seq, fork=Fork(0, ""), changes=(Change("code"),))


def with_mirrors(ours: PlanInputs, found: Sequence[Mirror]) -> PlanInputs:
    node_states, records = dict(ours.node_states), dict(ours.records)
    for mirror in found:
        node_states[mirror.name], record = mirrored(ours.node_state(mirror.name), mirror, ours.now)
        records[record.name, record.seq] = record
    return replace(ours, node_states=node_states, records=records)


def wanted_of_prod(ours: PlanInputs, prod: PlanInputs) -> Iterator[tuple[str, int]]:
    for name, node_state in ours.node_states.items():
        yield from unseen(prod.node_state(name), {name: node_state.fork.seq}) or () if node_state.fork else ()


def taken_over(node_state: NodeState) -> NodeState:
    """As a branch has it. Only finished tables are shared: the rest is prod's again, until it is built anew."""
    built, settled = node_state.built, not (node_state.intent or node_state.shadow)
    node_state = structs.replace(node_state, shown=None, retired=(), intent=None, shadow=None)
    if built is None or node_state.fork is None or node_state.borrowed:
        return node_state
    if built.versioned and settled:
        return structs.replace(node_state, built=structs.replace(built, shared=True))
    return structs.replace(
        node_state, built=None, fork=structs.replace(node_state.fork, origin="borrowed", version="?")
    )


def _since(fork: Fork, theirs: NodeState, prod: PlanInputs) -> list[Change]:
    keys = unseen(theirs, {theirs.name: fork.seq})
    return [Change("code")] if keys is None else [change for key in keys for change in prod.records[key].changes]


def _unsettled(node_state: NodeState) -> tuple[Change, ...]:
    return node_state.intent.pending_work.changes if node_state.intent else ()
