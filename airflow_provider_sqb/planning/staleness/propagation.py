"""Carries changes across an edge: by column through lineage, and by partition through ties."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import structs

from airflow_provider_sqb.analysis.flows import ALL, ROWS, Lineage
from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.partitions.axis import Axis, kind_of
from airflow_provider_sqb.partitions.paths import follow
from airflow_provider_sqb.partitions.spans import Spans
from airflow_provider_sqb.planning.inputs.columns import Columns
from airflow_provider_sqb.planning.inputs.ledger import Ledger
from airflow_provider_sqb.state.changes import Change, Extent
from airflow_provider_sqb.state.records import PendingWork

_MIDWAY = int(datetime(2027, 5, 13, 13, tzinfo=UTC).timestamp())


@dataclass(frozen=True)
class ArrivingChange:
    """A change as it arrives at a model."""

    origin: str
    """The model, source or function where it began."""
    change: Change
    through: str = ""
    """The direct input that passes it on."""
    before: Change | None = None
    """As it is in that input."""
    widened: str = ""
    """Why it lost its place on the way, if a view is to blame."""


class Propagation:
    def __init__(self, graph: Graph, ledger: Ledger, columns: Columns) -> None:
        self.graph, self.ledger, self.columns = graph, ledger, columns
        self.outdated_views: set[str] = set()
        """The warehouse still has another query under these names, so today's lineage says nothing of them."""

    def arrivals(
        self,
        node: Node,
        positions: Mapping[str, int],
        pending_work: Sequence[PendingWork] = (),
        ignored: frozenset[str] = frozenset(),
    ) -> list[ArrivingChange]:
        """Every change since the marks that reaches a model, through views and functions too."""
        inputs = self.ledger.live_inputs(node)
        changes = {name: list(self.ledger.since(name, positions)) for name in inputs if name not in ignored}
        for each in pending_work:
            if each.source in changes:
                changes[each.source] += filter(None, (self._unexpired(each.source, c) for c in each.changes))
        return self.traced(node, changes)

    def _unexpired(self, source: str, drift: Change) -> Change:
        """What a build found missing may have expired since. The source's own record speaks for that."""
        snapshot = self.ledger.snapshot(source)
        if not (snapshot and drift.within):
            return drift
        return drift.confined(Extent(drift.within[0].column, drift.within[0].line, ~snapshot.gone))

    def traced(
        self, node: Node, changes: Mapping[str, Sequence[Change]], between: Sequence[str] | None = None
    ) -> list[ArrivingChange]:
        """Carries changes to a model through the models `between`, in that order. By default those are its views."""
        pending = defaultdict(
            list, {name: [ArrivingChange(name, change) for change in each] for name, each in changes.items()}
        )
        nodes = self.graph.nodes
        if between is None:
            between = [name for name in self.ledger.live_inputs(node) if name in nodes and not nodes[name].holds_rows]
        for name in between:
            pending[name] += dict.fromkeys(self._carried(nodes[name], pending))  # else each diamond doubles them
        return list(dict.fromkeys(self._carried(node, pending)))

    def expired(self, node: Node) -> list[ArrivingChange]:
        """All that has ever expired in a source, as it arrives through the models that keep no history."""
        snapshots = ((name, self.ledger.snapshot(name)) for name in self.graph.sources)
        changes = {
            name: [Change("expiry", None, (Extent(self.columns.fold(each.axis.column), each.axis.line, each.gone),))]
            for name, each in snapshots
            if each and each.axis and each.gone
        }
        above = self.graph.upstream(node.parents) if changes else set()
        between = [name for name, each in self.graph.nodes.items() if name in above and not each.settings.keeps_rows]
        return self.traced(node, changes, between)

    def place_of(self, node: Node, axis: Axis, arrival: ArrivingChange) -> Spans | None:
        """The partitions of a model that a change reaches. None if nothing confines it."""
        window = node.windows.get(arrival.through)
        if window and (spans := self._along_window(node, axis, arrival)) is not None:
            return axis.cover(spans, ahead=window - 1)
        spans = arrival.change.extent(self.columns.fold(axis.column), axis.line)
        return None if spans is None else axis.cover(spans)

    def _along_window(self, node: Node, axis: Axis, arrival: ArrivingChange) -> Spans | None:
        """A window is declared on the input's column that the model's partitions come from.

        If they come from elsewhere, it is that input's partition column, or its namesake of the model's.
        """
        name, parent, fold = arrival.through, self.graph.nodes.get(arrival.through), self.columns.fold
        lineage, extents = self.columns.lineage(node), arrival.before.within if arrival.before else ()
        flow = lineage.columns.get(fold(axis.column))
        meant = {column for read, column in flow.reads if read == name and column != ROWS} if flow else set()
        if not meant:
            read = lineage.read_from(name) or set(map(fold, self.columns.of(name) or ()))
            guesses = (fold(axis.column), fold((parent and parent.settings.ordered_by) or ""))
            meant = next(({guess} for guess in guesses if guess in read), {e.column for e in extents} & read)
        found = [extent.spans for extent in extents if extent.column in meant and extent.line == axis.line]
        return Spans.union(found) if found and len(found) == len(meant) else None

    def margin(self, node: Node, axis: Axis, source: str) -> int | None:
        """How far from a partition the source rows behind it may lie. None if anywhere.

        One partition from the middle of a week, a month and a quarter is followed, and the answer doubled.
        """
        snapshot = self.ledger.snapshot(source)
        if not (snapshot and snapshot.axis and snapshot.axis.line == axis.line):
            return None
        sample = snapshot.axis.partition_of(_MIDWAY)
        change = Change("data", None, (Extent(self.columns.fold(snapshot.axis.column), axis.line, sample),))
        places = [self.place_of(node, axis, arrival) for arrival in self.traced(node, {source: [change]})]
        if not places or not all(places):
            return None
        (start, end), reached = axis.cover(sample).ranges[0], Spans.union(filter(None, places)).ranges
        return 2 * max(start - reached[0][0], reached[-1][1] - end, 0)

    def feeds(self, node: Node, name: str) -> bool:
        """Whether an incremental model's partition column or cursor comes from this input."""
        columns, wanted = self.columns.lineage(node).columns, node.settings.ordered_by or ""
        flow = columns.get(self.columns.fold(wanted)) or columns.get(wanted.lower())
        return (
            flow is None
            or name in node.cursor_inputs
            or name in node.windows
            or any(name == read for read, _ in flow.reads)
        )

    def moves(self, node: Node, arrival: ArrivingChange) -> bool:
        """False for what a model lets pass: an expiry of its history, or a restatement that it refuses."""
        cause, settings = arrival.change.cause, node.settings
        if cause == "expiry" and settings.ordered_by:
            tied = any(extent.column.lower() == settings.ordered_by.lower() for extent in arrival.change.within)
            return not (tied or self.feeds(node, arrival.through))
        return not (cause == "restatement" and settings.disable_restatement)

    def _carried(self, node: Node, pending: Mapping[str, list[ArrivingChange]]) -> Iterator[ArrivingChange]:
        for name in self.ledger.direct_inputs(node):
            for reached in pending[name]:
                outdated = node.name in self.outdated_views
                lineage = Lineage(opaque="an edit") if outdated else self.columns.lineage(node)
                columns = lineage.reach(name, reached.change.columns)
                if columns is None or columns:
                    change = Change(reached.change.cause, None if columns is None else tuple(sorted(columns)))
                    change = structs.replace(change, fed=_fed(lineage, name, reached.change))
                    change = self._placed(change, lineage, name, reached.change)
                    lost = reached.change.within and not change.within
                    why = f"in `{node.name}`, {why_untied(lineage, name, reached.change)}" if lost else reached.widened
                    yield ArrivingChange(reached.origin, change, name, reached.change, why)

    def _placed(self, change: Change, lineage: Lineage, name: str, before: Change) -> Change:
        for extent in before.within:
            kind = kind_of(self.columns.type_of(name, extent.column))
            zoned = {"zoned": True, "timestamp": False}.get(kind or "")
            for column, ties in lineage.ties.items():
                for tie in ties:
                    if (tie.input, tie.column) == (name, extent.column) and not (
                        kind == "text" and "zoned" in tie.path
                    ):
                        spans = follow(extent.spans, extent.line, tie.path, zoned)
                        change = change if spans is None else change.confined(Extent(column, extent.line, spans))
        return change

    def nondeterministic_columns(self, node: Node) -> set[str] | None:
        """The columns that any build changes, through views and functions too. None if its rows may."""
        drawn: dict[str, set[str] | None] = {}
        for name in (*self.ledger.live_inputs(node), node.name):
            each = self.graph.nodes.get(name)
            drawn[name] = (
                self._nondeterministic(each, drawn) if each and (each is node or not each.holds_rows) else set()
            )
        return drawn[node.name]

    def _nondeterministic(self, node: Node, drawn: dict[str, set[str] | None]) -> set[str] | None:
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


def _fed(lineage: Lineage, name: str, change: Change) -> tuple[str, ...] | None:
    if change.cause != "data" or not lineage.complete or name not in lineage.inputs:
        return None

    def moved(read: str, column: str) -> bool:
        return read == name and (change.fed is None or column in (*change.fed, ALL))

    fed = tuple(column for column, flow in lineage.columns.items() if any(moved(*read) for read in flow.reads))
    return None if len(fed) == len(lineage.columns) or not fed else fed


def why_untied(lineage: Lineage, name: str, change: Change) -> str:
    if lineage.opaque:
        return f"analysis does not follow {lineage.opaque}"
    columns = [extent.column for extent in change.within]
    causes = sorted({why for source, column, why in lineage.widened if source == name and column in columns})
    if causes:
        return f"{' and '.join(causes)} may carry it to other partitions"
    return f"the partitions do not follow `{name}.{columns[0]}` plainly or by truncation"
