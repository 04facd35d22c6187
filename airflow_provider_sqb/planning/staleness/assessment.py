"""Why a model is stale, if it is, and what its build would change."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, cast

from airflow_provider_sqb.analysis.diff import Diff, diff
from airflow_provider_sqb.analysis.flows import ALL
from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.plan.plan import Reason
from airflow_provider_sqb.planning.inputs import renames
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.staleness.propagation import ArrivingChange, Propagation
from airflow_provider_sqb.state.changes import Cause, Change
from airflow_provider_sqb.state.definition import Definition
from airflow_provider_sqb.state.records import Built, PendingWork

_PERIODS = {"hourly": "%F %H", "daily": "%F"}

Trigger = Literal["own", "upstream", "data", "schema", "whole"]
"""Which of an incremental model's policies answers a change. `whole` leaves it no choice."""


@dataclass(frozen=True)
class PendingChange:
    trigger: Trigger
    change: Change
    arrival: ArrivingChange | None = None


@dataclass
class Staleness:
    own: Reason | None = None
    old: Definition | None = None
    diff: Diff | None = None
    """From the last build's query to today's, if either it or its inputs' columns changed."""
    causes: set[Cause] = field(default_factory=set)
    pending_changes: list[PendingChange] = field(default_factory=list)
    pending_work: tuple[PendingWork, ...] = ()
    unsettled: PendingWork | None = None
    """The one among them that is a write with no record."""
    because_of: set[str] = field(default_factory=set)
    via: set[tuple[str, str]] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    declined: set[str] = field(default_factory=set)
    """Restated inputs that it does not follow."""
    touched: bool = False
    """A change reaches its rows, even one that it lets pass."""
    due: bool = False
    """Its `rebuild` policy calls for it."""
    resumed: Reason | None = None
    """Why an unfinished rebuild was begun."""
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.causes)

    def add(self, trigger: Trigger, cause: Cause, columns: Iterable[str] | None = None) -> None:
        self.causes.add(cause)
        self.pending_changes.append(
            PendingChange(trigger, Change(cause, None if columns is None else tuple(sorted(columns))))
        )

    @property
    def own_pending_work(self) -> list[PendingWork]:
        """What it owes by itself. The rest arrives as changes of its sources."""
        return [pending_work for pending_work in self.pending_work if not pending_work.source]

    @property
    def changes(self) -> list[Change]:
        """What a build of the whole model would change."""
        return [
            *(pending_change.change for pending_change in self.pending_changes),
            *(change for pending_work in self.own_pending_work for change in pending_work.changes),
        ]


class StalenessAssessor:
    """Call `assess` for parents first, and tell the ledger and the columns of each step before going on."""

    def __init__(self, plan_inputs: PlanInputs, propagation: Propagation) -> None:
        self.plan_inputs, self.propagation = plan_inputs, propagation
        self.graph, self.ledger, self.columns = propagation.graph, propagation.ledger, propagation.columns

    def assess(self, node: Node, unsettled: PendingWork | None = None) -> Staleness:
        """`unsettled` is a write that may have landed, and must be made good."""
        node_state, old = self.plan_inputs.node_state(node.name), self.plan_inputs.built_definition(node)
        stale = Staleness(
            old=old, pending_work=(*node_state.pending_work, *([unsettled] if unsettled else [])), unsettled=unsettled
        )
        stale.notes += ["An earlier write may have landed and was never recorded, so it is done again."] * bool(
            unsettled
        )
        self.ledger.live_inputs(node)
        if (
            node_state.shadow
            and node_state.shadow.recipe == self.columns.recipe(node)
            and node_state.shadow.relation in self.plan_inputs.catalog
        ):
            stale.resumed = cast(Reason, node_state.shadow.reason)
            stale.causes |= {"code", "data"}
        if node_state.built is None or old is None:
            stale.own = "first_run"
            stale.add("whole", "code")
            return stale
        names = renames.new_names(node, node_state.built, self.plan_inputs.node_states)
        built, old = renames.translated(node_state.built, old, names) if names else (node_state.built, old)
        self._definition(node, stale, old, built, renamed_inputs=bool(names))
        self._relation(node, stale, old, built, unsettled=node_state.intent is not None)
        self._shapes(node, stale, old, built)
        self._inputs(node, stale, built, frozenset(names.values()))
        self._pending_work(node, stale, built)
        if node_state.shadow and not stale:
            stale.own = "config_changed"
            stale.causes.add("code")
            stale.notes.append("The table of an unfinished rebuild, for code that is gone, is dropped.")
        return stale

    def _diff(self, node: Node, old: Definition, built: Built) -> Diff:
        return diff(self.columns.lineage_of(old, dict(built.input_columns)), self.columns.lineage(node))

    def _definition(self, node: Node, stale: Staleness, old: Definition, built: Built, *, renamed_inputs: bool) -> None:
        new = node.definition
        if old is not new and self.graph.analyst.fingerprint(old) != node.fingerprint:
            stale.diff = self._diff(node, old, built)
            if stale.diff or not renamed_inputs:
                reloaded: Reason = "checksum_changed" if old.loading == new.loading else "config_changed"
                stale.own = reloaded if new.kind == "seed" else "query_changed"
                stale.causes.add("code")
            if stale.diff or new.kind == "function":
                stale.add("own", "code", None if new.kind == "function" else stale.diff.columns)
        if node.name in self.plan_inputs.renames:
            stale.own = "renamed"
            stale.causes.add("code")
        if old is not new and old.settings.without_metadata() != new.settings.without_metadata():
            stale.own = stale.own or "config_changed"
            stale.causes.add("code")

    def _relation(self, node: Node, stale: Staleness, old: Definition, built: Built, *, unsettled: bool) -> None:
        if node.holds_rows and not node.is_action and built.versioned != self.plan_inputs.versioned:
            stale.own = stale.own or "config_changed"
            stale.causes.add("code")
        held_rows = old.materialized not in ("view", "function")
        if held_rows != node.holds_rows or (old.settings.keeps_rows and not node.settings.keeps_rows):
            stale.add("whole", "code")  # its readers start or stop looking through it, or its history goes
        elif (entry := self.plan_inputs.last_built(node)) is None:
            stale.own = stale.own or "first_run"
            stale.notes.append(f"{built.relation} is missing from the warehouse.")
            stale.add("whole", "code", None if node.holds_rows else ())
        elif node.holds_rows and entry.columns != built.columns and not unsettled:
            stale.own = stale.own or "schema_changed"
            stale.notes.append(f"The columns of {built.relation} were changed outside the project.")
            stale.add("schema", "code")

    def _shapes(self, node: Node, stale: Staleness, old: Definition, built: Built) -> None:
        """An input's new columns can change what a star or a name means, with no edit here."""
        now = self.columns.read_by(node)
        if not node.holds_rows and (moved := [name for name in node.parents if self._has_moved(name, built)]):
            stale.causes.add("code")
            stale.because_of.update(moved)
        if node.kind == "view" and (retyped := self.columns.upsetting(node, built)):
            stale.causes |= {"code", "data"}
            stale.because_of.update(retyped)
        reshaped = [name for name, shape in now.items() if shape != built.input_columns.get(name, shape)]
        if not reshaped or stale.diff is not None:
            return
        stale.diff = self._diff(node, old, built)
        if stale.diff:
            by_code = any(name in self.graph.nodes for name in reshaped)
            stale.add("upstream" if by_code else "data", "code" if by_code else "data", stale.diff.columns)
            stale.because_of.update(reshaped)
            for name in reshaped:
                differing = set(now[name] or ()) ^ set(built.input_columns[name] or ())
                stale.via |= {(name, self.columns.fold(column)) for column in differing if now[name]}

    def _has_moved(self, parent: str, built: Built) -> bool:
        node = self.graph.nodes[parent]
        there = self.ledger.is_planned(parent) or self.plan_inputs.standing(node)
        return bool(there) and built.input_relations.get(parent, node.relation) != node.relation

    def _inputs(self, node: Node, stale: Staleness, built: Built, renamed: frozenset[str]) -> None:
        if not node.holds_rows and all(self.graph.nodes[name].kind != "function" for name in node.parents):
            return  # Other changes only pass through it, and its readers trace those.
        # What an edit makes of an input that it adds is in the diff already.
        added = (
            frozenset(node.parents + node.sources) - built.input_positions.keys() - renamed
            if stale.diff
            else frozenset()
        )
        for arrival in self.propagation.arrivals(node, built.input_positions, stale.pending_work, added):
            cause, through = arrival.change.cause, self.graph.nodes.get(arrival.through)
            called = through and through.kind == "function" and arrival.origin == through.name and cause == "code"
            if called:
                stale.functions.add(arrival.through)
                stale.causes.add("code")
            stale.touched = node.holds_rows
            if node.holds_rows and not self.propagation.moves(node, arrival):
                stale.declined |= {arrival.origin} if cause == "restatement" else set()
            elif node.holds_rows:
                stale.causes.add(cause)
                stale.pending_changes.append(
                    PendingChange(
                        "own" if called else "upstream" if cause == "code" else "data", arrival.change, arrival
                    )
                )
                stale.because_of.add(arrival.origin)
                stale.via |= self._via(node, arrival)
        if stale.functions:
            stale.own = stale.own or "function_changed"

    def _via(self, node: Node, arrival: ArrivingChange) -> set[tuple[str, str]]:
        lineage, name = self.columns.lineage(node), arrival.through
        read, changed = lineage.read_from(name), arrival.before.columns if arrival.before else None
        if lineage.opaque or ALL in read:
            read = set(map(self.columns.fold, self.columns.of(name) or ())) | set(changed or ())
        return {(name, column) for column in read if changed is None or column in changed}

    def _pending_work(self, node: Node, stale: Staleness, built: Built) -> None:
        for pending_work in stale.own_pending_work:
            stale.causes |= {"code", "data"} if pending_work.reason == "restated" or pending_work.work else {"data"}
            stale.because_of.update(pending_work.because_of)
        if is_due(node.rebuild, built.at, self.plan_inputs.now) and not self.plan_inputs.timeless:
            stale.due = True
            stale.causes.add("data")
            by_default = "" if node.settings.rebuild else ", as it reads the clock"
            stale.notes.append(f"Its `rebuild` policy is `{node.rebuild}`{by_default}.")


def is_due(policy: str, built_at: datetime, now: datetime) -> bool:
    """Periods are hours and days of UTC, so a daily schedule never just misses its day."""
    period = _PERIODS.get(policy)
    return policy == "always" or (period is not None and built_at.strftime(period) != now.strftime(period))
