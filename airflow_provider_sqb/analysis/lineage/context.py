"""What the parts of the pass share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

from airflow_provider_sqb.analysis.ctes import Ctes
from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.analysis.lineage.scope import Scope
from airflow_provider_sqb.analysis.lineage.traces import NotUnderstood, Table
from airflow_provider_sqb.analysis.lineage.wording import Wording
from airflow_provider_sqb.analysis.syntax import Names
from airflow_provider_sqb.limits import MOST_QUERY_COLUMNS, MOST_TRACED_COLUMNS


@dataclass
class Context:
    sql: str
    wording: Wording
    names: Names
    traits: Traits
    inputs_at: Mapping[int, str]
    """The input whose name ends at each offset."""
    columns: Mapping[str, Sequence[str] | None]
    trace_query: Callable[["Context", exp.Expr, Scope | None], Table]
    root: exp.Expr | None = None
    """The query whose ORDER BY nobody can see, because its rows go into a table."""
    ctes: dict[int, Table] = field(default_factory=dict)
    placed: set[str] = field(default_factory=set)
    widened: set[tuple[str, str, str]] = field(default_factory=set)
    unresolved: set[tuple[str, str, int]] = field(default_factory=set)
    unresolved_in: dict[int, set[tuple[str, str, int]]] = field(default_factory=dict)
    """By CTE. They count once it is used, since an engine need not look into the others."""
    recursions: int = 0
    """How many recursive CTEs lie around what is being traced. Each has its anchor traced twice."""
    traced: int = 0

    @cached_property
    def visible(self) -> Ctes:
        return Ctes(self.names)

    def count(self, added: int, width: int) -> None:
        """Of a step that handles so many columns, in a table so wide. Stars over joins can double them each time."""
        self.traced += added
        if width > MOST_QUERY_COLUMNS:
            raise NotUnderstood(f"a query of over {MOST_QUERY_COLUMNS:,} columns")
        if self.traced > MOST_TRACED_COLUMNS:
            raise NotUnderstood(f"over {MOST_TRACED_COLUMNS:,} columns in all the parts of a query")

    def query(self, node: exp.Expr, outer: Scope | None) -> Table:
        return self.trace_query(self, node, outer)

    def input_of(self, name: exp.Expr) -> str | None:
        """The model, source or function that an identifier or a call names."""
        named = name.this if isinstance(name.this, exp.Identifier) else name
        found = self.inputs_at.get(named.meta.get("end", -2) + 1)
        if found:
            self.placed.add(found)
        return found

    def written(self, function: exp.Expr) -> str:
        """A function's name as the author wrote it. sqlglot merges names that an engine may tell apart."""
        if isinstance(function, exp.Anonymous):
            return function.name.lower()
        meta = function.meta
        return self.sql[meta["start"] : meta["end"] + 1].strip('"`').lower() if "start" in meta else ""


def require_only(node: exp.Expr, understood: set[str]) -> None:
    for key, value in node.args.items():
        if value and key not in understood:
            raise NotUnderstood({"pivots": "PIVOT or UNPIVOT"}.get(key) or key.strip("_").replace("_", " ").upper())
