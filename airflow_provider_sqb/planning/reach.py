"""Carries changes across an edge: by column through lineage, and by partition through ties."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from airflow_provider_sqb.analysis.flows import Lineage
from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.partitions.axis import kind_of
from airflow_provider_sqb.partitions.paths import follow
from airflow_provider_sqb.planning.columns import Columns
from airflow_provider_sqb.planning.ledger import Ledger
from airflow_provider_sqb.state.changes import Change, Extent


@dataclass(frozen=True)
class Reached:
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


class Reach:
    def __init__(self, graph: Graph, ledger: Ledger, columns: Columns) -> None:
        self.graph, self.ledger, self.columns = graph, ledger, columns
        self.outdated_views: set[str] = set()
        """The warehouse still has another query under these names, so today's lineage says nothing of them."""

    def arrivals(self, node: Node, marks: Mapping[str, int], ignored: frozenset[str] = frozenset()) -> list[Reached]:
        """Every change since the marks that reaches a model, through views and functions too."""
        pending: dict[str, list[Reached]] = {}
        for name in self.ledger.live_inputs(node):
            pending[name] = [Reached(name, change) for change in self.ledger.since(name, marks) if name not in ignored]
            if (view := self.graph.nodes.get(name)) and not view.holds_rows:
                pending[name] += self._carried(view, pending)
        return list(self._carried(node, pending))

    def _carried(self, node: Node, pending: Mapping[str, list[Reached]]) -> Iterator[Reached]:
        for name in self.ledger.direct_inputs(node):
            for reached in pending[name]:
                outdated = node.name in self.outdated_views
                lineage = Lineage(opaque="an edit") if outdated else self.columns.lineage(node)
                columns = lineage.reach(name, reached.change.columns)
                if columns is None or columns:
                    change = Change(reached.change.cause, None if columns is None else tuple(sorted(columns)))
                    change = self._placed(change, lineage, name, reached.change)
                    lost = reached.change.within and not change.within
                    why = f"in `{node.name}`, {why_untied(lineage, name, reached.change)}" if lost else reached.widened
                    yield Reached(reached.origin, change, name, reached.change, why)

    def _placed(self, change: Change, lineage: Lineage, name: str, before: Change) -> Change:
        for extent in before.within:
            kind = kind_of(self.columns.type_of(name, extent.column))
            zoned = {"zoned": True, "timestamp": False}.get(kind or "")
            for column, ties in lineage.ties.items():
                for tie in ties:
                    if (tie.input, tie.column) == (name, extent.column):
                        spans = follow(extent.spans, extent.line, tie.path, zoned)
                        change = change if spans is None else change.confined(Extent(column, extent.line, spans))
        return change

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


def why_untied(lineage: Lineage, name: str, change: Change) -> str:
    if lineage.opaque:
        return f"analysis does not follow {lineage.opaque}"
    columns = [extent.column for extent in change.within]
    causes = sorted({why for source, column, why in lineage.widened if source == name and column in columns})
    if causes:
        return f"{' and '.join(causes)} may carry it to other partitions"
    return f"the partitions do not follow `{name}.{columns[0]}` plainly or by truncation"
