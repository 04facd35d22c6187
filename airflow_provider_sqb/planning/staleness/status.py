"""Where each model stands."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.partitions.keys import key_ranges
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.state.records import Built


class ModelStatus(Struct, frozen=True, kw_only=True):
    name: str
    materialized: str
    relation: str
    state: Literal["fresh", "stale", "unbuilt", "removed"]
    why: str | None = None
    built_at: datetime | None = None
    rows: int | None = None
    outdated: tuple[str, ...] = ()
    """Sentences on the history that its replay keys kept from later changes."""


def statuses(graph: Graph, names: list[str], plan_inputs: PlanInputs, plan: Plan) -> list[ModelStatus]:
    steps, found = {step.name: step for step in plan.models}, []
    for name in (*names, *plan.removed):
        node, step, built = graph.nodes.get(name), steps.get(name), plan_inputs.node_state(name).built
        found.append(
            ModelStatus(
                name=name,
                materialized=node.materialized if node else built.materialized if built else "",
                relation=str(node.relation if node else built and built.relation),
                state="removed" if not node else "unbuilt" if not built else "stale" if step else "fresh",
                why=step.why if step else None,
                built_at=built.at if built else None,
                rows=built.rows if built else None,
                outdated=tuple(_outdated(built)) if built else (),
            )
        )
    return found


def _outdated(built: Built) -> Iterator[str]:
    if built.axis and built.extent:
        held = Spans.between(built.extent[0], built.extent[1] + 1)
        for each in built.outdated:
            if spans := each.spans & held:
                yield f"{built.axis.column} {', '.join(key_ranges(spans, built.axis))}: built from {each.built_by}"
