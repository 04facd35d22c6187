"""Walks the graph once, parents first, and plans each model that is stale and in scope."""

from collections.abc import Mapping
from dataclasses import replace

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.compiler.render import inlined, unrenderable
from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.partitions.keys import parse_interval
from airflow_provider_sqb.plan.plan import Step
from airflow_provider_sqb.plan.start_records import PlannedRestatement
from airflow_provider_sqb.plan.work import ReuseWork
from airflow_provider_sqb.plan.write_scope import AllRows
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.planning.inputs.columns import Columns
from airflow_provider_sqb.planning.inputs.ledger import Ledger
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.inputs.restatements import any_axis, planned_restatements, with_restatements
from airflow_provider_sqb.planning.inputs.scope import Scope
from airflow_provider_sqb.planning.offline.recorded_inputs import KnownColumns, OfflineInputs, with_late_rows
from airflow_provider_sqb.planning.staleness.assessment import Staleness, StalenessAssessor
from airflow_provider_sqb.planning.staleness.propagation import Propagation
from airflow_provider_sqb.planning.staleness.write_scope import Decision, WriteScopeDecider
from airflow_provider_sqb.planning.steps.step_maker import StepMaker
from airflow_provider_sqb.planning.steps.work_maker import WorkMaker
from airflow_provider_sqb.planning.validation.sizes import Sizes, check_views
from airflow_provider_sqb.state.records import PendingWork
from airflow_provider_sqb.warehouses.sql.statements import Statements

Given = Mapping[str, tuple[Staleness, Decision]]
"""For the models that enter an environment, what prod's plan has decided."""


def draft_plan(
    graph: Graph, scope: Scope, plan_inputs: PlanInputs, sql: Statements, given: Given | None = None, *, thorough: bool
) -> Draft:
    """With `thorough`, it foresees the columns of every step, and not only those that planning needs."""
    request = scope.request
    if bound := request.start or request.end:
        parse_interval(request.start, request.end, any_axis(bound))
    check_views(scope.nodes)
    restatements = list(planned_restatements(graph, scope, plan_inputs, sql))
    plan_inputs = with_restatements(plan_inputs, restatements)
    draft = _walk(graph, scope, plan_inputs, sql, restatements, given or {}, thorough)
    # A refresh builds an edited model only because its data moved. The edit may need others.
    while needed := _needed_edits(draft):
        scope = replace(scope, needed=scope.needed | needed)
        draft = _walk(graph, scope, plan_inputs, sql, restatements, given or {}, thorough)
    return draft


def _walk(
    graph: Graph,
    scope: Scope,
    plan_inputs: PlanInputs,
    sql: Statements,
    restatements: list[PlannedRestatement],
    given: Given,
    thorough: bool,
) -> Draft:
    draft = Draft(
        graph,
        scope,
        plan_inputs,
        Ledger(graph, plan_inputs, restatements, sql.traits.fold),
        KnownColumns(graph, plan_inputs, sql),
    )
    propagation, sizes = Propagation(graph, draft.ledger, draft.columns), Sizes()
    assessor = StalenessAssessor(plan_inputs, propagation)
    decider = WriteScopeDecider(plan_inputs, scope, propagation)
    work_maker = WorkMaker(plan_inputs, propagation, sql, draft.stale, draft.steps, scope.forced)
    step_maker = StepMaker(plan_inputs, propagation, sql)
    # A first build needs no lineage, unless something after it does.
    analysed = graph.upstream(
        n.name for n in scope.nodes if thorough or plan_inputs.node_state(n.name).built or n.settings.keeps_rows
    )

    def own(node: Node, unsettled: PendingWork | None) -> tuple[Staleness, Decision | None]:
        stale = assessor.assess(node, unsettled)
        _follow_inlined(node, stale, draft, sql)
        if not _calls_for_build(node, stale, draft):
            return stale, None
        decision = decider.decide(node, stale)
        late = isinstance(plan_inputs, OfflineInputs) and node.name in plan_inputs.axes
        return stale, with_late_rows(node, stale, decision, draft) if late else decision

    def borrowed(node: Node, unsettled: PendingWork | None) -> tuple[Staleness, Decision | None]:
        draft.ledger.live_inputs(node)
        stale, decision = given.get(node.name) or (Staleness(old=node.definition), None)
        return replace(stale, pending_work=(*stale.pending_work, unsettled)) if unsettled else stale, decision

    def consider(node: Node, unsettled: PendingWork | None = None) -> tuple[Staleness, Step | None]:
        stale, decision = (
            borrowed(node, unsettled) if plan_inputs.node_state(node.name).borrowed else own(node, unsettled)
        )
        draft.stale[node.name] = stale
        if decision is None:
            return stale, None
        draft.decisions[node.name] = decision
        try:
            return stale, step_maker.make_step(node, stale, decision, work_maker.make_work(node, stale, decision))
        except ProjectError as error:
            others = unrenderable((each for each in scope.nodes if each.name in scope.selected), graph, sql)
            raise ProjectError([*error.diagnostics, *others]) from None

    for node in scope.nodes:
        stale, step = consider(node)
        # The same work settles an unsettled write by itself, and so stays the same for a run that is still at it.
        intent = plan_inputs.node_state(node.name).intent
        if intent and not (step and step.work.position.work == intent.pending_work.work):
            stale, step = consider(node, intent.pending_work)
        if step:
            sizes.add(step)
            draft.steps[node.name] = step
            work = step.work
            draft.ledger.add(
                node.name, work.position.work, work.changes, work.restores if isinstance(work, ReuseWork) else ""
            )
            _foresee(node, stale, step, draft.columns, node.name in analysed)
        elif stale.diff and not node.holds_rows:
            propagation.outdated_views.add(node.name)
    return draft


def _follow_inlined(node: Node, stale: Staleness, draft: Draft, sql: Statements) -> None:
    """A view holds the bodies of the functions that it calls, and of those that they call."""
    built = draft.plan_inputs.node_state(node.name).built
    for name in inlined(node, draft.graph, sql) if built and node.kind == "view" else ():
        made = draft.plan_inputs.node_state(name).built
        if (
            built
            and name in built.input_positions
            and (name in draft.steps or (made and made.seq > built.input_positions[name]))
        ):
            stale.own = stale.own or "function_changed"
            stale.functions.add(name)
            stale.causes.add("code")


def _calls_for_build(node: Node, stale: Staleness, draft: Draft) -> bool:
    scope = draft.scope
    if node.name in scope.forced or (stale and node.name in scope.needed):
        return True
    if not stale or node.name not in scope.selected:
        return False
    if scope.request.scope in ("auto", "all") or not draft.steps.keys().isdisjoint(stale.because_of | stale.functions):
        return True
    return bool(stale.causes & ({"code"} if scope.request.scope == "changed" else {"data", "restatement", "expiry"}))


def _foresee(node: Node, stale: Staleness, step: Step, columns: Columns, needed: bool) -> None:
    scope = step.work.write_scope
    columns.foresee_types(node, edited="code" in stale.causes)
    if scope.in_place:
        columns.foresee_in_place(node)
    elif isinstance(scope, AllRows) and (
        isinstance(step.work, ReuseWork)
        or stale.diff
        or stale.own == "first_run"
        or (stale.old and stale.old.settings.keeps_rows)
    ):
        columns.foresee(node, needed=needed)


def _needed_edits(draft: Draft) -> set[str]:
    if draft.scope.request.scope != "refresh":
        return set()
    edited = [name for name in draft.steps if draft.stale[name].own]
    above = (draft.graph.upstream(edited) & draft.scope.selected) - draft.steps.keys()
    return {name for name in above if "code" in draft.stale[name].causes}
