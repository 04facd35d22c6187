"""Refuses a plan that is too large to make, to carry or to run."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import json

from airflow_provider_sqb.errors import Diagnostic, ProjectError, SqbError
from airflow_provider_sqb.limits import MB, MOST_PLAN_BYTES, MOST_STEPS, MOST_VIEW_DEPTH, MOST_XCOM_BYTES
from airflow_provider_sqb.partitions.batches import too_many_batches
from airflow_provider_sqb.plan.plan import Step

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Node

_IN_PARTS = "Build it in parts, with --select or a DAG's `select`."


def check_views(nodes: Iterable["Node"]) -> None:
    """Raise if a chain of views and functions is too long.

    Each view accounts for all those behind it, so a chain of them costs the square of its length.
    """
    depths: dict[str, int] = {}
    for node in nodes:
        if node.holds_rows:
            continue
        depths[node.name] = 1 + max((depths.get(name, 0) for name in node.parents), default=0)
        if depths[node.name] > MOST_VIEW_DEPTH:
            message = (
                f"`{node.name}` ends a chain of over {MOST_VIEW_DEPTH} views and functions that read each other."
                " Make a view in it `materialized table`."
            )
            raise ProjectError([node.diagnostic(0, message)])


class Sizes:
    """Adds up the steps so far, so that planning stops as soon as they are too much."""

    def __init__(self) -> None:
        self._steps = 0
        self._bytes = 0

    def add(self, step: Step) -> None:
        """Count a step, and raise if it or the plan is now over a limit."""
        self._steps += 1
        self._bytes += len(json.encode(step))
        if self._steps > MOST_STEPS:
            raise SqbError(f"The plan has over {MOST_STEPS:,} steps. {_IN_PARTS}")
        if self._bytes > MOST_PLAN_BYTES:
            raise SqbError(f"The plan passes {MOST_PLAN_BYTES // MB} MB at the step of {step.work.path}. {_IN_PARTS}")
        if cause := too_many_batches(step.batches or 0):
            raise ProjectError([Diagnostic(step.work.path, 1, f"`{step.name}` {cause}")])


def check_deliverable(steps: Iterable[Step]) -> None:
    """Raise if a step is too large for an XCom. Airflow's API gives up on one that takes it over a few seconds."""
    for step in steps:
        size = len(json.encode(step))
        if size > MOST_XCOM_BYTES:
            message = (
                f"The step of `{step.name}` takes {size / MB:,.0f} MB, and XCom may carry {MOST_XCOM_BYTES // MB} MB."
                " Split the model, or move its rows of constants into a seed."
            )
            raise ProjectError([Diagnostic(step.work.path, step.work.line, message)])
