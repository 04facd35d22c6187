"""Turns a stale model into a step."""

from collections.abc import Iterable, Iterator
from difflib import unified_diff

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.compiler.render import render
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.planning.plan import Category, Reason, Sql, Step
from airflow_provider_sqb.planning.staleness import Assessor, Staleness
from airflow_provider_sqb.planning.work import Mark, Work
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.warehouses.statements import Statements


class StepMaker:
    def __init__(self, assessor: Assessor, sql: Statements) -> None:
        self.assessor, self.sql = assessor, sql
        self.graph, self.situation = assessor.graph, assessor.situation
        self.ledger, self.columns = assessor.ledger, assessor.columns

    def step(self, node: Node, stale: Staleness, *, forced: bool, recreate: bool) -> Step:
        # Nothing known explains a forced build, nor a policy's without a clock. They may change anything.
        blind = node.holds_rows and (forced or (stale.due and not node.facts.reads_clock))
        work = self._work(node, self._changes(node, stale, blind), blind, recreate)
        built, edited = self.situation.head(node.name).built, stale.own in ("query_changed", "checksum_changed")
        return Step(
            name=node.name,
            materialized=node.materialized,
            reason=self._reason(stale),
            category=_category(node, stale) if edited or stale.own == "function_changed" else None,
            action="load_seed"
            if node.materialized == "seed"
            else f"{'replace' if work.found else 'create'}_{node.kind}",
            because_of=tuple(sorted(stale.because_of | stale.functions)),
            via=tuple(sorted({self._spelt(name, column) for name, column in stale.via})),
            changed_columns=self._changed_columns(node, work.changes) if built else (),
            changed_functions=tuple(sorted(stale.functions)),
            cost=1 if node.holds_rows else 0,
            seconds=built.seconds if built else None,
            relation=str(node.relation),
            diff=_diff(stale.old.sql, node.sql) if stale.old and edited else None,
            notes=(*stale.notes, *(self._notes(node, stale) if built else ()), *node.notes),
            sql=self._by_hand(node, work, reshaped=recreate or "code" in stale.causes),
            work=work,
        )

    def _reason(self, stale: Staleness) -> Reason:
        if stale.own or not stale.because_of:
            return stale.own or "run_despite_unchanged"
        return "upstream_changed" if any(name in self.graph.nodes for name in stale.because_of) else "source_changed"

    def _changes(self, node: Node, stale: Staleness, blind: bool) -> tuple[Change, ...]:
        changes = merged(stale.changes)
        if any(change.columns is None for change in changes) or not (node.holds_rows or stale.due):
            return changes
        columns = None if blind or not (node.holds_rows or node.facts.reads_clock) else self.assessor.redrawn(node)
        again = Change("data", None if columns is None else tuple(sorted(columns)))
        return changes if columns == set() else merged([*changes, again])

    def _changed_columns(self, node: Node, changes: Iterable[Change]) -> tuple[str, ...]:
        lineage = self.columns.lineage(node)
        own = lineage.names or self.columns.present(node.name) or ()
        names = {name for change in changes for name in change.columns or map(self.columns.fold, own)}
        return tuple(sorted(lineage.spelling.get(name) or self._spelt(node.name, name) for name in names))

    def _spelt(self, name: str, column: str) -> str:
        known = (*(self.columns.of(name) or ()), *(self.columns.present(name) or ()))
        return (
            column if column in known else next((each for each in known if self.columns.fold(each) == column), column)
        )

    def _notes(self, node: Node, stale: Staleness) -> Iterator[str]:
        if not node.holds_rows and stale.diff is None:
            return
        lineage = self.columns.lineage(node)
        if lineage.opaque:
            yield f"Analysis does not follow {lineage.opaque}, so any change counts as changing every column."
        elif node.holds_rows and "code" in stale.causes and all(change.columns for change in stale.changes):
            drawn = self.assessor.redrawn(node)
            if drawn is None or drawn:
                what = "Its rows" if drawn is None else ", ".join(sorted(drawn))
                yield f"{what} may differ on every build, by chance, the clock or ties in an order."

    def _by_hand(self, node: Node, work: Work, *, reshaped: bool) -> Sql | None:
        if node.materialized == "seed":
            return None
        if signature := node.definition.signature:
            statements = [self.sql.create_function(work.relation, signature, work.query)]
        else:
            statements = self.sql.replace(node.kind, work.relation, work.query, work.found, reshaped)
        return Sql(self.sql.dialect, tuple(statements), self.sql.atomic)

    def _work(self, node: Node, changes: tuple[Change, ...], compare: bool, recreate: bool) -> Work:
        head, entry = self.situation.head(node.name), self.situation.entry(node)
        inputs, sightings = self.ledger.live_inputs(node), self.situation.sightings
        settles = tuple(owed.seq for owed in head.owed)
        versions = {name: self.ledger.version(name) for name in inputs}
        return Work(
            mark=Mark(head.seq, digest(node.name, head.version, node.definition, versions, settles, changes, recreate)),
            base=head.built.seq if head.built else 0,
            path=node.path,
            line=node.line,
            definition=node.definition,
            relation=node.relation,
            query=render(node, self.graph, self.sql),
            found=entry.kind if entry else None,
            inputs={name: self.ledger.mark(name) for name in inputs},
            parents={name: self.graph.nodes[name].relation for name in node.parents},
            source_columns={name: self.columns.of(name) for name in node.sources},
            sources={
                name: sightings[name].probe if name in sightings and node.holds_rows else None
                for name in inputs
                if name not in self.graph.nodes
            },
            changes=changes,
            compare=compare,
            settles=settles,
        )


def _category(node: Node, stale: Staleness) -> Category:
    harmless = stale.diff is not None and not stale.diff.breaking and not stale.functions
    return "non_breaking" if harmless and node.materialized != "function" else "breaking"


def _diff(old: str, new: str) -> str | None:
    return "\n".join(unified_diff(old.splitlines(), new.splitlines(), "built", "planned", lineterm="")) or None
