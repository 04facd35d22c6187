"""Why a model is stale, if it is, and what its build would change."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from airflow_provider_sqb.analysis.diff import Diff, diff
from airflow_provider_sqb.analysis.flows import ALL, Lineage
from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.planning.columns import Columns
from airflow_provider_sqb.planning.ledger import Ledger
from airflow_provider_sqb.planning.plan import Reason
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.state.changes import Cause, Change
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.state.records import Built

_PERIODS = {"hourly": "%F %H", "daily": "%F"}


@dataclass
class Staleness:
    own: Reason | None = None
    old: Definition | None = None
    diff: Diff | None = None
    """From the last build's query to today's, if either it or its inputs' columns changed."""
    causes: set[Cause] = field(default_factory=set)
    changes: list[Change] = field(default_factory=list)
    because_of: set[str] = field(default_factory=set)
    via: set[tuple[str, str]] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    due: bool = False
    """Its `rebuild` policy calls for it."""
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.causes)

    def add(self, cause: Cause, columns: Iterable[str] | None) -> None:
        self.causes.add(cause)
        change = Change(cause, None if columns is None else tuple(sorted(columns)))
        self.changes += [change] if change.columns != () else []


@dataclass(frozen=True)
class Reached:
    """A change as it arrives at a model, with the model, source or function where it began."""

    origin: str
    change: Change


class Assessor:
    """Call `assess` for parents first, and tell `ledger` and `columns` of each step before going on."""

    def __init__(self, graph: Graph, situation: Situation, ledger: Ledger, columns: Columns) -> None:
        self.graph, self.situation, self.ledger, self.columns = graph, situation, ledger, columns
        self.found: dict[str, Staleness] = {}

    def assess(self, node: Node) -> Staleness:
        head = self.situation.head(node.name)
        stale = self.found[node.name] = Staleness(old=self.situation.built_definition(node))
        self.ledger.live_inputs(node)
        if head.built is None or stale.old is None:
            stale.own = "first_run"
            stale.add("code", None)
            return stale
        self._definition(node, stale, stale.old, head.built)
        self._relation(node, stale, head.built)
        self._shapes(node, stale, stale.old, head.built)
        self._inputs(node, stale, head.built)
        for owed in head.owed:
            stale.add("data", None)
            stale.because_of.update(owed.because_of)
        if _is_due(node.rebuild, head.built.at, self.situation.now):
            stale.due = True
            stale.causes.add("data")
            stale.notes.append(
                f"Its `rebuild` policy is `{node.rebuild}`{', as it reads the clock' * (not node.settings.rebuild)}."
            )
        return stale

    def _definition(self, node: Node, stale: Staleness, old: Definition, built: Built) -> None:
        new = node.definition
        if old is new:
            return
        if self.graph.analyst.fingerprint(old) != node.fingerprint:
            stale.own = "query_changed"
            if new.kind == "seed":
                stale.own = "checksum_changed" if old.loading == new.loading else "config_changed"
            stale.diff = diff(self._as_built(old, built), self.columns.lineage(node))
            stale.add("code", None if new.kind == "function" else stale.diff.columns)
        elif old.settings.without_metadata() != new.settings.without_metadata():
            stale.own = "config_changed"
            stale.add("code", ())
        if old.materialized != new.materialized:
            stale.add("code", None)  # its readers stop or start looking through it

    def _as_built(self, old: Definition, built: Built) -> Lineage:
        return self.columns.lineage_of(old, dict(built.input_columns))

    def _relation(self, node: Node, stale: Staleness, built: Built) -> None:
        if node.relation != built.relation or stale.old is None or stale.old.materialized != node.materialized:
            return
        entry = self.situation.standing(node)
        if entry is None:
            stale.own = stale.own or "first_run"
            stale.notes.append(f"{node.relation} is missing from the warehouse.")
            stale.add("code", None if node.holds_rows else ())
        elif node.holds_rows and entry.columns != built.columns:
            stale.own = stale.own or "schema_changed"
            stale.notes.append(f"The columns of {node.relation} were changed outside the project.")
            stale.add("code", None)

    def _shapes(self, node: Node, stale: Staleness, old: Definition, built: Built) -> None:
        """An input's new columns can change what a star or a name means, with no edit here."""
        now, fold = self.columns.read_by(node), self.columns.fold
        if not node.holds_rows and (moved := [n for n in node.parents if self._has_moved(n, built)]):
            stale.add("code", ())
            stale.because_of.update(moved)
        reshaped = [name for name, shape in now.items() if shape != built.input_columns.get(name, shape)]
        if not reshaped:
            return
        if stale.diff is None:
            stale.diff = diff(self._as_built(old, built), self.columns.lineage(node))
            if stale.diff:
                stale.add("code" if any(name in self.graph.nodes for name in reshaped) else "data", stale.diff.columns)
                stale.because_of.update(reshaped)
                for name in reshaped:
                    differing = set(now[name] or ()) ^ set(built.input_columns[name] or ())
                    stale.via |= {(name, fold(column)) for column in differing if now[name]}

    def _has_moved(self, parent: str, built: Built) -> bool:
        node = self.graph.nodes[parent]
        there = self.ledger.is_planned(parent) or self.situation.standing(node)
        return bool(there) and built.input_relations.get(parent, node.relation) != node.relation

    def _inputs(self, node: Node, stale: Staleness, built: Built) -> None:
        pending: dict[str, list[Reached]] = {}
        for name in self.ledger.live_inputs(node):
            newly_read = (
                name not in built.marks and stale.own == "query_changed" and name in node.parents + node.sources
            )
            pending[name] = [Reached(name, c) for c in (() if newly_read else self.ledger.since(name, built.marks))]
            if (view := self.graph.nodes.get(name)) and not view.holds_rows:
                pending[name] += (arrived for _, _, arrived in self._carried(view, pending, self._is_outdated(view)))
        for name, before, arrived in self._carried(node, pending):
            source = self.graph.nodes.get(name)
            edited = source and source.materialized == "function" and arrived.origin == name
            if edited and arrived.change.cause == "code":
                stale.functions.add(name)
                stale.causes.add("code")
            if node.holds_rows:
                stale.add(arrived.change.cause, arrived.change.columns)
                stale.because_of.add(arrived.origin)
                stale.via |= self._via(node, name, before)
        if stale.functions:
            stale.own = stale.own or "function_changed"

    def _is_outdated(self, view: Node) -> bool:
        """The warehouse still has another query under its name, so today's lineage says nothing of it."""
        return bool(self.found[view.name].diff) and not self.ledger.is_planned(view.name)

    def _carried(
        self, node: Node, pending: dict[str, list[Reached]], opaque: bool = False
    ) -> Iterator[tuple[str, Change, Reached]]:
        """Each pending change of a direct input that reaches a model: the input, and the change before and after."""
        for name in self.ledger.direct_inputs(node):
            for reached in pending[name]:
                change = reached.change
                columns = None if opaque else self.columns.lineage(node).reach(name, change.columns)
                if columns is None or columns:
                    after = Change(change.cause, None if columns is None else tuple(sorted(columns)))
                    yield name, change, Reached(reached.origin, after)

    def _via(self, node: Node, name: str, change: Change) -> set[tuple[str, str]]:
        lineage = self.columns.lineage(node)
        read = lineage.read_from(name)
        if lineage.opaque or ALL in read:
            read = set(map(self.columns.fold, self.columns.of(name) or ())) | set(change.columns or ())
        return {(name, column) for column in read if change.columns is None or column in change.columns}

    def redrawn(self, node: Node) -> set[str] | None:
        """The columns that any build changes, through views and functions too. None if its rows may."""
        drawn: dict[str, set[str] | None] = {}
        for name in (*self.ledger.live_inputs(node), node.name):
            each = self.graph.nodes.get(name)
            drawn[name] = self._redrawn(each, drawn) if each and (each is node or not each.holds_rows) else set()
        return drawn[node.name]

    def _redrawn(self, node: Node, drawn: dict[str, set[str] | None]) -> set[str] | None:
        lineage = self.columns.lineage(node)
        if lineage.opaque or lineage.rows.volatile:
            return None
        columns = {name for name, flow in lineage.columns.items() if flow.volatile}
        for name in node.parents:
            reached = lineage.reach(name, drawn[name]) if drawn[name] != set() else set()
            if reached is None:
                return None
            columns |= reached
        return columns


def _is_due(policy: str, built_at: datetime, now: datetime) -> bool:
    """Periods are hours and days of UTC, so a daily schedule never just misses its day."""
    return policy == "always" or (
        policy in _PERIODS and built_at.strftime(_PERIODS[policy]) != now.strftime(_PERIODS[policy])
    )
