"""What a plan costs, and what it saves."""

from collections.abc import Mapping
from statistics import fmean

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.errors import OverBudgetError
from airflow_provider_sqb.plan.plan import Cost, Plan, Step
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.inputs.scope import Scope


def cost_of(steps: Mapping[str, Step], graph: Graph, scope: Scope, plan_inputs: PlanInputs) -> Cost:
    planned = sum(step.cost for step in steps.values())
    whole = sum(graph.nodes[name].holds_rows for name in graph.downstream(steps) & scope.selected)
    past = [node_state.built.seconds for node_state in plan_inputs.node_states.values() if node_state.built]
    usual = fmean(past) if past else 0
    seconds = sum(usual if step.seconds is None else step.seconds for step in steps.values())
    return Cost(round(planned, 6), round(whole - planned, 6), round(seconds, 3) if past else None)


def within_budget(plan: Plan, budget: float | None) -> Plan:
    if budget is not None and plan.cost.planned > budget:
        raise OverBudgetError(
            f"The plan's cost in compute units is {plan.cost.planned:g}, over the budget of {budget:g}."
            " Nothing was built. Raise the budget, or select less.",
            plan,
        )
    return plan
