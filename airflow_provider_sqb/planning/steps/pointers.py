"""The views that must be made or dropped, though their models need no step."""

from collections.abc import Iterator, Mapping

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.plan.work import Pointer
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.environments import Shown
from airflow_provider_sqb.state.records import Head


def pointers(draft: Draft, prods: Mapping[str, Head]) -> Iterator[Pointer]:
    situation = draft.situation
    for name, node in draft.graph.nodes.items():
        head, entry = situation.head(name), situation.entry(node)
        wanted = shown(head, node.relation, prods.get(name)) if situation.last_built(node) else None
        # A step makes its own. But until it has, readers must find what state says is there.
        if name in draft.steps and not (head.borrowed and head.shown):
            continue
        if (wanted != head.shown and (wanted or head.borrowed)) or (wanted and not (entry and entry.usable)):
            yield Pointer(name, head.built.seq if head.built else 0, wanted)
    for name, head in situation.heads.items():
        if head.fork and head.shown and name not in draft.graph.nodes:
            yield Pointer(name, head.built.seq if head.built else 0, None)


def shown(head: Head, view: Relation, prod: Head | None) -> Shown | None:
    built = head.built
    if built is None or built.materialized == "function" or built.action or not (built.versioned or head.borrowed):
        return None
    table = prod.shown.view if head.borrowed and prod and prod.shown else built.relation
    return Shown(view, table, digest(built.columns))
