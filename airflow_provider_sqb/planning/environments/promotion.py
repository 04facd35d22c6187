"""Turns prod's own plan into one whose steps take an environment's tables, and run no model's query."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.errors import SqbError, StateMovedError, UsageError, option
from airflow_provider_sqb.plan.plan import Cost, Plan, Step
from airflow_provider_sqb.plan.work import Promotion, ReuseWork, shared_fields
from airflow_provider_sqb.plan.write_scope import AllRows
from airflow_provider_sqb.planning.environments.planner import EnvironmentInputs, EnvironmentPlanner, still_to_compute
from airflow_provider_sqb.planning.inputs.scope import Scope
from airflow_provider_sqb.planning.planner import make_plan
from airflow_provider_sqb.state.environments import ACTIVITY, Activity
from airflow_provider_sqb.state.records import NodeState
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.wording import some


def plan_promotion(graph: Graph, scope: Scope, environment_inputs: EnvironmentInputs, sql: Statements) -> Plan:
    """Both situations have seen the sources as they are now."""
    ours, environment = environment_inputs.ours, environment_inputs.ours.namespace.environment
    run = f"sqb run {option('--env', environment)}"
    if not (ours.node_state(ACTIVITY).activity or Activity()).at:
        raise UsageError(f"The environment `{environment}` has never run. Build it: `{run}`.")
    # What cannot be observed counts as moved in every plan, and would hold up every promotion.
    observations = {name: observation for name, observation in ours.observations.items() if observation.snapshot}
    planner = EnvironmentPlanner(
        graph, scope, replace(environment_inputs, ours=replace(ours, observations=observations, timeless=True)), sql
    )
    unready = planner.unready(ours)
    left = graph.downstream(unready)
    if cause := next(_moved(planner, left), None):
        refresh = " --refresh" * any(
            node_state.snapshot is not None and bool(node_state.snapshot.version)
            for node_state in ours.node_states.values()
        )
        raise StateMovedError(f"{cause} Nothing was promoted. Run `{run}{refresh}`, then promote.")
    results = ((audit.name, ours.node_state(audit.task).audits.get(audit.name)) for audit in graph.audits)
    if failed := [name for name, last in results if last and last.status == "failed"]:
        raise SqbError(
            f"Audits have failed in `{environment}`: {some(failed)}. Nothing was promoted. Mend them, and run it again."
        )
    left |= {name for name, node in graph.nodes.items() if node.is_action}
    plan = make_plan(planner.in_prod, sql)
    steps = tuple(
        _promoted(step, ours.node_state(step.name), environment) for step in plan.models if step.name not in left
    )
    unpromoted = tuple(step.name for step in plan.models if step.name in left)
    return structs.replace(
        plan,
        models=steps,
        audits=tuple(audit for audit in plan.audits if left.isdisjoint(audit.depends_on)),
        promotes=environment,
        unpromoted=unpromoted,
        warnings=(*plan.warnings, *([still_to_compute(unready, unpromoted)] if unready else [])),
        cost=Cost(0, round(sum(step.cost for step in plan.models if step.name not in left), 6)),
    )


def _moved(planner: EnvironmentPlanner, left: set[str]) -> Iterator[str]:
    ours, prod, (draft, _) = planner.environment_inputs.ours, planner.environment_inputs.prod, planner.outcome
    forks = ((name, ours.node_state(name).fork) for name in planner.graph.nodes)
    if names := [name for name, fork in forks if fork and fork.version != prod.node_state(name).version]:
        yield f"Prod has moved since the environment was built: {some(names)}."
    if names := [name for name, move in draft.ledger.source_changes.items() if move.changes]:
        yield f"A source has moved since the environment was built: {some(names)}."
    # A view that only follows its inputs into the environment is no difference.
    behind = [name for name in draft.steps if name not in left and name in planner.in_prod.steps]
    if behind:
        yield f"The environment has not built what the project now holds: {some(behind)}."


def _promoted(step: Step, theirs: NodeState, environment: str) -> Step:
    """Return prod's step as one that takes the environment's table. A step that computes no table stays as it is."""
    built = theirs.built
    assert built, "its step would be in the environment's plan"
    work = structs.replace(step.work, promotion=Promotion(environment, built.seq))
    if work.kind != "table" or not work.write_scope.writes_rows:
        return structs.replace(step, work=work)
    differences = theirs.fork.apart if theirs.fork else ()
    restated = [change for change in differences if change.cause == "restatement"]
    placement = work.placement
    relation = built.relation if placement.pointer else placement.relation
    work = structs.replace(
        work,
        write_scope=AllRows(),
        placement=structs.replace(placement, relation=relation, copies_from=None),
        sources=dict.fromkeys(work.sources),
        changes=(*work.changes, *restated),
    )
    reuse = ReuseWork(**shared_fields(work), built=built)
    return structs.replace(step, action="virtual_update", cost=0, seconds=None, batches=None, sql=None, work=reuse)
