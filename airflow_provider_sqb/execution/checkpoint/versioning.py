"""What a checkpoint must also check and record for a versioned table, an environment or a promotion."""

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import StateMovedError, UnforeseenError
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.state.environments import Fork, Shown
from airflow_provider_sqb.state.records import NodeState
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.state.versions import Mirror, mirrored, retired_for


def check_version(store: Store, node_state: NodeState, work: Work) -> None:
    ready, built = work.ready, node_state.built
    if ready and ready.environment:
        theirs = store.of(ready.environment).lock(node_state.name)
        if theirs.borrowed or theirs.intent or not theirs.built or theirs.built.seq != ready.base:
            raise StateMovedError(
                f"State moved: `{node_state.name}` was built again in `{ready.environment}`. Promote again."
            )
    elif ready and not any(each.built == ready.built for each in node_state.retired):
        raise UnforeseenError(
            f"State moved: the version of `{node_state.name}` that it was to return to is gone. Plan again."
        )
    elif built and built.shared and built.relation == work.relation and not node_state.borrowed:
        raise UnforeseenError(f"State moved: a branch now shares the table of `{node_state.name}`. Plan again.")


def versioned(before: NodeState, after: NodeState, work: Work, changes: tuple[Change, ...]) -> NodeState:
    """`after`, with its view, its earlier versions, and how it now stands to prod's."""
    assert after.built
    fork = before.fork
    if fork:
        fork = structs.replace(fork, origin=work.origin or fork.origin, apart=merged([*fork.apart, *changes]))
    return structs.replace(
        after,
        version=work.ready.version if work.ready and work.ready.version else after.version,
        shown=Shown(work.pointer, work.relation, digest(after.built.columns)) if work.pointer else None,
        retired=retired_for(before, work.relation, clock.now()),
        fork=fork,
    )


def hand_back(store: Store, prod: NodeState, work: Work) -> None:
    """After a model's promotion, the environment has nothing of its own there. Its readers see no change."""
    if work.ready and work.ready.environment:
        theirs = store.of(work.ready.environment)
        node_state = theirs.lock(prod.name)
        mirror = Mirror(name=prod.name, base=node_state.seq, fork=Fork(prod.seq, prod.version), built=prod.built)
        theirs.append(*mirrored(node_state, mirror, clock.now()))
