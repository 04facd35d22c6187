"""How much of an incremental model its changes make it write again, under its replay keys."""

from dataclasses import dataclass, field
from itertools import islice

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.errors import option
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.keys import key_ranges, parse_interval
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, OPEN, Spans
from airflow_provider_sqb.plan.request import Request
from airflow_provider_sqb.plan.write_scope import CursorRows, NoRows, PartitionRows, WriteScope
from airflow_provider_sqb.planning.staleness.assessment import PendingChange, Staleness
from airflow_provider_sqb.planning.staleness.propagation import ArrivingChange, Propagation, why_untied
from airflow_provider_sqb.state.changes import Change, Extent
from airflow_provider_sqb.state.records import Built, Outdated

EXPIRED = "source rows that have since expired"
_KEYS = {"own": "replay_on_change", "upstream": "replay_on_upstream_change", "data": "replay_on_data_change"}
_SUBJECTS = {"own": "Its change", "upstream": "The change upstream", "data": "The change in its inputs' rows"}


@dataclass
class Replay:
    """Collects the demands on one incremental model that has a table."""

    node: Node
    built: Built
    axis: Axis
    propagation: Propagation
    request: Request
    spans: Spans = NOTHING
    back: int | None = None
    advances: bool = False
    """A cursor model takes its new rows."""
    changes: list[Change] = field(default_factory=list)
    leaves: list[Outdated] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    widest: list[PendingChange] = field(default_factory=list)
    """The demands that alone make it rebuild everything."""

    def take(self, stale: Staleness, *, forced: bool) -> None:
        for pending_change in stale.pending_changes:
            self._take_change(pending_change, stale)
        for pending_work in stale.own_pending_work:
            self._write(self.axis_spans(pending_work.spans, pending_work.axis), *pending_work.changes)
        if forced and (self.request.start or self.request.end):
            self._write(self._at_least(self.interval()), Change("data"))
        elif forced or stale.due or self._cursor_changed(stale):
            self._write(self._window("forward"), Change("data"))
        if stale.due and self.node.facts.reads_clock and self.spans != EVERYTHING:
            self.leaves.append(Outdated("an earlier reading of the clock", ~self.spans))
            self.notes.append(
                "Earlier history keeps the time at which it was built. `--full-refresh` computes it anew."
            )
        if self.spans and self.request.min_intervals and not (self.request.start or self.request.end):
            self._write(self._at_least(self._latest()), Change("data"))

    @property
    def partitioned(self) -> bool:
        return self.node.settings.partitioned

    @property
    def extent(self) -> tuple[int, int] | None:
        """Its lowest and highest values, unless they were measured along another column."""
        return self.built.extent if self.axis.along(self.built.axis) else None

    def axis_spans(self, spans: Spans | None, axis: Axis | None) -> Spans:
        return spans if spans is not None and (not spans or self.axis.along(axis)) else EVERYTHING

    def interval(self) -> Spans:
        return parse_interval(self.request.start, self.request.end, self.axis)

    def write_scope(self, kept: Spans) -> WriteScope:
        """Return the rows to write, less the history that is kept because its source rows have expired."""
        spans = self.spans - kept
        if self.spans & kept:
            self.notes.append(kept_note(self.spans & kept, self.axis))
        if not self.partitioned:
            if not self.advances:
                return NoRows(keeps=kept, leaves=tuple(self.leaves))
            return CursorRows(replay=spans, back=self.back, keeps=kept, leaves=tuple(self.leaves))
        leaves = []
        for outdated in (*self.leaves, Outdated(EXPIRED, self.spans & kept)):
            if left := outdated.spans - spans:
                leaves.append(structs.replace(outdated, spans=left))
        if not spans:
            return NoRows(keeps=kept, leaves=tuple(leaves))
        return PartitionRows(spans=spans, known=self._known(spans), keeps=kept, leaves=tuple(leaves))

    def _known(self, spans: Spans) -> Spans:
        """An open end is listed as far as the table goes, or a change that arrives is known to."""
        extents = (change.extent(self.column, self.axis.line) for change in self.changes)
        closed = [r for each in (spans, *extents) if each for r in each.ranges if OPEN not in map(abs, r)]
        starts = (self.axis.partition_of(start) for start, _ in spans.ranges if start != -OPEN)
        held = Spans.between(self.extent[0], self.extent[1] + 1) if self.extent else NOTHING
        return spans & self.axis.cover(Spans.union([Spans.of(closed, spans.null), held, *starts]))

    @property
    def column(self) -> str:
        return self.propagation.columns.fold(self.axis.column)

    def _write(self, spans: Spans, *changes: Change) -> None:
        self.advances = True
        spans = self.axis.cover(spans) if self.partitioned else spans
        self.spans |= spans
        self.changes += (
            change if spans == EVERYTHING else self.placed(change, spans) for change in map(_passed_on, changes)
        )

    def placed(self, change: Change, spans: Spans) -> Change:
        return change.confined(Extent(self.column, self.axis.line, spans))

    def _take_change(self, pending_change: PendingChange, stale: Staleness) -> None:
        if pending_change.trigger == "schema" or self._brings_new_rows(pending_change):
            self._write(self._window("forward"), pending_change.change)
            self._late_rows(pending_change, stale)
            return
        confined = self.place_of(pending_change.arrival) if pending_change.arrival and self.partitioned else None
        if confined is not None and pending_change.trigger == "data":
            self._write(confined, pending_change.change)
            return
        key, reached = _KEYS[pending_change.trigger], EVERYTHING if confined is None else confined
        policy = self.policy(key)
        spans = reached & self._window(policy)
        if policy.startswith("bounded") and not self.partitioned:
            self.back = max(self.back or 0, durations.distance(policy.removeprefix("bounded-")))
        self._write(spans, pending_change.change)
        self.widest += [pending_change] if spans == EVERYTHING else []
        self._explain(pending_change, stale, key, policy, reached, reached - spans)

    def policy(self, key: str) -> str:
        settings = self.node.settings
        if self.request.forward_only:
            return "forward"
        return getattr(settings, key) or ("full" if self.partitioned and settings.full_refresh else "forward")

    def place_of(self, arrival: ArrivingChange) -> Spans | None:
        return self.propagation.place_of(self.node, self.axis, arrival)

    def _brings_new_rows(self, pending_change: PendingChange) -> bool:
        """For a cursor model, rows that change where its cursor comes from are its ordinary work."""
        arrival, fed = pending_change.arrival, pending_change.change.fed
        if self.partitioned or pending_change.change.cause != "data" or arrival is None:
            return False
        if (listed := self.node.cursor_inputs.get(arrival.through)) and arrival.before:
            return arrival.before.fed is None or listed.lower() in map(str.lower, arrival.before.fed)
        return self.propagation.feeds(self.node, arrival.through) and (fed is None or self.column in fed)

    def _late_rows(self, pending_change: PendingChange, stale: Staleness) -> None:
        """Rows that are known to have changed behind the cursor are history, which its replay key governs."""
        changed = pending_change.change.extent(self.column, self.axis.line)
        if self.partitioned or changed is None or self.extent is None:
            return
        key, high = _KEYS["data"], self.extent[1]
        policy, start = self.policy(key), high - durations.distance(self.node.settings.lookback)
        late = Spans.of(each for each in changed.ranges if each[1] <= start)
        bound = durations.distance(policy.removeprefix("bounded-")) if policy.startswith("bounded") else None
        spans = late if policy == "full" else NOTHING if bound is None else late & Spans.between(high - bound)
        self._write(spans, pending_change.change)
        self._explain(pending_change, stale, key, policy, late, late - spans)

    def _cursor_changed(self, stale: Staleness) -> bool:
        keys, old = ("cursor", "cursor_inputs", "lookback"), stale.old
        differ = (
            old
            and old.settings.keeps_rows
            and any(getattr(old.settings, k) != getattr(self.node.settings, k) for k in keys)
        )
        return bool(differ) and not self.partitioned

    def _latest(self) -> Spans:
        return self.axis.partition_of(self.extent[1]) if self.extent else NOTHING

    def _window(self, policy: str) -> Spans:
        """The history that a policy lets a change rewrite. A cursor model measures its own when it runs."""
        if policy == "full":
            return EVERYTHING
        if not self.partitioned:
            return NOTHING
        if self.extent is None:
            return Spans(Spans.between().ranges)
        bound = policy.removeprefix("bounded-") if policy != "forward" else None
        back = max(durations.distance(self.node.settings.lookback), durations.distance(bound))
        return self.axis.cover(Spans.between(self.axis.earlier(self.axis.floor(self.extent[1]), back)))

    def _at_least(self, spans: Spans) -> Spans:
        if not (self.partitioned and self.request.min_intervals and spans.ranges):
            return spans
        end = spans.ranges[-1][1]
        last = self._latest() if end == OPEN else self.axis.partition_of(end - 1)
        return spans | self.axis.cover(last, back=self.request.min_intervals - 1)

    def _explain(
        self, pending_change: PendingChange, stale: Staleness, key: str, policy: str, reached: Spans, left: Spans
    ) -> None:
        arrival, subject = pending_change.arrival, _SUBJECTS[pending_change.trigger]
        if arrival and self.partitioned and reached == EVERYTHING and (why := self._why_wide(arrival)):
            self.notes.append(f"A change in some partitions of `{arrival.origin}` is not confined here: {why}.")
        if not left:
            if reached == EVERYTHING:
                self.notes.append(f"{subject} reaches all history. `{key} forward` or `bounded-14d` would cap it.")
            return
        older = f"{Outdated.OWN} {self.propagation.graph.analyst.fingerprint(stale.old)[:8]}" if stale.old else ""
        built_by = {"own": older, "upstream": "older definitions upstream", "data": "older rows of its inputs"}
        self.leaves.append(Outdated(built_by[pending_change.trigger], left))
        rule = "--forward-only" if self.request.forward_only else f"{key} {policy}"
        whole = " or `--full-refresh`" if self.node.settings.full_refresh else ""
        self.notes.append(
            f"{subject} stops here, and earlier history stays (`{rule}`). To carry it on:"
            f" `sqb run {option('--select', self.node.name + '+')} --start ...`{whole}."
        )

    def _why_wide(self, arrival: ArrivingChange) -> str:
        if arrival.before and arrival.before.within:
            why = why_untied(self.propagation.columns.lineage(self.node), arrival.through, arrival.before)
            return f"{why}. If it reads a fixed span, declare it: `window ({arrival.through} N)`"
        return arrival.widened


def kept_note(kept: Spans, axis: Axis | None) -> str:
    keys = f" ({', '.join(islice(key_ranges(kept, axis), 5))})" if axis and kept else ""
    return f"It keeps the history whose source rows have expired{keys}. Only a restatement of it deletes it."


def _passed_on(change: Change) -> Change:
    """An expiry that rewrites history is no longer one to let pass. A restatement may mend any row that it rewrites."""
    if change.cause == "expiry":
        return structs.replace(change, cause="data")
    return Change("restatement") if change.cause == "restatement" else change
