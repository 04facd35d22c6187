"""Makes the plans of a workspace: for prod, for an environment, for a promotion, or with no warehouse."""

from typing import TYPE_CHECKING

from msgspec import structs

from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.request import Request
from airflow_provider_sqb.project.checkouts import doomed
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.warehouses import registry
from airflow_provider_sqb.workspace.opened import Opened

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Graph
    from airflow_provider_sqb.compiler.metrics import Metrics
    from airflow_provider_sqb.planning.draft import Draft
    from airflow_provider_sqb.planning.environments.planner import EnvironmentInputs
    from airflow_provider_sqb.planning.inputs.scope import Scope


class Planner(Opened):
    def _plan(self, request: Request, *, overwrite: bool = False) -> tuple[Plan, "Draft"]:
        from airflow_provider_sqb.planning.steps.cost import within_budget

        try:
            plan, draft = (
                self._plan_prod(request, overwrite) if self.environment == PROD else self._plan_environment(request)
            )
            files = (each.engine.url.database for each in (self._warehouse, self._backend.states) if not self.offline)
            plan = structs.replace(plan, warnings=(*plan.warnings, *doomed(*files)))
            return within_budget(
                self._scripted(plan, draft, self.dialect) if self.dialect else plan, request.budget
            ), draft
        finally:
            self._analyst.save()

    def _plan_prod(self, request: Request, overwrite: bool) -> tuple[Plan, "Draft"]:
        with self.connected():
            with self._warehouse.opening():
                from airflow_provider_sqb.observation.inputs import gather_inputs, gather_offline_inputs
                from airflow_provider_sqb.planning.inputs.scope import scope_of
                from airflow_provider_sqb.planning.planner import make_plan
                from airflow_provider_sqb.planning.walk import draft_plan

                graph, sql, target = self._own_graph, self._warehouse.sql, self.target
                scope = scope_of(request, graph)
            if not self.offline:
                overwrite |= target.overwrite
                plan_inputs = gather_inputs(
                    self._backend, graph, scope, self.namespace, overwrite, virtual=target.virtual
                )
            elif target.virtual:
                raise UsageError("A virtual target needs its warehouse. Leave out --state, or `virtual`.")
            else:
                plan_inputs = gather_offline_inputs(self._backend, graph, scope, self.namespace, self._kinds)
        draft = draft_plan(graph, scope, plan_inputs, sql, thorough=self.offline or self.dialect is not None)
        return self._with_metrics(make_plan(draft, sql), draft), draft

    def _plan_environment(self, request: Request) -> tuple[Plan, "Draft"]:
        from airflow_provider_sqb.planning.environments.planner import EnvironmentPlanner
        from airflow_provider_sqb.planning.inputs.scope import scope_of

        scope = scope_of(request, self._own_graph)
        environment_inputs = self._environment_inputs(scope, refresh=scope.request.scope == "refresh")
        planner = EnvironmentPlanner(
            self._own_graph, scope, environment_inputs, self._warehouse.sql, self.dialect is not None
        )
        return self._with_metrics(planner.plan(), planner.in_prod), planner.outcome[0]

    def _plan_promotion(self) -> Plan:
        from airflow_provider_sqb.planning.environments.planner import EnvironmentPlanner
        from airflow_provider_sqb.planning.environments.promotion import plan_promotion
        from airflow_provider_sqb.planning.inputs.scope import scope_of

        if self.environment == PROD:
            raise UsageError("Prod is what an environment is promoted to. Name one with --env.")
        scope = scope_of(Request(), self._own_graph)
        try:
            environment_inputs = self._environment_inputs(scope, refresh=True)
            graph, sql = self._own_graph, self._warehouse.sql
            plan = plan_promotion(graph, scope, environment_inputs, sql)
            if not (
                self._metrics(graph).declared
                or any(node_state.metric for node_state in environment_inputs.prod.node_states.values())
            ):
                return plan
            return self._with_metrics(plan, EnvironmentPlanner(graph, scope, environment_inputs, sql).in_prod)
        finally:
            self._analyst.save()

    def _metrics(self, graph: "Graph") -> "Metrics":
        from airflow_provider_sqb.compiler.metrics import Metrics, compile_metrics

        if self.config.manifest:  # a folder of that name is dbt's
            return Metrics(graph, {})
        return compile_metrics(self.config.root, graph, next(iter(graph.nodes.values())).definition.dialect)

    def _with_metrics(self, plan: Plan, in_prod: "Draft") -> Plan:
        from airflow_provider_sqb.planning.metrics import with_metrics

        return with_metrics(plan, self._metrics(self._own_graph), in_prod)

    def _environment_inputs(self, scope: "Scope", *, refresh: bool) -> "EnvironmentInputs":
        from airflow_provider_sqb.observation.environment_inputs import gather_environment_inputs
        from airflow_provider_sqb.observation.inputs import gather_inputs

        if self.offline:
            raise UsageError(f"The environment `{self.environment}` needs its warehouse. Leave out --state, or --env.")
        backend, graph, target = self._backend, self._own_graph, self.target
        with self.connected():
            namespace = structs.replace(self.namespace, environment=PROD)
            prod = gather_inputs(
                backend, graph, scope, namespace, target.overwrite, virtual=target.virtual, observe=False
            )
            return gather_environment_inputs(
                backend, graph, scope, self.namespace, prod, takes_over=self._takes_over, refresh=refresh
            )

    def _scripted(self, plan: Plan, draft: "Draft", dialect: str) -> Plan:
        from airflow_provider_sqb.planning.offline.type_guesses import TypeGuesses
        from airflow_provider_sqb.planning.printed_sql.script import Script

        foreign = dialect != self._warehouse.sql.dialect
        sql = registry.warehouse_class(dialect).sql if foreign else self._warehouse.sql
        type_guesses = TypeGuesses(draft.graph, draft.plan_inputs.node_states, self._kinds)
        return Script(draft, type_guesses, sql, self.config.root, foreign).of(plan)
