"""The public API. The command line and the Airflow operators both call this and nothing deeper.

Imports are late, so that reading a project's graph loads no database or SQL library.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from msgspec import structs

from airflow_provider_sqb.analysis.flows import Lineage
from airflow_provider_sqb.compiler.render import render, unrenderable
from airflow_provider_sqb.errors import ProjectError, StateMovedError, UsageError, WarehouseError
from airflow_provider_sqb.execution.results import Listener, RunResult
from airflow_provider_sqb.plan.plan import Cost, Plan
from airflow_provider_sqb.plan.request import Request, Restatement
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.state.records import Namespace, Record
from airflow_provider_sqb.warehouses import registry
from airflow_provider_sqb.workspace.planner import Planner

if TYPE_CHECKING:
    from airflow_provider_sqb.execution.environments.diff import Diff
    from airflow_provider_sqb.planning.environments.garbage import Collected
    from airflow_provider_sqb.planning.staleness.freshness import SourceStatus
    from airflow_provider_sqb.planning.staleness.status import ModelStatus
    from airflow_provider_sqb.warehouses.transaction import Transaction
    from airflow_provider_sqb.workspace.metrics import MetricRows, MetricSummary


class Workspace(Planner):
    """A project and its target. It reads the project's files once, when they are first needed.

    `url` or `conn_id`, and `state` or `state_conn_id`, override the target's. `connect` turns an id into a connection.
    Each call opens the warehouse and releases it again, unless it is made inside `connected()`.

    `environment` defaults to SQB_CHANGE_SET, then to the git branch under `git_sync`, then to prod. With a `branch`,
    the workspace is in an environment of that name, which starts with the other's builds.

    With a `dialect`, each step's `sql` is in it, and is enough to build from nothing. `offline` opens no warehouse:
    plans rest on `state` and the declared sources, and can be committed but not run.
    """

    def fingerprints(self) -> dict[str, str]:
        """A hash of each model's query, function's body and seed's contents."""
        return {name: node.fingerprint for name, node in self._graph(self._likely_dialect()).nodes.items()}

    def lineages(self) -> dict[str, Lineage]:
        """Each model's lineage, without a warehouse: a source has the columns that sqb.toml declares, if any."""
        graph, sql = self._graph(self._likely_dialect()), registry.warehouse_class(self._likely_dialect()).sql
        columns = {name: source.settings.columns for name, source in graph.sources.items()}
        found, traits = {}, sql.traits
        for name, node in graph.nodes.items():
            found[name] = self._analyst.lineage(
                node.definition, {n: columns[n] for n in node.parents + node.sources}, traits
            )
            columns[name] = found[name].names
        self._analyst.save()
        return found

    def compile(self) -> dict[str, str]:
        """Each model's query as it would run. Also writes the analysis cache into the project folder."""
        graph, sql = self._graph(self._likely_dialect()), registry.warehouse_class(self._likely_dialect()).sql
        graph.analyst.bake()
        try:
            return {name: render(node, graph, sql) for name, node in graph.nodes.items()}
        except ProjectError:
            raise ProjectError(unrenderable(graph.nodes.values(), graph, sql)) from None

    def plan(self, request: Request | None = None) -> Plan:
        """What `run` would do. It writes nothing."""
        return self._plan(request or Request())[0]

    def prepare(self, request: Request | None = None) -> Plan:
        """Plans, and records the snapshots that the plan rests on. Any process can then run its document."""
        from airflow_provider_sqb.execution.commit import start_offline
        from airflow_provider_sqb.execution.start import start

        with self.connected():
            plan = self.plan(request)
            started = (start_offline if self.offline else start)(self._backend, plan)
        if not self.dialect:
            return started
        # Whoever runs its SQL guards the commit with this version, so it counts what has just been recorded.
        return structs.replace(started, state_version=plan.state_version + plan.start_records.records)

    def run(self, plan: Plan, *, threads: int | None = None, listener: Listener | None = None) -> RunResult:
        """Runs a plan, or a part of one. Failed steps are in the result. An interruption cancels what runs."""
        from airflow_provider_sqb.execution.checkpoint.metrics import record_metrics
        from airflow_provider_sqb.execution.runner import run_plan
        from airflow_provider_sqb.execution.start import start

        if self.offline:
            from airflow_provider_sqb.warehouses.engines.absent import refuse

            refuse()
        if threads is not None and threads < 1:
            raise UsageError("A run needs at least one thread.")
        threads, listener = threads or min(4, os.cpu_count() or 1), listener or Listener()
        with self.connected():
            started = start(self._backend, plan)
            if plan.promotes:
                from airflow_provider_sqb.execution.environments.promotion import promote

                result = promote(self._backend, started, plan.promotes, threads, listener)
                if plan.start_records.metrics and all(
                    each.status not in ("failed", "blocked") for each in result.outcomes
                ):
                    self._backend.with_store(
                        plan.namespace, lambda store: record_metrics(store, plan.start_records.metrics)
                    )
                return result
            return run_plan(self._backend, started, threads, listener, self.replan)

    def auditing(self, request: Request | None = None) -> Plan:
        """A plan that builds nothing, and runs every audit of the selected models that are built. `run` it."""
        from airflow_provider_sqb.planning.inputs.ledger import Ledger
        from airflow_provider_sqb.planning.steps.audits import AuditPlanner

        request, sql = request or Request(), self._warehouse.sql
        plan, draft = self._plan(Request(select=request.select, exclude=request.exclude))
        plan_inputs = replace(draft.plan_inputs, observations={})
        ledger = Ledger(draft.graph, plan_inputs, (), sql.traits.fold)
        audits = tuple(AuditPlanner(draft.graph, draft.scope, plan_inputs, ledger, {}, sql, {}).due(every=True))
        pending = structs.replace(plan.start_records, new_snapshots=(), amendments=(), metrics={})
        return structs.replace(
            plan,
            models=(),
            audits=audits,
            metrics=(),
            metadata_only=(),
            warnings=(),
            cost=Cost(),
            start_records=pending,
        )

    def promotion(self) -> Plan:
        """Prod's plan, with each step taking this environment's table. It writes nothing: `run` it to promote.

        Raises `StateMovedError` if prod, a source or the project has moved since the environment was built.
        """
        return self._plan_promotion()

    def diff(self, request: Request | None = None, *, samples: int = 5) -> "Diff":
        """How the selected models of this environment, as they are built, differ from prod's."""
        from airflow_provider_sqb.execution.environments.diff import Differ

        graph = self._own_graph
        names = (
            graph.select(request.select, request.exclude) if request and (request.select or request.exclude) else None
        )
        with self.connected():
            return Differ(self._backend, self.namespace, graph, max(int(samples), 0)).diff(names)

    def gc(
        self,
        *,
        ttl: timedelta = timedelta(days=7),
        drop: Sequence[str] = (),
        removed: bool = False,
        dry_run: bool = False,
    ) -> "Collected":
        """Drops the environments that have not run, and the versions that have not served, for `ttl`.

        `drop` names environments to go however young they are. `removed` also drops prod's models that the project no
        longer has.
        """
        from airflow_provider_sqb.execution.environments.gc import Collector

        if removed and self.environment != PROD:
            raise UsageError(f"These files are those of `{self.environment}`, so they cannot say what prod may drop.")
        nodes = self._own_graph.nodes.values() if removed else None
        models = (
            None if nodes is None else {name for node in nodes for name in (node.name, *node.settings.migrate_from)}
        )
        sources = [each.relation for each in self._own_graph.sources.values() if each.relation] if removed else []
        with self.connected():
            prod = Namespace(self.config.name, self.target.schema)
            return Collector(self._backend, prod, ttl, drop, models, sources).collect(dry_run=dry_run)

    def restating(self, restatement: Restatement) -> Request:
        """A request for what is restated and everything downstream. Preparing or running it records the debt."""
        from airflow_provider_sqb.planning.inputs.restatements import restated_names

        if not restatement.models:
            return Request(restate=restatement)
        graph = self.graph
        names = restated_names(restatement, graph)
        first = {reader for name in names for reader in ([name] if name in graph.nodes else graph.children[name])}
        return Request(select=tuple(sorted(graph.downstream(first))), restate=restatement)

    def commit(
        self, request: Request | None = None, *, expect_version: int | None = None, expect_inputs: str | None = None
    ) -> Plan:
        """Records a plan as done, because its SQL was run elsewhere. The guards are fields of that earlier plan."""
        from airflow_provider_sqb.execution.checkpoint.findings import foreseen_findings
        from airflow_provider_sqb.execution.commit import check_version, commit_plan
        from airflow_provider_sqb.planning.offline.type_guesses import TypeGuesses

        with self.connected():
            plan, draft = self._plan(request or Request(), overwrite=True)
            check_version(plan.state_version, expect_version)
            if expect_inputs not in (None, plan.inputs_version):
                raise StateMovedError("State moved: a model or a source has changed since that plan. Plan again.")
            found = None
            if self.offline:
                type_guesses = TypeGuesses(draft.graph, draft.plan_inputs.node_states, self._kinds)
                found = [foreseen_findings(step.name, draft, type_guesses) for step in plan.models]
            return commit_plan(self._backend, plan, found, expect_version)

    def replan(self, plan: Plan) -> Plan:
        """The same steps against today's state and under the same id, for when state moved under them."""
        from airflow_provider_sqb.execution.checkpoint.progress import settle

        graph = self._own_graph
        for step in plan.models:
            node = graph.nodes.get(step.name)
            if (
                not node
                or plan.namespace != self.namespace
                or not graph.analyst.same(step.work.definition, node.definition)
            ):
                raise StateMovedError(f"State moved, and `{step.name}` has changed since this plan. Start a new run.")
        names = tuple(step.name for step in plan.models)
        with self.connected():
            fresh = self.prepare(structs.replace(plan.options, select=names, observe_upstream=False)) if names else plan
            needless = sorted(set(names) - {step.name for step in fresh.models})
            self._backend.with_store(plan.namespace, lambda store: settle(store, plan.plan_id, needless))
        awaited = {step.name: step.work.awaits for step in plan.models}
        steps = (structs.replace(s, work=structs.replace(s.work, awaits=awaited[s.name])) for s in fresh.models)
        return structs.replace(fresh, plan_id=plan.plan_id, models=tuple(steps), audits=plan.audits)

    def unfinished(self, plan: Plan) -> list[str]:
        """The planned steps that state does not show as done."""
        from airflow_provider_sqb.execution.checkpoint.progress import unfinished

        return (
            self._backend.with_store(plan.namespace, lambda store: unfinished(store, plan))
            if plan.models or plan.audits
            else []
        )

    def status(self, request: Request | None = None) -> list["ModelStatus"]:
        from airflow_provider_sqb.planning.staleness.status import statuses

        request = request or Request()
        graph = self._own_graph
        names = graph.select(request.select, request.exclude)
        plan, draft = self._plan(Request(select=tuple(f"+{name}" for name in names) if request != Request() else ()))
        return statuses(draft.graph, names, draft.plan_inputs, plan)

    def freshness(
        self, sources: Sequence[str] = (), request: Request | None = None, *, remember: bool = False
    ) -> list["SourceStatus"]:
        """Whether sources, by name or glob, have moved past the selected models. By default all that those read.

        It writes nothing, except that `remember` notes when a move inside `lag_tolerance` was first seen.
        """
        from airflow_provider_sqb.execution import start
        from airflow_provider_sqb.observation.inputs import gather_inputs
        from airflow_provider_sqb.planning.inputs.scope import scope_of
        from airflow_provider_sqb.planning.staleness.freshness import freshness, sources_named

        graph = self._own_graph
        scope = scope_of(request or Request(), graph)
        names = sources_named(sources, graph, scope)
        with self.connected():
            plan_inputs = gather_inputs(self._backend, graph, scope, self.namespace, overwrite=False, only=names)
            found, waiting = freshness(names, graph, scope, plan_inputs, self._warehouse.sql)
            start.remember(self._backend, self.namespace, waiting if remember else ())
        self._analyst.save()
        return found

    def history(self, name: str | None = None, *, limit: int = 50) -> list[Record]:
        """The newest records, of one model or source or of all."""
        return self._backend.for_reading().with_store(
            self.namespace, lambda store: store.history(name, limit) if store.exists() else []
        )

    def metrics(self) -> list["MetricSummary"]:
        """Every measure and ratio. It needs no connection."""
        from airflow_provider_sqb.workspace.metrics import summary

        metrics = self._metrics(self.graph)
        return [summary(metrics, each.metric) for _, each in sorted(metrics.declared.items())]

    def metric_sql(self, name: str, by: Sequence[str] = (), *, limit: int | None = None) -> str:
        """The query that `metric` runs. It needs no connection."""
        from airflow_provider_sqb.compiler.metric_query import MetricQuery

        sql = registry.warehouse_class(self.dialect or self._likely_dialect()).sql
        return MetricQuery(self._metrics(self.graph), name, by, sql, self.environment).text(limit)

    def metric(self, name: str, by: Sequence[str] = (), *, limit: int | None = None) -> "MetricRows":
        """A metric over this environment's models as they are built. Each of `by` is `dimension[:grain]`."""
        from airflow_provider_sqb.compiler.metric_query import MetricQuery
        from airflow_provider_sqb.workspace.metrics import MetricRows

        sql = self._warehouse.sql
        query = MetricQuery(self._metrics(self._graph(sql.dialect, read_seeds=False)), name, by, sql, self.environment)
        text = query.text(limit)
        try:
            return MetricRows(query.metric.name, query.columns, self.query(text)[1], text)
        except WarehouseError as error:
            remedy = "" if error.retryable else "\nCheck its SQL, and that its model is built: `sqb plan` tells."
            raise type(error)(f"The metric `{query.metric.name}` failed: {error}{remedy}") from None

    def query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Runs SQL on the warehouse and commits it. Returns its column names and rows."""

        def fetch(tx: "Transaction") -> tuple[list[str], list[tuple[Any, ...]]]:
            result = tx.execute(sql)
            return (list(result.keys()), list(map(tuple, result))) if result.returns_rows else ([], [])

        return self._warehouse.atomically(fetch)
