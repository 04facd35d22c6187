"""A plan's statements for another tool to run: in any dialect, and enough to build from nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.compiler.render import render
from airflow_provider_sqb.errors import Diagnostic, ProjectError, SqbError
from airflow_provider_sqb.limits import MB, MOST_PRINTED_SEED_BYTES
from airflow_provider_sqb.plan.plan import Plan, Sql, Step
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.planning.inputs.columns import Shape
from airflow_provider_sqb.planning.offline.type_guesses import TypeGuesses, is_foreseen
from airflow_provider_sqb.planning.printed_sql.gaps import gap_after
from airflow_provider_sqb.planning.printed_sql.printer import Table, by_hand
from airflow_provider_sqb.planning.steps.step_maker import step_warnings
from airflow_provider_sqb.project.seeds.read import read_rows
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.axes import column_named
from airflow_provider_sqb.warehouses.sql import values
from airflow_provider_sqb.warehouses.sql.statements import Statements


@dataclass
class Script:
    draft: Draft
    type_guesses: TypeGuesses
    sql: Statements
    root: Path
    foreign: bool
    """Whether the plan was made for another dialect."""
    _schemas: set[str] = field(default_factory=set)
    _dropped: set[str] = field(default_factory=set)
    """Views that gave way, and are yet to be made again."""

    def of(self, plan: Plan) -> Plan:
        steps, diagnostics = [], list[Diagnostic]()
        for step in plan.models:
            try:
                steps.append(self._step(step))
            except ProjectError as error:
                diagnostics += error.diagnostics
            except SqbError as error:
                message = f"`{step.name}` cannot be written for {self.sql.dialect}: {error}"
                diagnostics.append(Diagnostic(step.work.path, step.work.line, message))
        if diagnostics:
            raise ProjectError(diagnostics)
        old = {warning for step in plan.models for warning in step.warnings}
        warnings = (*(each for each in plan.warnings if each not in old), *(w for s in steps for w in s.warnings))
        return structs.replace(plan, models=tuple(steps), warnings=warnings)

    def _step(self, step: Step) -> Step:
        node, work, sql = self.draft.graph.nodes[step.name], step.work, self.sql
        if node.role:
            return structs.replace(step, warnings=(f"`{step.name}` is Python, so it has no statements to print.",))
        if self.foreign:
            work = structs.replace(work, query=render(node, self.draft.graph, sql), cursor_reads=())
        before, after = self._seeding(work)
        if seed := work.definition.seed:
            columns = [Column(column.name, column.type) for column in seed.columns]
            work = structs.replace(work, query=values.reading(sql, values.stage_for(sql, work.relation), columns))
        written, gap = by_hand(work, self._table(node), sql)
        own = written.statements if written else ()
        new = work.schemas - self._schemas if own else set()
        schema, self._schemas = list(map(sql.create_schema, sorted(new))), self._schemas | new
        statements = (*schema, *before, *self._around_views(node, work, own), *after)
        unprinted = [f"The statements of `{step.name}` leave out its Python hooks."] * bool(work.calls)
        later = gap_after(
            self.draft.plan_inputs.node_state(node.name).built, node, self.draft.stale[node.name], work, sql
        )
        warnings = (*step_warnings(node, gap or later, sql), *unprinted)
        return structs.replace(step, sql=Sql(sql.dialect, statements, gap is None), warnings=warnings)

    def _seeding(self, work: Work) -> tuple[list[str], list[str]]:
        """What comes before and after a seed's own statements."""
        seed, table = work.definition.seed, values.stage_for(self.sql, work.relation)
        if seed is None or work.write_scope.mode != "whole" or work.ready:
            return [], []
        if (self.root / work.path).stat().st_size > MOST_PRINTED_SEED_BYTES:
            raise SqbError(
                f"a seed of over {MOST_PRINTED_SEED_BYTES // MB} MB is too large to print as statements."
                " Load it with `sqb run`, or make it a source."
            )
        rows = read_rows(self.root, work.path, seed)
        return list(values.filling(self.sql, table, len(seed.columns), rows)), [self.sql.drop("table", table)]

    def _table(self, node: Node) -> Table:
        draft, built = self.draft, self.draft.plan_inputs.node_state(node.name).built
        reshaped = "code" in draft.stale[node.name].causes or draft.columns.of(node.name) != draft.columns.present(
            node.name
        )
        if not node.settings.keeps_rows:
            return Table(reshaped=reshaped)
        names, axis = self._names(node), draft.decisions[node.name].axis
        known = self.type_guesses.kind(node) is not None
        if axis is None or (known and draft.decisions[node.name].write_scope.mode == "whole"):
            axis = self.type_guesses.axis(node, names)
        elif names:
            axis = structs.replace(axis, column=column_named(axis.column, names, "partition_column"))
        empty = None if is_foreseen(built) else not (built and built.extent)
        return Table(axis, names, reshaped, empty, guessed=not known, had=draft.columns.present(node.name))

    def _names(self, node: Node) -> Shape:
        columns = self.draft.columns
        if not self.foreign:
            return columns.lineage(node).names
        return self.draft.graph.analyst.lineage(node.definition, columns.read_by(node), self.sql.traits).names

    def _around_views(self, node: Node, work: Work, own: tuple[str, ...]) -> Iterator[str]:
        """A relation cannot be dropped under the views that are bound to it. They go first, and come back."""
        graph, plan_inputs, sql = self.draft.graph, self.draft.plan_inputs, self.sql
        if work.found and not sql.rigid_views and sql.drop(work.found, work.relation) in own:
            for view in reversed(self._views_on(node)):
                self._dropped.add(view.name)
                yield sql.drop("view", (plan_inputs.node_state(view.name).built or view).relation)
        yield from own
        self._dropped.discard(node.name)
        for view in [each for each in graph.nodes.values() if each.name in self._dropped] if self._dropped else ():
            built = plan_inputs.node_state(view.name).built
            if built and view.name not in self.draft.steps and self._dropped.isdisjoint(view.parents):
                self._dropped.remove(view.name)
                query = built.view_query if not (self.foreign or is_foreseen(built)) else None
                yield sql.create("view", built.relation, query or render(view, graph, sql))

    def _views_on(self, node: Node) -> list[Node]:
        """Parents first."""
        found = {node.name: node}
        for each in self.draft.graph.nodes.values():
            entry = self.draft.plan_inputs.last_built(each) if not found.keys().isdisjoint(each.parents) else None
            if entry and entry.kind == "view":
                found[each.name] = each
        return list(found.values())[1:]
