"""What starting a plan records for an environment or a virtual prod."""

from datetime import timedelta

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.errors import StateMovedError
from airflow_provider_sqb.execution.checkpoint.progress import Progress
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.start_records import Branch
from airflow_provider_sqb.plan.work import LogPosition
from airflow_provider_sqb.planning.environments.mirrors import taken_over
from airflow_provider_sqb.state.environments import ACTIVITY, Activity, Run
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.state.versions import Mirror, mirrored

LONGEST_RUN = timedelta(days=1)
"""A run that has not ended by then is taken to have died."""


def record_environment(store: Store, plan: Plan) -> None:
    """The activity's head is locked first, here and by `gc`, so that neither overtakes the other."""
    node_state, now = store.lock(ACTIVITY), clock.now()
    activity = node_state.activity or Activity()
    if plan.start_records.branch and not activity.at:
        _take_over(store, plan.start_records.branch)
    for mirror in plan.start_records.mirrors:
        _record_mirror(store, mirror)
    runs = running(store, activity)
    if plan.models:
        followed = {name for step in plan.models for name in step.depends_on}
        ends = {
            step.name: (step.work.position.seq, step.work.position.work)
            for step in plan.models
            if step.name not in followed
        }
        runs[plan.plan_id] = Run(now, ends)
    store.save(structs.replace(node_state, activity=structs.replace(activity, at=now, runs=runs)))


def hold_for_promotion(store: Store, plan: Plan) -> None:
    """It counts as a run of the environment, which ends as its models are handed back."""
    node_state = store.lock(ACTIVITY)
    if node_state.activity and node_state.activity.at:
        node_states = store.node_states([step.name for step in plan.models])
        ends = {
            name: (each.seq, "") for name, each in node_states.items() if not each.borrowed
        }  # a rival's may be back
        runs = running(store, node_state.activity) | {plan.plan_id: Run(clock.now(), ends)}
        store.save(structs.replace(node_state, activity=structs.replace(node_state.activity, runs=runs)))


def running(store: Store, activity: Activity) -> dict[str, Run]:
    """The runs that may still need their tables: those that are recent, unfinished, and not overtaken."""

    def goes_on(plan_id: str, run: Run) -> bool:
        positions = {name: LogPosition(*position) for name, position in run.ends.items()}
        progress = Progress(store, plan_id, store.node_states(positions), positions)
        return not all(
            any(record.done or record.kind == "mirror" for record in progress.later(name)) for name in positions
        )

    return {key: run for key, run in activity.runs.items() if clock.now() - run.at < LONGEST_RUN and goes_on(key, run)}


def _record_mirror(store: Store, mirror: Mirror) -> None:
    node_state = store.lock(mirror.name)
    if node_state.seq == mirror.base:
        store.append(*mirrored(node_state, mirror, clock.now()))
        return
    first = store.records([(mirror.name, mirror.base + 1)]).get((mirror.name, mirror.base + 1))
    if not (first and (first.kind, first.work, first.changes) == ("mirror", mirror.fork.version, mirror.changes)):
        raise StateMovedError(f"State moved: another run has changed `{mirror.name}` in this environment. Plan again.")


def _take_over(store: Store, branch: Branch) -> None:
    """Both then have the same tables, and whichever writes one first makes itself a copy."""
    other = store.of(branch.environment)
    other.lock(ACTIVITY)
    node_states = [other.lock(name) for name in sorted(other.all_node_states()) if name != ACTIVITY]
    if sum(node_state.seq for node_state in node_states) != branch.state_version or any(
        node_state.intent for node_state in node_states
    ):
        raise StateMovedError(f"State moved: `{branch.environment}` is being built. Plan again once it is done.")
    store.copy_log(other)
    for node_state in node_states:
        ours = taken_over(node_state)
        store.lock(node_state.name)
        store.save(ours)
        if ours.built and ours.built.shared and not ours.borrowed:
            other.save(structs.replace(node_state, built=ours.built))
