"""A project with every name resolved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.analysis.facts import Facts
from airflow_provider_sqb.compiler.analyst import Analyst, fingerprint
from airflow_provider_sqb.errors import Diagnostic
from airflow_provider_sqb.project.models.quality import Audit, Severity
from airflow_provider_sqb.project.models.settings import Settings
from airflow_provider_sqb.project.python.model import Call, Role
from airflow_provider_sqb.project.sources import SourceSettings
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.definition import Definition


class Source(Struct, frozen=True):
    """Something that models read and the project does not build."""

    name: str
    relation: Relation | None
    """None for a read that names no table."""
    settings: SourceSettings = SourceSettings()
    files: str | None = None
    """A path or a glob."""


class Node(Struct, frozen=True, kw_only=True):
    name: str
    path: str
    line: int
    """The line on which its query starts."""
    relation: Relation
    definition: Definition
    facts: Facts
    parents: tuple[str, ...]
    """The models that it reads."""
    sources: tuple[str, ...]
    windows: dict[str, int] = {}
    cursor_inputs: dict[str, str] = {}
    """As in its settings, but by the inputs' names in the graph."""
    loaders: tuple[str, ...] = ()
    """Those that fill its sources."""
    after: tuple[str, ...] = ()
    """The other models that its audits read, and the loaders of the sources that they read."""
    calls: dict[str, Call] = {}
    """Its Python hooks, and under "" its own function."""

    @property
    def needs(self) -> tuple[str, ...]:
        """All that must be built before it."""
        return self.parents + self.loaders + self.after

    @property
    def role(self) -> Role | None:
        return self.definition.code.role if self.definition.code else None

    @property
    def is_action(self) -> bool:
        """A Python node that makes no table. Planning takes it for one that is always there."""
        return self.definition.makes == "nothing"

    @property
    def settings(self) -> Settings:
        return self.definition.settings

    @property
    def materialized(self) -> str:
        return self.definition.materialized

    @property
    def kind(self) -> Literal["table", "view", "function"]:
        """What it is in the warehouse."""
        return "function" if self.definition.kind == "function" else "view" if self.materialized == "view" else "table"

    @property
    def holds_rows(self) -> bool:
        """Views and functions hold none, so their readers look through them."""
        return self.kind == "table"

    @property
    def rebuild(self) -> str:
        return self.settings.rebuild or ("daily" if self.facts.reads_clock else "never")

    @property
    def foreign_calls(self) -> list[str]:
        """What it calls, other than the project's functions."""
        return [call for call in self.facts.calls if call not in map(str.lower, self.parents)]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.definition.seed.notes if self.definition.seed else ()

    @property
    def sql(self) -> str:
        return self.definition.sql

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.facts, self.definition)

    def diagnostic(self, offset: int, message: str) -> Diagnostic:
        """At an offset in its query. As text, it serves as a warning too."""
        return Diagnostic(self.path, self.line + self.sql.count("\n", 0, offset), message)


class AuditNode(Struct, frozen=True, kw_only=True):
    """A declared audit, an audit's file, or with neither a contract."""

    name: str
    path: str
    line: int
    severity: Severity = "error"
    owner: str | None
    """The model whose rows it holds back. None if it can only follow all that it reads."""
    inputs: tuple[str, ...]
    """The models and sources that it reads, the owner first."""
    declared: Audit | None = None
    file: Node | None = None

    @property
    def task(self) -> str:
        """What runs it, and the head that keeps its result."""
        return self.owner or f"audit:{self.name}"


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, Node]
    """In topological order."""
    sources: dict[str, Source]
    warnings: tuple[str, ...]
    analyst: Analyst
    audits: tuple[AuditNode, ...] = ()

    @cached_property
    def audits_of(self) -> dict[str, list[AuditNode]]:
        """By owner."""
        found: dict[str, list[AuditNode]] = {}
        for audit in self.audits:
            found.setdefault(audit.task, []).append(audit)
        return found

    def behind(self, names: Iterable[str]) -> set[str]:
        """These, and all that reading them reads: through views and functions."""
        found, queue = set[str](), list(names)
        while queue:
            node = self.nodes.get(name := queue.pop())
            if name not in found and node and not node.holds_rows:
                queue += node.parents + node.sources
            found.add(name)
        return found

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """The direct readers of each model and source."""
        children: dict[str, list[str]] = {name: [] for name in (*self.nodes, *self.sources)}
        for node in self.nodes.values():
            for name in (*node.parents, *node.sources):
                children[name].append(node.name)
        return children

    def upstream(self, names: Iterable[str]) -> set[str]:
        """These models and all that they read."""
        found = set(names)
        for node in reversed(self.nodes.values()):
            if node.name in found:
                found.update(node.needs)
        return found

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These models and all that read them."""
        found = set(names)
        for node in self.nodes.values():
            if not found.isdisjoint(node.parents + node.loaders):
                found.add(node.name)
        return found

    def select(self, select: Sequence[str] = (), exclude: Sequence[str] = ()) -> list[str]:
        """The models that the selectors name, in topological order. No selector means all."""
        from airflow_provider_sqb.compiler.selectors import matching

        chosen = matching(self, select) if any(map(str.strip, select)) else self.nodes.keys()
        left_out = matching(self, exclude)
        return [name for name in self.nodes if name in chosen and name not in left_out]

    def parents_within(self, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """For each name, its nearest ancestors among the names: order holds across the models left out."""
        within = set(names)
        nearest: dict[str, tuple[str, ...]] = {}
        for name, node in self.nodes.items():
            found = (near for parent in node.needs for near in ((parent,) if parent in within else nearest[parent]))
            nearest[name] = node.needs if within.issuperset(node.needs) else tuple(sorted(set(found)))
        return {name: parents for name, parents in nearest.items() if name in within}
