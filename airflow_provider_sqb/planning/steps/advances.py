"""Moves an idle model's marks past records that do not touch it, so that later plans need not read them again."""

from collections.abc import Iterator

from airflow_provider_sqb.plan.work import Advance
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.project.environments import PROD

MOST_BEHIND = 50
"""Reading this many records costs less than writing a head in every run."""


def advances(draft: Draft) -> Iterator[Advance]:
    """Only in prod: an environment's logs may hold records that this very plan has yet to write."""
    situation = draft.situation
    for node in draft.scope.nodes if situation.namespace.environment == PROD else ():
        stale, built = draft.stale[node.name], situation.head(node.name).built
        if built and not (stale or stale.touched or node.name in draft.steps):
            inputs = (situation.head(name) for name in draft.ledger.live_inputs(node) if name not in situation.renames)
            marks = {head.name: head.seq for head in inputs if head.born <= built.marks.get(head.name, -1) < head.seq}
            if any(seq - built.marks[name] > MOST_BEHIND for name, seq in marks.items()):
                yield Advance(node.name, built.seq, marks)
