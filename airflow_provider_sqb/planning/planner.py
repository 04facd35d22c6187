"""Checks a draft, and makes it a plan."""

from collections.abc import Iterator, Mapping

from msgspec import structs

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.plan.start_records import Amendment, StartRecords
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.planning.offline.recorded_inputs import OfflineInputs, offline_diagnostics, offline_warnings
from airflow_provider_sqb.planning.steps.advances import plan_advances
from airflow_provider_sqb.planning.steps.audits import AuditPlanner
from airflow_provider_sqb.planning.steps.cost import cost_of
from airflow_provider_sqb.planning.steps.pointers import plan_pointers
from airflow_provider_sqb.planning.validation.checks import diagnostics
from airflow_provider_sqb.planning.validation.warnings import list_warnings
from airflow_provider_sqb.state.axes import ModelMismatchError
from airflow_provider_sqb.state.records import NodeState
from airflow_provider_sqb.warehouses.sql.statements import Statements


def _check(draft: Draft, sql: Statements) -> None:
    """Raises unless it may be run."""
    plan_inputs = draft.plan_inputs
    if found := [
        *diagnostics(draft, sql),
        *(offline_diagnostics(draft) if isinstance(plan_inputs, OfflineInputs) else ()),
    ]:
        raise ProjectError(found)
    for name, observation in plan_inputs.observations.items():
        # Counting it as moved would rebuild history for a fault that a retry, or a line of sqb.toml, mends.
        if observation.error and (observation.error.retryable or isinstance(observation.error, ModelMismatchError)):
            raise type(observation.error)(f"The source `{name}` cannot be observed: {observation.error}")


def make_plan(draft: Draft, sql: Statements, prods: Mapping[str, NodeState] | None = None) -> Plan:
    """`prods` are prod's heads, for an environment."""
    _check(draft, sql)
    views = tuple(plan_pointers(draft, prods or {})) if draft.plan_inputs.versioned else ()
    graph, plan_inputs, namespace = draft.graph, draft.plan_inputs, draft.plan_inputs.namespace
    amendments = tuple(_amendments(draft))
    state_version = sum(node_state.seq for node_state in plan_inputs.node_states.values())
    snapshots = {
        name: observation.snapshot and observation.snapshot.token
        for name, observation in plan_inputs.observations.items()
    }
    offline = offline_warnings(draft) if isinstance(plan_inputs, OfflineInputs) else ()
    return Plan(
        plan_id=digest(namespace, state_version, [step.work.position for step in draft.steps.values()]),
        project=namespace.project,
        schema=namespace.schema,
        environment=namespace.environment,
        state_version=state_version,
        inputs_version=digest(snapshots, [node.definition for node in draft.scope.nodes]),
        models=tuple(_linked(draft)),
        audits=tuple(AuditPlanner(graph, draft.scope, plan_inputs, draft.ledger, draft.steps, sql, prods or {}).due()),
        metadata_only=tuple(
            a.name for a in amendments if (old := draft.stale[a.name].old) and old.settings != a.definition.settings
        ),
        removed=tuple(
            sorted(
                name
                for name, node_state in plan_inputs.node_states.items()
                if node_state.built and name not in graph.nodes
            )
        ),
        views=tuple(view.name for view in views),
        warnings=(*list_warnings(draft), *offline),
        cost=cost_of(draft.steps, graph, draft.scope, plan_inputs),
        options=draft.scope.request.options,
        start_records=StartRecords(
            tuple(draft.ledger.new_snapshots),
            tuple(draft.ledger.restatements),
            amendments,
            pointers=views,
            versioned=plan_inputs.versioned,
            advances=tuple(plan_advances(draft)),
        ),
    )


def _linked(draft: Draft) -> Iterator[Step]:
    for name, parents in draft.graph.parents_within(draft.steps).items():
        step = draft.steps[name]
        work = structs.replace(step.work, awaits={parent: draft.ledger.position(parent) for parent in parents})
        yield structs.replace(step, depends_on=parents, work=work)


def _amendments(draft: Draft) -> Iterator[Amendment]:
    for node in draft.scope.nodes:
        stale, built = draft.stale[node.name], draft.plan_inputs.node_state(node.name).built
        idle = node.name in draft.scope.selected and node.name not in draft.steps
        # Until it is built, a reader of a renamed model keeps the old text, to which its marks belong.
        if (
            idle
            and built
            and not stale.own
            and stale.old is not node.definition
            and built.input_positions.keys() >= set(node.parents)
        ):
            yield Amendment(node.name, built.seq, node.definition)
