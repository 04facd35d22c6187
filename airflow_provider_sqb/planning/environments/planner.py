"""Plans an environment: it builds what prod's own plan would, beside prod, and shows prod's tables for the rest.

A model enters with the very step that prod would take, on a copy of prod's table if that step keeps history.
From then on it is kept fresh like any other, until it no longer differs or must start from prod's again.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.start_records import Branch, NewSnapshot
from airflow_provider_sqb.plan.work import LogPosition
from airflow_provider_sqb.plan.write_scope import AllRows
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.planning.environments.mirrors import mirrors, with_mirrors
from airflow_provider_sqb.planning.inputs.plan_inputs import Observation, PlanInputs
from airflow_provider_sqb.planning.inputs.restatements import restated_names
from airflow_provider_sqb.planning.inputs.scope import Scope, scope_of
from airflow_provider_sqb.planning.planner import make_plan
from airflow_provider_sqb.planning.staleness.assessment import Staleness
from airflow_provider_sqb.planning.staleness.propagation import Propagation
from airflow_provider_sqb.planning.staleness.write_scope import Decision
from airflow_provider_sqb.planning.walk import Given, draft_plan
from airflow_provider_sqb.project.environments import relation_in
from airflow_provider_sqb.project.python.model import SHARED_ROLES
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.versions import Mirror
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.wording import some


@dataclass(frozen=True)
class EnvironmentInputs:
    ours: PlanInputs
    prod: PlanInputs
    pinned: frozenset[str] = frozenset()
    """Sources that the environment reads as it recorded them. Prod has no sighting of those."""
    seeded: frozenset[str] = frozenset()
    """Sources that it has yet to record. Their heads hold prod's snapshots."""
    branch: Branch | None = None


@dataclass(frozen=True)
class EnvironmentPlanner:
    graph: Graph
    scope: Scope
    environment_inputs: EnvironmentInputs
    sql: Statements
    thorough: bool = False

    def plan(self) -> Plan:
        draft, found = self.outcome
        plan, ours = make_plan(draft, self.sql, self.environment_inputs.prod.node_states), self.environment_inputs.ours
        seen = {each.name for each in plan.start_records.new_snapshots}
        seeds = [
            NewSnapshot(name=name, position=LogPosition(0), snapshot=snapshot, changes=())
            for name in sorted(self.environment_inputs.seeded - seen)
            if (snapshot := ours.node_state(name).snapshot)
        ]
        new_snapshots = (*plan.start_records.new_snapshots, *seeds)
        pending = structs.replace(
            plan.start_records, mirrors=found, branch=self.environment_inputs.branch, new_snapshots=new_snapshots
        )
        removed = sorted(
            name for name, node_state in ours.node_states.items() if node_state.built and name not in self.graph.nodes
        )
        warnings = (*plan.warnings, *self._warnings(draft))
        return structs.replace(plan, start_records=pending, removed=tuple(removed), warnings=warnings)

    @cached_property
    def outcome(self) -> tuple[Draft, tuple[Mirror, ...]]:
        """A trial plan tells which of its models are stale, and so must go back to prod's."""
        ours, prod = self.environment_inputs.ours, self.environment_inputs.prod
        own = {name for name in self.own if name not in self.scope.selected or not self._is_outrun(name)}
        while True:
            found = tuple(mirrors(self.graph.nodes, own, ours, prod))
            given = self._entering(own)
            graph = self._placed(own | given.keys())
            draft = draft_plan(
                graph, self._scope_in(graph, own), with_mirrors(ours, found), self.sql, given, thorough=self.thorough
            )
            back = {name for name in own & draft.steps.keys() if self._goes_back(name, draft, own)}
            if not (back := back or self._spare(draft, own)):
                return draft, found
            own -= back

    @cached_property
    def own(self) -> set[str]:
        node_states = self.environment_inputs.ours.node_states
        return {
            name
            for name, node_state in node_states.items()
            if name in self.graph.nodes and node_state.built and not node_state.borrowed
        }

    @cached_property
    def in_prod(self) -> Draft:
        """What prod would do with the same request. Its steps are the models that differ."""
        return self._in_prod(self.environment_inputs.prod)

    def unready(self, plan_inputs: PlanInputs) -> dict[str, str]:
        """The models whose tables prod cannot take as they are, and why not."""
        forks = ((name, plan_inputs.node_state(name).fork) for name in self.in_prod.steps)
        return {
            name: "a preview" if fork.origin == "preview" else "without prod's history"
            for name, fork in forks
            if fork and (fork.origin == "preview" or (fork.origin == "whole" and self._keeps_history(name)))
        }

    def _in_prod(self, plan_inputs: PlanInputs) -> Draft:
        """An interval asks for a preview and a restatement is the environment's own, so neither makes a difference."""
        asked = self.scope.request
        request = structs.replace(asked, start=None, end=None, min_intervals=None, restate=None, budget=None)
        acting = {name for name, node in self.graph.nodes.items() if node.role in SHARED_ROLES}
        scope, ours = scope_of(request, self.graph), self.own.intersection(node.name for node in self.scope.nodes)
        return draft_plan(
            self.graph,
            replace(
                scope, selected=(scope.selected | ours) - acting, forced=scope.forced - acting, needed=frozenset(ours)
            ),
            plan_inputs,
            self.sql,
            thorough=False,
        )

    @cached_property
    def _as_pinned(self) -> Draft:
        """The same, for tables that start from prod's and must reach the environment's snapshots."""
        ours, prod = self.environment_inputs.ours, self.environment_inputs.prod
        snapshots = (
            (name, ours.node_state(name).snapshot, prod.node_state(name).snapshot)
            for name in self.environment_inputs.pinned
        )
        apart = {name: Observation(a) for name, a, b in snapshots if a and not (b and a.token == b.token)}
        return self._in_prod(replace(prod, observations={**prod.observations, **apart})) if apart else self.in_prod

    def _keeps_history(self, name: str) -> bool:
        decision = self.in_prod.decisions.get(name)
        return bool(decision and self.graph.nodes[name].settings.keeps_rows and not decision.write_scope.from_scratch)

    def _is_outrun(self, name: str) -> bool:
        """Whether it is no more than a preview, or lacks history that prod has gained since."""
        fork, version = (
            self.environment_inputs.ours.node_state(name).fork,
            self.environment_inputs.prod.node_state(name).version,
        )
        if fork is None or fork.origin == "preview":
            return True
        return fork.version != version and (fork.origin == "copy" or self._keeps_history(name))

    def _goes_back(self, name: str, draft: Draft, own: Collection[str]) -> bool:
        """History that an abandoned edit wrote must never reach prod, so new code starts from prod's again."""
        node, stale = self.graph.nodes[name], draft.stale[name]
        if name not in self.in_prod.steps:
            return _can_show_prods(node, draft, own)
        edited = any(pending_change.change.cause == "code" for pending_change in stale.pending_changes)
        return node.settings.keeps_rows and edited and not stale.resumed

    def _spare(self, draft: Draft, own: set[str]) -> set[str]:
        """The fresh models that no longer differ. One stays to save its readers a build, if it must equal prod's."""
        alike = (own & self.scope.selected) - draft.steps.keys() - self.in_prod.steps.keys()
        alike -= self._as_pinned.steps.keys()
        read, propagation = self.graph.upstream(own - alike), Propagation(draft.graph, draft.ledger, draft.columns)

        def serves(node: Node) -> bool:
            return (
                node.name in read
                and not node.settings.keeps_rows
                and propagation.nondeterministic_columns(node) == set()
            )

        nodes = (draft.graph.nodes[name] for name in alike)
        return {node.name for node in nodes if _can_show_prods(node, draft, own) and not serves(node)}

    def _entering(self, own: Collection[str]) -> Given:
        given: dict[str, tuple[Staleness, Decision]] = {}
        for name, node in self.graph.nodes.items():
            if name in own or name not in self.scope.selected:
                continue
            if name in self.in_prod.steps:
                draft = self._as_pinned if name in self._as_pinned.steps else self.in_prod
                given[name] = (replace(draft.stale[name], resumed=None), self._beside(node, draft.decisions[name]))
            elif not node.holds_rows and (ours := {p for p in node.parents if p in own or p in given}):
                # Prod's view would read prod's tables.
                given[name] = (Staleness(old=node.definition, because_of=ours), Decision(AllRows(), ()))
        return given

    def _beside(self, node: Node, decision: Decision) -> Decision:
        """Prod's decision, less what only prod has: an unfinished rebuild, and a table to protect."""
        request, write_scope = self.scope.request, decision.write_scope
        decision = replace(decision, forbidden=None, needs_consent=None, compare=False)
        if node.settings.keeps_rows and (request.start or request.end):
            return replace(
                decision,
                write_scope=AllRows(preview=(request.start, request.end)),
                changes=(Change("code"),),
                notes=[],
            )
        if isinstance(write_scope, AllRows):
            write_scope = structs.replace(write_scope, resumes=None)
        return replace(decision, write_scope=write_scope)

    def _placed(self, ours: Collection[str]) -> Graph:
        """Every model is read through its view in the environment. A function can have none."""
        environment = self.environment_inputs.ours.namespace.environment
        nodes = {
            name: structs.replace(node, relation=relation_in(node.relation, environment))
            if node.kind != "function" or name in ours
            else node
            for name, node in self.graph.nodes.items()
        }
        return replace(self.graph, nodes=nodes)

    def _scope_in(self, graph: Graph, own: set[str]) -> Scope:
        scope, restatement = self.scope, self.scope.request.restate
        named = restated_names(restatement, graph) if restatement and restatement.models else ()
        if theirs := [name for name in named if name in graph.nodes and name not in own]:
            raise UsageError(f"This environment shows prod's {some(theirs)}. Restate that in prod, or leave it out.")
        nodes, observed = ([graph.nodes[node.name] for node in each] for each in (scope.nodes, scope.observed))
        return replace(scope, nodes=nodes, observed=observed, forced=scope.forced & own)

    def _warnings(self, draft: Draft) -> Iterator[str]:
        unready = {name: why for name, why in self.unready(draft.plan_inputs).items() if name not in draft.steps}
        unready |= {name: "a preview" for name, decision in draft.decisions.items() if decision.write_scope.is_preview}
        if unready:
            yield still_to_compute(unready, self.graph.downstream(unready) & self.in_prod.steps.keys())
        for name, decision in self.in_prod.decisions.items():
            if cause := decision.forbidden or decision.needs_consent:
                yield f"Prod will refuse to rebuild `{name}` in full, which it would take because {cause}."
        shown = (name for name in self.in_prod.stale if not self.graph.nodes[name].is_action)
        if behind := [name for name in shown if self.in_prod.stale[name] and name not in self.in_prod.steps]:
            yield f"Shown as prod has it, and stale there: {some(behind)}."


def _can_show_prods(node: Node, draft: Draft, own: Collection[str]) -> bool:
    """Prod's view would read prod's tables."""
    return node.holds_rows or not any(name in own or name in draft.steps for name in node.parents)


def still_to_compute(unready: Mapping[str, str], left: Collection[str]) -> str:
    causes = some([f"{name} ({why})" for name, why in unready.items()])
    return f"Not to be promoted as it is: {causes}. Prod must still compute: {some(sorted(left))}."
