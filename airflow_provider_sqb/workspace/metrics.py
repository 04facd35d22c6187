"""What a workspace answers about metrics."""

from typing import Any

from msgspec import Struct

from airflow_provider_sqb.compiler.metrics import Metrics
from airflow_provider_sqb.project.metrics.metric import Metric


class MetricRows(Struct, frozen=True):
    name: str
    columns: tuple[str, ...]
    """The dimensions in the order asked for, then the metric."""
    rows: list[tuple[Any, ...]]
    sql: str


class MetricSummary(Struct, frozen=True, kw_only=True):
    name: str
    formula: str
    models: tuple[str, ...]
    dimensions: tuple[str, ...]
    time_dimensions: tuple[str, ...]
    """Those among them that take a grain."""
    description: str
    owner: str


def summary(metrics: Metrics, metric: Metric) -> MetricSummary:
    dimensions, formula = metrics.dimensions(metric), " / ".join(metric.ratio)
    if measure := metric.measure:
        formula = f"{measure.aggregation}({measure.expression or '*'})"
        formula += f" where {measure.filter}" * bool(measure.filter)
    return MetricSummary(
        name=metric.name,
        formula=formula,
        models=tuple(dict.fromkeys(each.model for each in metrics.measures(metric))),
        dimensions=tuple(dimensions),
        time_dimensions=tuple(name for name, each in dimensions.items() if each.time),
        description=metric.description,
        owner=metric.owner,
    )
