"""How the metrics differ from those on record, and what a plan's new code does to them."""

from collections.abc import Iterator
from functools import cached_property

from msgspec import structs

from airflow_provider_sqb.analysis.flows import ALL, Lineage
from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.compiler.metrics import Metrics
from airflow_provider_sqb.errors import Diagnostic, ProjectError, did_you_mean
from airflow_provider_sqb.plan.metric_work import MetricChange
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.planning.inputs.columns import Shape
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.project.metrics.metric import Measure, Metric

Changed = dict[str, set[str] | None]
"""By the step that changes them, some columns of one model. None stands for its rows."""


def with_metrics(plan: Plan, metrics: Metrics, draft: Draft) -> Plan:
    """`draft` is prod's, for an environment too, which records none. Raises if a metric would not run."""
    planner = _MetricPlanner(metrics, draft)
    if found := list(planner.diagnostics()):
        raise ProjectError(found)
    edits = planner.edits() if plan.environment == PROD else {}
    return structs.replace(
        plan, metrics=planner.changes(), start_records=structs.replace(plan.start_records, metrics=edits)
    )


class _MetricPlanner:
    def __init__(self, metrics: Metrics, draft: Draft) -> None:
        self._metrics, self._draft, self._graph = metrics, draft, draft.graph
        self._old = {
            node_state.metric.name: node_state.metric
            for node_state in draft.plan_inputs.node_states.values()
            if node_state.metric
        }
        everything = (each.metric for each in metrics.declared.values())
        self._new = {each.name: each for each in everything if any(map(self._in_scope, metrics.measures(each)))}
        gone = (each for name, each in sorted(self._old.items()) if name not in metrics.declared)
        self._removed = [each.name for each in gone if not each.measure or self._in_scope(each.measure)]

    def _in_scope(self, measure: Measure) -> bool:
        known = measure.model in self._graph.nodes
        return not known or not self._draft.scope.selected.isdisjoint(self._graph.behind([measure.model]))

    def edits(self) -> dict[str, Metric | None]:
        edited = {name: metric for name, metric in self._new.items() if metric != self._old.get(name)}
        return {**edited, **dict.fromkeys(self._removed)}

    def changes(self) -> tuple[MetricChange, ...]:
        found: dict[str, MetricChange] = {}
        for name, metric in self._new.items():
            if change := self._change(metric, [found[part] for part in metric.ratio if part in found]):
                found[name] = change
        return (*found.values(), *(MetricChange(name, "removed") for name in self._removed))

    def _change(self, new: Metric, parts: list[MetricChange]) -> MetricChange | None:
        if (old := self._old.get(new.name)) is None:
            return MetricChange(new.name, "added")
        causes = list(self._impacts(new.measure)) if new.measure else []
        because_of = {origin for origin, _ in causes}.union(*(part.because_of for part in parts))
        because_of |= {part.name for part in parts if part.change == "directly_modified"}
        via = {column for _, column in causes}.union(*(part.via for part in parts))
        reached = tuple(sorted(because_of)), tuple(sorted(via))
        if old != new and (keys := _differing(self._meaning(old), self._meaning(new))):
            return MetricChange(new.name, "directly_modified", keys, *reached)
        if because_of:
            return MetricChange(new.name, "indirectly_impacted", (), *reached)
        keys = _differing(_metadata(old), _metadata(new))
        return MetricChange(new.name, "metadata_only", keys) if keys else None

    def _meaning(self, metric: Metric) -> dict[str, object]:
        """Both sides go through today's analysis, so neither layout nor an upgrade counts."""
        if not (measure := metric.measure):
            return dict(zip(("numerator", "denominator"), metric.ratio, strict=True))
        found: dict[str, object] = {"model": measure.model, "aggregation": measure.aggregation}
        for keys, text in measure.texts.items():
            skeleton = self._graph.analyst.facts(self._metrics.probe(text, measure).sql, measure.dialect).skeleton
            found[".".join(keys)] = (skeleton, keys[0] == "dimensions" and measure.dimensions[keys[1]].time)
        return found

    def _impacts(self, measure: Measure) -> Iterator[tuple[str, str]]:
        """Each step whose code reaches it, with what it reads that changes."""
        model = measure.model
        for origin, columns in self._changed.get(model, {}).items():
            if columns is None:
                yield origin, model
                continue
            for text in measure.texts.values():
                lineage = self._lineage(text, measure)
                read = lineage.read_from(model)
                touched = columns if lineage.opaque or ALL in read else columns & read
                yield from ((origin, f"{model}.{column}") for column in touched)

    @cached_property
    def _models(self) -> set[str]:
        return {metric.measure.model for metric in self._new.values() if metric.measure}

    @cached_property
    def _changed(self) -> dict[str, Changed]:
        """A table's step knows all that reaches it. A view has none for what only passes through."""
        found: dict[str, Changed] = {}
        behind = self._graph.behind(self._models)
        for node in (node for name, node in self._graph.nodes.items() if name in behind):
            found[node.name] = {}
            for origin, columns in self._arriving(node, found):
                known = found[node.name].get(origin, set())
                found[node.name][origin] = None if known is None or columns is None else known | columns
        return found

    def _arriving(self, node: Node, found: dict[str, Changed]) -> Iterator[tuple[str, set[str] | None]]:
        step = self._draft.steps.get(node.name)
        for change in step.work.changes if step else ():
            if change and change.cause == "code":
                yield node.name, None if change.columns is None else set(change.columns)
        for parent in () if node.holds_rows else node.parents:
            for origin, columns in found[parent].items():
                if (reached := self._draft.columns.lineage(node).reach(parent, columns)) != set():
                    yield origin, reached

    @cached_property
    def _shapes(self) -> dict[str, Shape]:
        """With those of first builds, which planning has no need to foresee."""
        columns, found = self._draft.columns, dict[str, Shape]()
        unknown = self._graph.upstream(name for name in self._models if columns.of(name) is None)
        for name, node in self._graph.nodes.items():
            if name in unknown and name in self._draft.steps and columns.present(name) is None:
                inputs = {each: found.get(each) or shape for each, shape in columns.read_by(node).items()}
                found[name] = columns.lineage_of(node.definition, inputs).names
        return {name: columns.of(name) or found.get(name) for name in self._models}

    def _lineage(self, text: str, measure: Measure) -> Lineage:
        probe = self._metrics.probe(text, measure)
        return self._draft.columns.lineage_of(probe, {measure.model: self._shapes[measure.model]})

    def diagnostics(self) -> Iterator[Diagnostic]:
        for name, metric in self._new.items():
            if not (measure := metric.measure):
                continue
            edited = metric != self._old.get(name)
            if flaws := list(self._metrics.flaws(name) if edited else ()):
                yield from flaws
            elif (edited or self._is_rebuilt(measure.model)) and not self._awaits_edit(measure.model):
                yield from self._missing_columns(name, measure)

    def _is_rebuilt(self, model: str) -> bool:
        return not self._draft.steps.keys().isdisjoint(self._graph.behind([model]))

    def _awaits_edit(self, model: str) -> bool:
        """An edit that this plan leaves for later may yet bring a column."""
        stale = self._draft.stale.get(model)
        return model not in self._draft.steps and (stale is None or "code" in stale.causes)

    def _missing_columns(self, name: str, measure: Measure) -> Iterator[Diagnostic]:
        model, fold = measure.model, self._draft.columns.fold
        had, has = set(map(fold, self._draft.columns.present(model) or ())), self._shapes[model]
        for keys, text in measure.texts.items() if has else ():
            for _, column, _ in self._lineage(text, measure).unresolved:
                who = f"The dimension `{keys[1]}`" if keys[0] == "dimensions" else f"The metric `{name}`"
                cause = "no longer has. Keep it, or stop reading it."
                if column not in had:
                    cause = f"does not have. {did_you_mean(column, has or (), 'Add it there, or fix the name.')}"
                message = f"{who} reads `{model}.{column}`, which `{model}` {cause}"
                yield self._metrics.declared[name].diagnostic(keys, message)


def _metadata(metric: Metric) -> dict[str, object]:
    dimensions = metric.measure.dimensions if metric.measure else {}
    described = {f"dimensions.{name}": each.description for name, each in dimensions.items()}
    return {"description": metric.description, "owner": metric.owner, **described}


def _differing(old: dict[str, object], new: dict[str, object]) -> tuple[str, ...]:
    return tuple(key for key in new | old if old.get(key) != new.get(key))
