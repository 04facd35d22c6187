"""Moves an idle model's marks past records that do not touch it, so that later plans need not read them again."""

from collections.abc import Iterator

from airflow_provider_sqb.plan.start_records import Advance
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.project.environments import PROD

MOST_BEHIND = 50
"""Reading this many records costs less than writing a head in every run."""


def plan_advances(draft: Draft) -> Iterator[Advance]:
    """Only in prod: an environment's logs may hold records that this very plan has yet to write."""
    plan_inputs = draft.plan_inputs
    for node in draft.scope.nodes if plan_inputs.namespace.environment == PROD else ():
        stale, built = draft.stale[node.name], plan_inputs.node_state(node.name).built
        if built and not (stale or stale.touched or node.name in draft.steps):
            inputs = (
                plan_inputs.node_state(name)
                for name in draft.ledger.live_inputs(node)
                if name not in plan_inputs.renames
            )
            positions = {
                node_state.name: node_state.seq
                for node_state in inputs
                if node_state.born <= built.input_positions.get(node_state.name, -1) < node_state.seq
            }
            if any(seq - built.input_positions[name] > MOST_BEHIND for name, seq in positions.items()):
                yield Advance(node.name, built.seq, positions)
