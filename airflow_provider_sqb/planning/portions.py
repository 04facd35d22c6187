"""Decides how much of a model a step writes, and what that changes for its readers."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, NULL, OPEN, Spans
from airflow_provider_sqb.planning.reach import Reach
from airflow_provider_sqb.planning.replay import Replay
from airflow_provider_sqb.planning.scope import Scope
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.planning.staleness import Staleness
from airflow_provider_sqb.planning.work import Portion
from airflow_provider_sqb.state.changes import Cause, Change, merged
from airflow_provider_sqb.state.records import Built, Shadow


@dataclass(frozen=True)
class Decision:
    portion: Portion
    changes: tuple[Change, ...]
    axis: Axis | None = None
    start: int = -OPEN
    """Where a cursor model is expected to begin."""
    compare: bool = False
    notes: list[str] = field(default_factory=list)
    forbidden: str | None = None
    """The cause, if it is a full rebuild that the model is protected from."""


class Decider:
    def __init__(self, situation: Situation, scope: Scope, reach: Reach) -> None:
        self.situation, self.scope, self.reach, self.request = situation, scope, reach, scope.request

    def decide(self, node: Node, stale: Staleness) -> Decision:
        head, axis = self.situation.head(node.name), self.situation.axis(node)
        if stale.resumed and head.shadow:
            return self._resumed(node, stale, head.shadow)
        if not node.settings.keeps_rows:
            return self._whole(node, stale)
        anew = node.name in self.scope.recreated or (self.request.full_refresh and node.name in self.scope.forced)
        if head.built is None or axis is None or anew or any(demand.trigger == "whole" for demand in stale.demands):
            cause = "--recreate names it" if anew else f"its table has no usable `{node.settings.ordered_by}`"
            change = Change("code" if "code" in stale.causes else "data")
            return Decision(Portion(), (change,), forbidden=self._forbidden(node, stale, cause))
        replay = Replay(node, head.built, axis, self.reach, self.request)
        replay.take(stale, forced=node.name in self.scope.forced)
        if replay.spans == EVERYTHING:
            changes = self._rewritten(replay, stale, EVERYTHING) if replay.partitioned else (Change(_cause(stale)),)
            return Decision(
                Portion(),
                changes,
                axis,
                notes=replay.notes,
                forbidden=self._forbidden(node, stale, _why_all(replay, stale)),
            )
        portion = replay.portion()
        if portion.mode == "cursor":
            decision = self._cursor(replay, stale, portion)
        else:
            decision = Decision(portion, self._rewritten(replay, stale, portion.spans), axis, notes=replay.notes)
        converts = node.settings.on_schema_change == "sync_all_columns" and portion.mode != "nothing"
        return replace(decision, changes=merged([*decision.changes, *_retyped(stale)])) if converts else decision

    def _whole(self, node: Node, stale: Staleness) -> Decision:
        if (
            stale.own == "renamed"
            and not (stale.changes or stale.due)
            and node.holds_rows
            and node.name not in self.scope.forced
        ):
            return Decision(Portion(mode="nothing"), ())
        # Nothing known explains a forced build, nor a policy's without a clock. They may change anything.
        # But an interval asks only for part of the history downstream, so there it takes proof of a change.
        blind = node.holds_rows and (node.name in self.scope.forced or (stale.due and not node.facts.reads_clock))
        assumed = [Change("data")] if blind and not (self.request.start or self.request.end) else []
        changes = merged([*stale.changes, *assumed])
        if (node.holds_rows or stale.due) and not any(
            change.columns is None and not change.within for change in changes
        ):
            again = self._redrawn(node) if node.holds_rows or node.facts.reads_clock else Change("data")
            changes = merged([*changes, again])
        had_history = stale.old and stale.old.settings.keeps_rows
        forbidden = self._forbidden(node, stale, "it is no longer incremental") if had_history else None
        return Decision(Portion(), changes, compare=blind, forbidden=forbidden)

    def _redrawn(self, node: Node) -> Change:
        columns = self.reach.redrawn(node)
        return Change("data", None if columns is None else tuple(sorted(columns)))

    def _rewritten(self, replay: Replay, stale: Staleness, spans: Spans) -> tuple[Change, ...]:
        """Besides what was demanded: columns that are drawn again, and history that catches up."""
        outdated = spans & Spans.union(replay.axis_spans(o.spans, replay.built.axis) for o in replay.built.outdated)
        extra = [(self._redrawn(replay.node), spans), (Change(_cause(stale)), outdated)] if spans else []
        return merged([*replay.changes, *(c if s == EVERYTHING else replay.placed(c, s) for c, s in extra)])

    def _cursor(self, replay: Replay, stale: Staleness, portion: Portion) -> Decision:
        """A keyed row may replace one from anywhere in history. Without a key, only the range changes."""
        back = max(portion.back or 0, durations.distance(replay.node.settings.lookback))
        start = replay.extent[1] - back if replay.extent else -OPEN
        written = portion.spans | Spans.between(start) | NULL
        changes: Iterable[Change] = [*map(Change, sorted(stale.causes))] or [Change("data")]
        if not replay.node.settings.key:
            changes = (replay.placed(change, written) for change in changes)
        return Decision(portion, merged(changes), replay.axis, written.ranges[0][0], notes=replay.notes)

    def _resumed(self, node: Node, stale: Staleness, shadow: Shadow) -> Decision:
        """The finished batches stand, but for the partitions that have changed since they were begun."""
        blank = Built(
            seq=0,
            at=self.situation.now,
            relation=node.relation,
            materialized="",
            columns=(),
            definition="",
            definition_seq=0,
        )
        replay, redo = Replay(node, blank, shadow.axis, self.reach, self.request), NOTHING
        for arrival in self.reach.arrivals(node, shadow.marks):
            place = replay.place_of(arrival)
            redo |= EVERYTHING if place is None else place
        redo |= Spans.union(replay.axis_spans(o.spans, o.axis) for o in stale.owed if o.id not in shadow.settles)
        portion = Portion(spans=redo, resumes=True) if redo != EVERYTHING else Portion()
        left = shadow.axis.count((shadow.remaining | redo) & shadow.known)
        note = f"It resumes an unfinished rebuild, with {left} of {shadow.axis.count(shadow.known)} partitions to go."
        portion = structs.replace(portion, known=(shadow.remaining | redo) & shadow.known)
        return Decision(portion, (Change(_cause(stale)),), shadow.axis, notes=[note] if portion.resumes else [])

    def _forbidden(self, node: Node, stale: Staleness, cause: str | None) -> str | None:
        has_table = self.situation.last_built(node) and stale.old and stale.old.materialized != "view"
        return cause if has_table and not node.settings.full_refresh else None


def _retyped(stale: Staleness) -> list[Change]:
    """New code may give a column another type, and then its old values are converted throughout."""
    upstream = (demand.change.columns for demand in stale.demands if demand.arrival and demand.change.cause == "code")
    return [Change("code", columns) for columns in (*upstream, tuple(sorted(stale.diff.changed)) if stale.diff else ())]


def _cause(stale: Staleness) -> Cause:
    return "code" if any(change.cause == "code" for change in stale.changes) else "data"


def _why_all(replay: Replay, stale: Staleness) -> str | None:
    """None if it is the model's own edit, which its header has agreed to."""
    if any(demand.trigger == "own" and not demand.arrival for demand in replay.widest):
        return None
    origins = sorted({demand.arrival.origin for demand in replay.widest if demand.arrival} or stale.because_of)
    return f"{', '.join(f'`{name}`' for name in origins)} changed" if replay.widest else "all of it is restated"
