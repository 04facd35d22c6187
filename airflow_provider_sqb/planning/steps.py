"""Turns a stale model into a step."""

from dataclasses import dataclass
from difflib import unified_diff

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.compiler.render import render
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.planning.ledger import Ledger
from airflow_provider_sqb.planning.plan import Reason, Sql, Step
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.planning.staleness import Staleness
from airflow_provider_sqb.planning.work import Mark, Work
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.warehouses.catalog import Kind
from airflow_provider_sqb.warehouses.statements import Statements


@dataclass(frozen=True)
class StepMaker:
    graph: Graph
    situation: Situation
    ledger: Ledger
    sql: Statements

    def step(self, node: Node, stale: Staleness, *, recreate: bool) -> Step:
        work = self._work(node, stale, recreate)
        kind: Kind = "view" if node.is_view else "table"
        reshaped = recreate or any(change.cause == "code" for change in work.changes)
        statements = self.sql.replace(kind, work.relation, work.query, work.found, reshaped)
        return Step(
            name=node.name,
            materialized=node.materialized,
            reason=self._reason(stale),
            category="breaking" if stale.own == "query_changed" else None,
            action=f"{'replace' if work.found else 'create'}_{kind}",
            because_of=tuple(sorted(set(stale.because_of))),
            cost=0 if node.is_view else 1,
            relation=str(node.relation),
            diff=_diff(stale.old.sql, node.sql) if stale.old and stale.own == "query_changed" else None,
            notes=tuple(stale.notes),
            sql=Sql(self.sql.dialect, tuple(statements), self.sql.atomic),
            work=work,
        )

    def _reason(self, stale: Staleness) -> Reason:
        if stale.own or not stale.because_of:
            return stale.own or "run_despite_unchanged"
        return "upstream_changed" if any(name in self.graph.nodes for name in stale.because_of) else "source_changed"

    def _work(self, node: Node, stale: Staleness, recreate: bool) -> Work:
        head, entry = self.situation.head(node.name), self.situation.catalog.get(node.relation)
        inputs, sightings = self.ledger.live_inputs(node), self.situation.sightings
        settles = tuple(owed.seq for owed in head.owed)
        versions = {name: self.ledger.version(name) for name in inputs}
        key = digest(node.name, head.version, node.definition, versions, settles, recreate)
        return Work(
            mark=Mark(head.seq, key),
            base=head.built.seq if head.built else 0,
            place=node.place(),
            definition=node.definition,
            relation=node.relation,
            query=render(node, self.graph, self.sql),
            found=entry.kind if entry else None,
            recreate=recreate,
            inputs={name: self.ledger.mark(name) for name in inputs},
            sources={
                name: sightings[name].probe if name in sightings and not node.is_view else None
                for name in inputs
                if name not in self.graph.nodes
            },
            changes=merged(stale.changes) if stale or node.is_view else (Change("data"),),
            compare=not stale and not node.is_view,
            settles=settles,
        )


def _diff(old: str, new: str) -> str:
    return "\n".join(unified_diff(old.splitlines(), new.splitlines(), "built", "planned", lineterm=""))
