"""Makes a plan and writes it to state: as started, as planned again, or as done elsewhere."""

from msgspec import structs

from airflow_provider_sqb.errors import StateMovedError
from airflow_provider_sqb.execution.checkpoint.findings import guess_findings
from airflow_provider_sqb.execution.checkpoint.progress import settle
from airflow_provider_sqb.execution.commit import check_version, commit_plan, start_offline
from airflow_provider_sqb.execution.start import start
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.plan.request import Request
from airflow_provider_sqb.planning.unguarded_commit import limit_to_recorded_inputs
from airflow_provider_sqb.workspace.connections import Connections
from airflow_provider_sqb.workspace.environment import EnvironmentChoice
from airflow_provider_sqb.workspace.plans.planner import Planner


class Recorder:
    """Plans and records without releasing the warehouse in between. It builds no model."""

    def __init__(self, planner: Planner, connections: Connections, environment: EnvironmentChoice) -> None:
        self._planner = planner
        self._connections = connections
        self._environment = environment

    def prepare(self, request: Request) -> Plan:
        """Plans a request, and records the snapshots that the plan rests on."""
        backend = self._connections.backend
        with backend.connected():
            plan, _ = self._planner.plan(request)
            started = start_offline(backend, plan) if self._connections.offline else start(backend, plan)
        if not self._connections.printed_dialect:
            return started
        # Whoever runs the printed SQL guards the commit with this version, so it counts what has just been recorded.
        return structs.replace(started, state_version=plan.state_version + plan.start_records.records)

    def commit(self, request: Request, *, expect_version: int | None, expect_inputs: str | None) -> Plan:
        """Plans a request and records it as done. Raises `StateMovedError` if a guard no longer holds."""
        backend = self._connections.backend
        with backend.connected():
            plan, draft = self._planner.plan(request, overwrite=True)
            check_version(plan.state_version, expect_version)
            if expect_inputs is not None and expect_inputs != plan.inputs_version:
                raise StateMovedError("State moved: a model or a source has changed since that plan. Plan again.")
            findings = None
            if self._connections.offline:
                type_guesses = self._planner.guess_types(draft)
                findings = [guess_findings(step.name, draft, type_guesses) for step in plan.models]
            elif expect_inputs is None:
                plan = limit_to_recorded_inputs(plan, draft)
            return commit_plan(backend, plan, findings, expect_version)

    def replan(self, plan: Plan) -> Plan:
        """Plans the same steps again under the same id, and records as settled those that are no longer needed."""
        self._require_same_models(plan)
        names = tuple(step.name for step in plan.models)
        backend = self._connections.backend
        with backend.connected():
            fresh = plan
            if names:
                fresh = self.prepare(structs.replace(plan.options, select=names, observe_upstream=False))
            needless = sorted(set(names) - {step.name for step in fresh.models})
            backend.with_store(plan.namespace, lambda store: settle(store, plan.plan_id, needless))
        awaited = {step.name: step.work.awaits for step in plan.models}
        steps = []
        for step in fresh.models:
            work = structs.replace(step.work, awaits=awaited[step.name])
            steps.append(structs.replace(step, work=work))
        return structs.replace(fresh, plan_id=plan.plan_id, models=tuple(steps), audits=plan.audits)

    def _require_same_models(self, plan: Plan) -> None:
        """Raises `StateMovedError` unless this workspace defines each planned model as the plan does."""
        graph = self._connections.compile_graph()
        for step in plan.models:
            node = graph.nodes.get(step.name)
            if (
                node is None
                or plan.namespace != self._environment.namespace
                or not graph.analyst.same(step.work.definition, node.definition)
            ):
                raise StateMovedError(f"State moved, and `{step.name}` has changed since this plan. Start a new run.")
