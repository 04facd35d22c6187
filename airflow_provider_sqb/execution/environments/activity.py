"""What starting a plan records for an environment or a virtual prod."""

from datetime import timedelta

from msgspec import structs

from airflow_provider_sqb import clock
from airflow_provider_sqb.errors import StateMovedError
from airflow_provider_sqb.execution.checkpoint.progress import Progress
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.start_records import Branch
from airflow_provider_sqb.plan.work import LogPosition
from airflow_provider_sqb.planning.environments.mirrors import share_with_branch
from airflow_provider_sqb.state.environments import ACTIVITY, Activity, Run
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.state.versions import Mirror, apply_mirror

LONGEST_RUN = timedelta(days=1)
"""A run that has not ended by then is taken to have died."""


def record_environment(store: Store, plan: Plan) -> None:
    """Record that a plan has started in an environment, with its branch and its mirrors.

    The activity's node state is locked first, here and by `gc`, so that neither overtakes the other.
    """
    node_state = store.lock(ACTIVITY)
    now = clock.now()
    activity = node_state.activity or Activity()
    if plan.start_records.branch and not activity.at:
        _record_branch(store, plan.start_records.branch)
    for mirror in plan.start_records.mirrors:
        _record_mirror(store, mirror)
    runs = find_active_runs(store, activity)
    if plan.models:
        followed = {name for step in plan.models for name in step.depends_on}
        last_steps = [step for step in plan.models if step.name not in followed]
        ends = {step.name: (step.work.position.seq, step.work.position.work) for step in last_steps}
        runs[plan.plan_id] = Run(now, ends)
    store.save(structs.replace(node_state, activity=structs.replace(activity, at=now, runs=runs)))


def hold_for_promotion(store: Store, plan: Plan) -> None:
    """Record a promotion as a run of the environment, which ends as its models are handed back."""
    node_state = store.lock(ACTIVITY)
    activity = node_state.activity
    if not (activity and activity.at):
        return
    models = store.node_states([step.name for step in plan.models])
    # A rival promotion may have handed some of them back already.
    ends = {name: (model.seq, "") for name, model in models.items() if not model.borrowed}
    runs = find_active_runs(store, activity)
    runs[plan.plan_id] = Run(clock.now(), ends)
    store.save(structs.replace(node_state, activity=structs.replace(activity, runs=runs)))


def find_active_runs(store: Store, activity: Activity) -> dict[str, Run]:
    """Return the runs that may still need their tables: those that are recent, unfinished, and not overtaken."""
    return {
        plan_id: run
        for plan_id, run in activity.runs.items()
        if clock.now() - run.at < LONGEST_RUN and not _has_ended(store, plan_id, run)
    }


def _has_ended(store: Store, plan_id: str, run: Run) -> bool:
    """Whether each of the run's last models has since been built or mirrored, by any run."""
    positions = {name: LogPosition(*position) for name, position in run.ends.items()}
    progress = Progress(store, plan_id, store.node_states(positions), positions)
    for name in positions:
        if not any(record.done or record.kind == "mirror" for record in progress.list_records(name)):
            return False
    return True


def _record_mirror(store: Store, mirror: Mirror) -> None:
    """Record a mirror. If the log has moved since the plan, its next record must be this very mirror."""
    node_state = store.lock(mirror.name)
    if node_state.seq == mirror.base:
        store.append(*apply_mirror(node_state, mirror, clock.now()))
        return
    key = (mirror.name, mirror.base + 1)
    record = store.records([key]).get(key)
    if record and record.kind == "mirror" and record.work == mirror.fork.version and record.changes == mirror.changes:
        return
    raise StateMovedError(f"State moved: another run has changed `{mirror.name}` in this environment. Plan again.")


def _record_branch(store: Store, branch: Branch) -> None:
    """Copy another environment's state. Both then have the same tables, and the first to write one copies it."""
    origin = store.for_environment(branch.environment)
    origin.lock(ACTIVITY)
    node_states = [origin.lock(name) for name in sorted(origin.all_node_states()) if name != ACTIVITY]
    state_version = sum(node_state.seq for node_state in node_states)
    if state_version != branch.state_version or any(node_state.intent for node_state in node_states):
        raise StateMovedError(f"State moved: `{branch.environment}` is being built. Plan again once it is done.")
    store.copy_log(origin)
    for node_state in node_states:
        copy = share_with_branch(node_state)
        store.lock(node_state.name)
        store.save(copy)
        if copy.built and copy.built.shared and not copy.borrowed:
            origin.save(structs.replace(node_state, built=copy.built))
