"""Checks a draft, and makes it a plan."""

from collections.abc import Iterator, Mapping

from msgspec import structs

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.plan.work import Amendment, Pending
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.planning.offline.recorded_inputs import Offline, offline_mistakes, offline_warnings
from airflow_provider_sqb.planning.steps.advances import advances
from airflow_provider_sqb.planning.steps.audits import AuditPlanner
from airflow_provider_sqb.planning.steps.cost import cost_of
from airflow_provider_sqb.planning.steps.pointers import pointers
from airflow_provider_sqb.planning.validation.checks import mistakes
from airflow_provider_sqb.planning.validation.warnings import warnings
from airflow_provider_sqb.state.axes import Misfit
from airflow_provider_sqb.state.records import Head
from airflow_provider_sqb.warehouses.sql.statements import Statements


def _check(draft: Draft, sql: Statements) -> None:
    """Raises unless it may be run."""
    situation = draft.situation
    if found := [*mistakes(draft, sql), *(offline_mistakes(draft) if isinstance(situation, Offline) else ())]:
        raise ProjectError(found)
    for name, sighting in situation.sightings.items():
        # Counting it as moved would rebuild history for a fault that a retry, or a line of sqb.toml, mends.
        if sighting.error and (sighting.error.retryable or isinstance(sighting.error, Misfit)):
            raise type(sighting.error)(f"The source `{name}` cannot be observed: {sighting.error}")


def make_plan(draft: Draft, sql: Statements, prods: Mapping[str, Head] | None = None) -> Plan:
    """`prods` are prod's heads, for an environment."""
    _check(draft, sql)
    views = tuple(pointers(draft, prods or {})) if draft.situation.versioned else ()
    graph, situation, namespace = draft.graph, draft.situation, draft.situation.namespace
    amendments = tuple(_amendments(draft))
    state_version = sum(head.seq for head in situation.heads.values())
    snapshots = {name: sighting.snapshot and sighting.snapshot.token for name, sighting in situation.sightings.items()}
    offline = offline_warnings(draft) if isinstance(situation, Offline) else ()
    return Plan(
        plan_id=digest(namespace, state_version, [step.work.mark for step in draft.steps.values()]),
        project=namespace.project,
        schema=namespace.schema,
        environment=namespace.environment,
        state_version=state_version,
        inputs_version=digest(snapshots, [node.definition for node in draft.scope.nodes]),
        models=tuple(_linked(draft)),
        audits=tuple(AuditPlanner(graph, draft.scope, situation, draft.ledger, draft.steps, sql, prods or {}).due()),
        metadata_only=tuple(
            a.name for a in amendments if (old := draft.stale[a.name].old) and old.settings != a.definition.settings
        ),
        removed=tuple(sorted(name for name, head in situation.heads.items() if head.built and name not in graph.nodes)),
        views=tuple(view.name for view in views),
        warnings=(*warnings(draft), *offline),
        cost=cost_of(draft.steps, graph, draft.scope, situation),
        options=draft.scope.request.options,
        pending=Pending(
            tuple(draft.ledger.observations),
            tuple(draft.ledger.debts),
            amendments,
            pointers=views,
            versioned=situation.versioned,
            advances=tuple(advances(draft)),
        ),
    )


def _linked(draft: Draft) -> Iterator[Step]:
    for name, parents in draft.graph.parents_within(draft.steps).items():
        step = draft.steps[name]
        work = structs.replace(step.work, awaits={parent: draft.ledger.mark(parent) for parent in parents})
        yield structs.replace(step, depends_on=parents, work=work)


def _amendments(draft: Draft) -> Iterator[Amendment]:
    for node in draft.scope.nodes:
        stale, built = draft.stale[node.name], draft.situation.head(node.name).built
        idle = node.name in draft.scope.selected and node.name not in draft.steps
        # Until it is built, a reader of a renamed model keeps the old text, to which its marks belong.
        if (
            idle
            and built
            and not stale.own
            and stale.old is not node.definition
            and built.marks.keys() >= set(node.parents)
        ):
            yield Amendment(node.name, built.seq, node.definition)
