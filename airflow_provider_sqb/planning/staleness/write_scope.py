"""Decides how much of a model a step writes, and what that changes for its readers."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import EVERYTHING, NULL, OPEN, Spans
from airflow_provider_sqb.plan.work import WriteScope
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.inputs.scope import Scope
from airflow_provider_sqb.planning.staleness.assessment import Staleness
from airflow_provider_sqb.planning.staleness.expiry import Kept, kept_history
from airflow_provider_sqb.planning.staleness.propagation import Propagation
from airflow_provider_sqb.planning.staleness.replay import EXPIRED, Replay, kept_note
from airflow_provider_sqb.state.changes import Cause, Change, merged
from airflow_provider_sqb.state.records import Outdated, Shadow

_MISMATCH = "its table lacks a column that its cursor, partitions or key now go by"


@dataclass(frozen=True)
class Decision:
    write_scope: WriteScope
    changes: tuple[Change, ...]
    axis: Axis | None = None
    start: int = -OPEN
    """Where a cursor model is expected to begin."""
    compare: bool = False
    notes: list[str] = field(default_factory=list)
    forbidden: str | None = None
    """The cause, if it is a full rebuild that the model is protected from."""
    needs_consent: str | None = None
    """The cause, if it is a full rebuild that would drop history unasked."""


class WriteScopeDecider:
    def __init__(self, plan_inputs: PlanInputs, scope: Scope, propagation: Propagation) -> None:
        self.plan_inputs, self.scope, self.propagation, self.request = plan_inputs, scope, propagation, scope.request

    def decide(self, node: Node, stale: Staleness) -> Decision:
        decision = self._decide(node, stale)
        rewritten = any(each and each.settings.rewritten_by_hooks for each in (node.definition, stale.old))
        if not (rewritten and node.holds_rows and decision.write_scope.mode != "nothing"):
            return decision
        note = "A hook may change its rows, so its readers follow every build."
        return replace(
            decision, changes=merged([*decision.changes, Change(_cause(stale))]), notes=[*decision.notes, note]
        )

    def _decide(self, node: Node, stale: Staleness) -> Decision:
        node_state, axis = self.plan_inputs.node_state(node.name), self.plan_inputs.axis(node)
        if not node.settings.keeps_rows:
            return self._whole(node, stale)
        replay = (
            Replay(node, node_state.built, axis, self.propagation, self.request) if node_state.built and axis else None
        )
        recreated = node.name in self.scope.recreated
        # A write that is done again asks for no history to go. What called for it is still in `stale`.
        asking = replace(
            stale,
            pending_work=tuple(
                pending_work for pending_work in stale.pending_work if pending_work is not stale.unsettled
            ),
        )
        kept = kept_history(replay, asking) if replay and not recreated else Kept()
        if stale.resumed and node_state.shadow:
            decision = self._resumed(node, stale, node_state.shadow)
        elif replay is None or recreated or (self.request.full_refresh and node.name in self.scope.forced):
            cause = "--recreate names it" if recreated else _MISMATCH
            decision = Decision(WriteScope(), _anything(stale), axis, forbidden=self._forbidden(node, stale, cause))
            decision = (
                decision
                if replay or recreated or self.request.full_refresh
                else self._mismatched(node, stale, decision)
            )
        else:
            decision = self._replayed(replay, stale, kept.spans)
        return (
            _keeping(decision, kept)
            if (kept.spans or kept.older) and decision.write_scope.mode == "whole"
            else decision
        )

    def _mismatched(self, node: Node, stale: Staleness, decision: Decision) -> Decision:
        """Only a full build can mend it, and that may cost history which the model means to keep."""
        settings = node.settings
        if not (stale.old and stale.old.settings.keeps_rows and self.plan_inputs.last_built(node)):
            return decision
        replays = (settings.replay_on_change or ("full" if settings.partitioned else "forward")) == "full"
        safe = replays and not self.request.forward_only and not self.propagation.expired(node)
        return decision if safe else replace(decision, needs_consent=_MISMATCH)

    def _replayed(self, replay: Replay, stale: Staleness, kept: Spans) -> Decision:
        node = replay.node
        replay.take(stale, forced=node.name in self.scope.forced)
        if replay.spans == EVERYTHING:
            changes = self._rewritten(replay, stale, EVERYTHING) if replay.partitioned else _anything(stale)
            forbidden = self._forbidden(node, stale, _why_all(replay, stale))
            return Decision(WriteScope(), changes, replay.axis, notes=replay.notes, forbidden=forbidden)
        write_scope = replay.write_scope(kept)
        if write_scope.mode == "cursor":
            decision = self._cursor(replay, stale, write_scope)
        else:
            changes = self._rewritten(replay, stale, write_scope.spans)
            changes = merged(replay.placed(change, write_scope.spans) for change in changes) if kept else changes
            decision = Decision(write_scope, changes, replay.axis, notes=replay.notes)
        converts = node.settings.on_schema_change == "sync_all_columns" and write_scope.mode != "nothing"
        return replace(decision, changes=merged([*decision.changes, *_retyped(stale)])) if converts else decision

    def _whole(self, node: Node, stale: Staleness) -> Decision:
        if (
            stale.own == "renamed"
            and not (stale.changes or stale.due)
            and node.holds_rows
            and node.name not in self.scope.forced
        ):
            return Decision(WriteScope(mode="nothing"), ())
        # Nothing known explains a forced build, nor a policy's without a clock. They may change anything.
        # But an interval asks only for part of the history downstream, so there it takes proof of a change.
        blind = node.holds_rows and (node.name in self.scope.forced or (stale.due and not node.facts.reads_clock))
        assumed = [Change("data")] if blind and not (self.request.start or self.request.end) else []
        changes = merged([*stale.changes, *assumed])
        if (node.holds_rows or stale.due) and not any(
            change.columns is None and not change.within for change in changes
        ):
            again = self._nondeterministic(node) if node.holds_rows or node.facts.reads_clock else Change("data")
            changes = merged([*changes, again])
        had_history = stale.old and stale.old.settings.keeps_rows
        forbidden = self._forbidden(node, stale, "it is no longer incremental") if had_history else None
        return Decision(
            WriteScope(),
            changes,
            compare=blind and not (node.role or node.settings.rewritten_by_hooks),
            forbidden=forbidden,
        )

    def _nondeterministic(self, node: Node) -> Change:
        columns = self.propagation.nondeterministic_columns(node)
        return Change("data", None if columns is None else tuple(sorted(columns)))

    def _rewritten(self, replay: Replay, stale: Staleness, spans: Spans) -> tuple[Change, ...]:
        """Besides what was demanded: columns that are drawn again, and history that catches up."""
        outdated = spans & Spans.union(replay.axis_spans(o.spans, replay.built.axis) for o in replay.built.outdated)
        extra = [(self._nondeterministic(replay.node), spans), (Change(_cause(stale)), outdated)] if spans else []
        return merged([*replay.changes, *(c if s == EVERYTHING else replay.placed(c, s) for c, s in extra)])

    def _cursor(self, replay: Replay, stale: Staleness, write_scope: WriteScope) -> Decision:
        """A keyed row may replace one from anywhere in history. Without a key, only the range changes."""
        back = max(write_scope.back or 0, durations.distance(replay.node.settings.lookback))
        start = replay.extent[1] - back if replay.extent else -OPEN
        written = write_scope.spans | Spans.between(start) | NULL
        changes: Iterable[Change] = [Change(change.cause) for change in replay.changes] or [Change("data")]
        if not replay.node.settings.key:
            changes = (replay.placed(change, written) for change in changes)
        return Decision(write_scope, merged(changes), replay.axis, written.ranges[0][0], notes=replay.notes)

    def _resumed(self, node: Node, stale: Staleness, shadow: Shadow) -> Decision:
        """The finished batches stand, but for the partitions that have changed since they were begun."""
        pending_work = [each for each in stale.pending_work if each.id not in shadow.settles]
        places = [
            self.propagation.place_of(node, shadow.axis, each)
            for each in self.propagation.arrivals(node, shadow.input_positions, pending_work)
            if self.propagation.moves(node, each)
        ]
        places += (each.spans if each.axis == shadow.axis else None for each in pending_work if not each.source)
        redo = Spans.union(EVERYTHING if place is None else place for place in places)
        write_scope = WriteScope(spans=redo, resumes=True) if redo != EVERYTHING else WriteScope()
        left = shadow.axis.count((shadow.remaining | redo) & shadow.known)
        note = f"It resumes an unfinished rebuild, with {left} of {shadow.axis.count(shadow.known)} partitions to go."
        write_scope = structs.replace(write_scope, known=(shadow.remaining | redo) & shadow.known)
        return Decision(write_scope, _anything(stale), shadow.axis, notes=[note] if write_scope.resumes else [])

    def _forbidden(self, node: Node, stale: Staleness, cause: str | None) -> str | None:
        has_table = self.plan_inputs.last_built(node) and stale.old and stale.old.materialized != "view"
        return cause if has_table and not node.settings.full_refresh else None


def _anything(stale: Staleness) -> tuple[Change, ...]:
    """What is known to change is named too, for readers that answer code and data differently."""
    return merged([Change(_cause(stale)), *stale.changes])


def _keeping(decision: Decision, kept: Kept) -> Decision:
    leaves = (Outdated(EXPIRED, kept.spans),)
    write_scope = structs.replace(decision.write_scope, keeps=kept.spans, keeps_older=kept.older, leaves=leaves)
    return replace(decision, write_scope=write_scope, notes=[*decision.notes, kept_note(kept.spans, decision.axis)])


def _retyped(stale: Staleness) -> list[Change]:
    """New code may give a column another type, and then its old values are converted throughout."""
    upstream = (
        pending_change.change.columns
        for pending_change in stale.pending_changes
        if pending_change.arrival and pending_change.change.cause == "code"
    )
    return [Change("code", columns) for columns in (*upstream, tuple(sorted(stale.diff.changed)) if stale.diff else ())]


def _cause(stale: Staleness) -> Cause:
    return "code" if any(change.cause == "code" for change in stale.changes) else "data"


def _why_all(replay: Replay, stale: Staleness) -> str | None:
    """None if it is the model's own edit, which its header has agreed to."""
    if any(pending_change.trigger == "own" and not pending_change.arrival for pending_change in replay.widest):
        return None
    if (
        stale.unsettled
        and not replay.widest
        and replay.axis_spans(stale.unsettled.spans, stale.unsettled.axis) == EVERYTHING
    ):
        agreed = replay.node.settings.replay_on_change == "full"
        return None if agreed else "an earlier rebuild may have landed, and was never recorded"
    origins = sorted(
        {pending_change.arrival.origin for pending_change in replay.widest if pending_change.arrival}
        or stale.because_of
    )
    return f"{', '.join(f'`{name}`' for name in origins)} changed" if replay.widest else "all of it is restated"
