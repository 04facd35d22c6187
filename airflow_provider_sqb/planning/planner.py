"""Walks the graph once, parents first, and plans each model that is stale and in scope."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import Mistake, ProjectError
from airflow_provider_sqb.planning import checks
from airflow_provider_sqb.planning.columns import Columns
from airflow_provider_sqb.planning.cost import cost_of, within_budget
from airflow_provider_sqb.planning.ledger import Ledger
from airflow_provider_sqb.planning.plan import Plan, Step
from airflow_provider_sqb.planning.scope import Scope
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.planning.staleness import Assessor, Staleness
from airflow_provider_sqb.planning.steps import StepMaker
from airflow_provider_sqb.planning.work import Amendment
from airflow_provider_sqb.warehouses.statements import Statements

_MOST_NAMES = 5


def make_plan(graph: Graph, scope: Scope, situation: Situation, sql: Statements) -> Plan:
    planner = _Planner(graph, scope, situation, sql)
    # A refresh builds an edited model only because its data moved. The edit may need others.
    while needed := planner.needed_edits():
        planner = _Planner(graph, scope := replace(scope, needed=scope.needed | needed), situation, sql)
    return within_budget(planner.plan(), scope.request.budget)


class _Planner:
    def __init__(self, graph: Graph, scope: Scope, situation: Situation, sql: Statements) -> None:
        self.graph, self.scope, self.situation, self.sql = graph, scope, situation, sql
        self.ledger = Ledger(graph, situation)
        self.columns = Columns(graph, situation, sql)
        assessor = Assessor(graph, situation, self.ledger, self.columns)
        self.stale = assessor.found
        self.steps: dict[str, Step] = {}
        self._maker = StepMaker(assessor, sql)
        # Only a model with a build to compare with needs to know its inputs' columns.
        self._compared = graph.upstream(node.name for node in scope.nodes if situation.head(node.name).built)
        for node in scope.nodes:
            self._consider(node, assessor.assess(node))

    def _consider(self, node: Node, stale: Staleness) -> None:
        name, scope = node.name, self.scope
        if name in scope.forced or name in scope.needed or (name in scope.selected and self._calls_for_build(stale)):
            step = self._maker.step(node, stale, forced=name in scope.forced, recreate=name in scope.recreated)
            self.steps[name] = step
            self.ledger.add(name, step.work.mark.work, step.work.changes)
            if stale.diff or stale.own == "first_run":
                self.columns.foresee(node, needed=name in self._compared)

    def _calls_for_build(self, stale: Staleness) -> bool:
        if (
            self.scope.request.scope == "auto"
            or not stale
            or any(name in self.steps for name in stale.because_of | stale.functions)
        ):
            return bool(stale)
        wanted = "code" if self.scope.request.scope == "changed" else "data"
        return wanted in stale.causes

    def needed_edits(self) -> set[str]:
        if self.scope.request.scope != "refresh":
            return set()
        edited = [name for name in self.steps if self.stale[name].own]
        above = (self.graph.upstream(edited) & self.scope.selected) - self.steps.keys()
        return {name for name in above if "code" in self.stale[name].causes}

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
            cost=cost_of(self.steps, self.graph, self.scope, self.situation),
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
        for node in self._left_behind():
            yield from self._lost_columns(node)
        for node in self.scope.nodes:
            if node.name in self.scope.selected:
                yield from checks.unusable_sources(node, self.graph, situation, made)
                yield from self._lost_columns(node)
            if node.name in self.steps:
                yield from checks.missing_upstream(node, missing)
                if node.name not in self.scope.recreated:
                    yield from checks.foreign_relation(node, situation)

    def _left_behind(self) -> list[Node]:
        """Readers outside the selection. Today's text of each must still fit what the plan builds."""
        readers = {child for name in self.steps if self.stale[name].diff for child in self.graph.children[name]}
        return [self.graph.nodes[name] for name in sorted(readers - self.scope.selected)]

    def _lost_columns(self, node: Node) -> Iterator[Mistake]:
        built = self.situation.head(node.name).built
        had = {name: self.columns.present(name) for name in node.parents}
        had |= {
            name: shape
            for name, shape in (built.input_columns if built else {}).items()
            if name in had or name in node.sources
        }
        # An input whose own edit is still to come may yet bring the column back.
        due = {name: shape for name, shape in had.items() if name in self.steps or not self.stale.get(name)}
        return checks.lost_columns(node, self.columns, due)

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


def _some(names: list[str], separator: str = ", ") -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return separator.join(names[:_MOST_NAMES]) + more
