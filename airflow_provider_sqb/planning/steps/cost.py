"""What a plan costs, and what it saves."""

from collections.abc import Mapping
from statistics import fmean

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.errors import OverBudgetError
from airflow_provider_sqb.plan.plan import Cost, Plan, Step
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.inputs.scope import Scope


def estimate_cost(steps: Mapping[str, Step], graph: Graph, scope: Scope, plan_inputs: PlanInputs) -> Cost:
    """Return what the steps cost, and what they save against rebuilding every selected table downstream."""
    planned = sum(step.cost for step in steps.values())
    downstream = graph.downstream(steps) & scope.selected
    tables = sum(1 for name in downstream if graph.nodes[name].holds_rows)
    return Cost(
        planned=round(planned, 6), avoided=round(tables - planned, 6), seconds=_estimate_seconds(steps, plan_inputs)
    )


def _estimate_seconds(steps: Mapping[str, Step], plan_inputs: PlanInputs) -> float | None:
    past = [node_state.built.seconds for node_state in plan_inputs.node_states.values() if node_state.built]
    if not past:
        return None
    average = fmean(past)
    seconds = sum(average if step.seconds is None else step.seconds for step in steps.values())
    return round(seconds, 3)


def enforce_budget(plan: Plan, budget: float | None) -> Plan:
    """Return the plan, or raise `OverBudgetError` if it costs more than the budget."""
    if budget is not None and plan.cost.planned > budget:
        raise OverBudgetError(
            f"The plan's cost in compute units is {plan.cost.planned:g}, over the budget of {budget:g}."
            " Nothing was built. Raise the budget, or select less.",
            plan,
        )
    return plan
