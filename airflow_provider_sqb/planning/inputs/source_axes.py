"""How each source is partitioned: as declared, or as the partitioned models that read it imply."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from airflow_provider_sqb.compiler.graph import Graph, Node, Source
from airflow_provider_sqb.partitions.axis import Axis, kind_of
from airflow_provider_sqb.planning.inputs.columns import Columns
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.warehouses.sql.statements import Statements

_FINEST_FIRST = ("hour", "day", "week", "month")


class _Use(NamedTuple):
    name: str
    column: str
    grain: str
    timezone: str


def source_axes(graph: Graph, plan_inputs: PlanInputs, sql: Statements) -> dict[str, Axis]:
    """From the whole project, so that every selection sees a source in the same way."""
    partitioned = [node for node in graph.nodes.values() if node.settings.partitioned]
    columns, upstream = Columns(graph, plan_inputs, sql), graph.upstream(node.name for node in partitioned)
    for node in graph.nodes.values():
        if node.name in upstream and (columns.present(node.name) is None or columns.lineage(node).complete):
            columns.foresee(node)
    uses: dict[str, list[_Use]] = {name: [] for name in graph.sources}
    for use in (use for node in partitioned for use in _uses(node, graph, columns)):
        uses[use.name].append(use)
    return {
        name: axis
        for name, source in graph.sources.items()
        if (axis := _axis(source, uses[name], plan_inputs, columns))
    }


def _uses(node: Node, graph: Graph, columns: Columns) -> Iterator[_Use]:
    """Follows a model's partition column back through views and tables."""
    settings = node.settings
    own = _Use(
        node.name, columns.fold(settings.partition_column or ""), settings.grain or "", settings.timezone or "UTC"
    )
    seen, queue = set[_Use](), [*_before(own, graph, columns), *(own._replace(name=name) for name in node.windows)]
    while queue:
        use = queue.pop()
        if use.name in graph.sources:
            yield use
        elif use not in seen and not graph.nodes[use.name].settings.keeps_rows:
            seen.add(use)
            queue += _before(use, graph, columns)


def _before(use: _Use, graph: Graph, columns: Columns) -> Iterator[_Use]:
    ties = columns.lineage(graph.nodes[use.name]).ties
    for tie in ties.get(use.column) or ties.get(use.column.lower(), ()):
        timezone = use.timezone
        for name, _, argument in (step.partition(" ") for step in reversed(tie.path)):
            timezone = argument if name == "zone" else "UTC" if name == "floor" else timezone
        yield _Use(tie.input, tie.column, use.grain, timezone)


def _axis(source: Source, uses: list[_Use], plan_inputs: PlanInputs, columns: Columns) -> Axis | None:
    entry = plan_inputs.catalog.get(source.relation) if source.relation else None
    known = {columns.fold(column.name): column for column in entry.columns} if entry else {}
    votes = Counter(use.column for use in sorted(uses) if use.column in known)
    last = plan_inputs.node_state(source.name).snapshot
    if last and last.axis and (recorded := columns.fold(last.axis.column)) in votes:
        votes = Counter([recorded])  # another column would forget which partitions have expired
    name = source.settings.partition_column or next((name for name, _ in votes.most_common(1)), "")
    column = known.get(columns.fold(name)) or known.get(name.lower())
    if column is None or (kind := kind_of(column.type)) is None:
        return None
    uses = [use for use in uses if use.column == columns.fold(column.name)] or uses
    grains, zones = {use.grain for use in uses}, {use.timezone for use in uses}
    if steps := [int(grain) for grain in grains if grain.isdigit()]:
        return Axis(column.name, kind, math.gcd(*steps)) if kind == "number" else None
    if kind == "number" and not grains:
        return None
    if kind == "text":
        return Axis(column.name, kind, next((grain for grain in _FINEST_FIRST if grain in grains), "day"))
    hourly = kind in ("timestamp", "zoned") and ("hour" in grains or len(zones) > 1)
    return Axis.make(column.name, kind, "hour" if hourly else "day", min(zones) if len(zones) == 1 else None)
