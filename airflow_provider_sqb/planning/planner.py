"""Walks the graph once, parents first, and plans each model that is stale and in scope."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import Mistake, ProjectError
from airflow_provider_sqb.planning import checks
from airflow_provider_sqb.planning.ledger import Ledger
from airflow_provider_sqb.planning.plan import Cost, Plan, Step
from airflow_provider_sqb.planning.scope import Scope
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.planning.staleness import Staleness, staleness
from airflow_provider_sqb.planning.steps import StepMaker
from airflow_provider_sqb.planning.work import Amendment
from airflow_provider_sqb.warehouses.statements import Statements

_MOST_NAMES = 5


def make_plan(graph: Graph, scope: Scope, situation: Situation, sql: Statements) -> Plan:
    planner = _Planner(graph, scope, situation, sql)
    # A refresh builds an edited model only because its data moved. The edit may need others.
    while needed := planner.needed_edits():
        planner = _Planner(graph, scope := replace(scope, forced=scope.forced | needed), situation, sql)
    return planner.plan()


class _Planner:
    def __init__(self, graph: Graph, scope: Scope, situation: Situation, sql: Statements) -> None:
        self.graph, self.scope, self.situation, self.sql = graph, scope, situation, sql
        self.ledger = Ledger(graph, situation)
        self.stale: dict[str, Staleness] = {}
        self.steps: dict[str, Step] = {}
        maker = StepMaker(graph, situation, self.ledger, sql)
        for node in scope.nodes:
            stale = self.stale[node.name] = staleness(node, graph, situation, self.ledger)
            if node.name in scope.forced or (node.name in scope.selected and self._calls_for_build(stale)):
                step = self.steps[node.name] = maker.step(node, stale, recreate=node.name in scope.recreated)
                self.ledger.add(node.name, step.work.mark.work, step.work.changes)

    def _calls_for_build(self, stale: Staleness) -> bool:
        if self.scope.request.scope == "auto" or not stale or any(name in self.steps for name in stale.because_of):
            return bool(stale)
        wanted = "code" if self.scope.request.scope == "changed" else "data"
        return any(change.cause == wanted for change in stale.changes)

    def needed_edits(self) -> set[str]:
        if self.scope.request.scope != "refresh":
            return set()
        edited = [name for name in self.steps if self.stale[name].own]
        above = (self.graph.upstream(edited) & self.scope.selected) - self.steps.keys()
        return {name for name in above if any(change.cause == "code" for change in self.stale[name].changes)}

    def plan(self) -> Plan:
        if mistakes := list(self._mistakes()):
            raise ProjectError(mistakes)
        for sighting in self.situation.sightings.values():
            if sighting.error:
                raise sighting.error
        namespace, heads = self.situation.namespace, self.situation.heads
        amendments = tuple(self._amendments())
        state_version = sum(head.seq for head in heads.values())
        return Plan(
            plan_id=digest(namespace, state_version, [step.work.mark for step in self.steps.values()]),
            project=namespace.project,
            schema=namespace.schema,
            environment=namespace.environment,
            state_version=state_version,
            models=tuple(self._linked()),
            metadata_only=tuple(a.name for a in amendments if self._settings_differ(a.name)),
            removed=tuple(sorted(name for name, head in heads.items() if head.built and name not in self.graph.nodes)),
            warnings=(*self.graph.warnings, *self._warnings()),
            cost=self._cost(),
            observations=tuple(self.ledger.observations),
            amendments=amendments,
        )

    def _linked(self) -> Iterator[Step]:
        for name, parents in self.graph.parents_within(self.steps).items():
            step = self.steps[name]
            work = structs.replace(step.work, awaits={parent: self.ledger.mark(parent) for parent in parents})
            yield structs.replace(step, depends_on=parents, work=work)

    def _mistakes(self) -> Iterator[Mistake]:
        situation = self.situation
        made = {node.relation for node in self.graph.nodes.values()}
        missing = {
            node.name for node in self.scope.nodes if node.name not in self.steps and not situation.standing(node)
        }
        yield from checks.colliding_names(self.graph, self.sql)
        for node in self.scope.nodes:
            if node.name in self.scope.selected:
                yield from checks.unusable_sources(node, self.graph, situation, made)
            if node.name in self.steps:
                yield from checks.missing_upstream(node, missing)
                if node.name not in self.scope.recreated:
                    yield from checks.foreign_relation(node, situation)

    def _amendments(self) -> Iterator[Amendment]:
        for node in self.scope.nodes:
            stale, built = self.stale[node.name], self.situation.head(node.name).built
            idle = node.name in self.scope.selected and node.name not in self.steps
            if idle and built and not stale.own and stale.old is not node.definition:
                yield Amendment(node.name, built.seq, node.definition)

    def _settings_differ(self, name: str) -> bool:
        old = self.stale[name].old
        return old is not None and old.settings != self.graph.nodes[name].settings

    def _warnings(self) -> Iterator[str]:
        selected = self.scope.selected
        if behind := [name for name, stale in self.stale.items() if stale and name not in selected]:
            reached = selected & self.graph.downstream(behind)
            readers = [name for name in self.stale if name in reached and reached.isdisjoint(self.graph.children[name])]
            yield (
                f"Upstream of the selection, and stale: {_some(behind)}."
                f" To include what is stale, select {_some([f'+{name}' for name in readers], ' ')}."
            )
        if self.scope.request.scope == "refresh" and (edited := [n for n in self.steps if self.stale[n].own]):
            yield f"This refresh also builds new code, because data that it reads has moved: {_some(edited)}."
        for name, sighting in self.situation.sightings.items():
            if sighting.snapshot is None:
                yield f"What `{name}` holds cannot be observed, so it counts as moved in every plan."

    def _cost(self) -> Cost:
        planned = sum(step.cost for step in self.steps.values())
        whole = sum(
            not self.graph.nodes[name].is_view for name in self.graph.downstream(self.steps) & self.scope.selected
        )
        return Cost(round(planned, 6), round(whole - planned, 6))


def _some(names: list[str], separator: str = ", ") -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return separator.join(names[:_MOST_NAMES]) + more
