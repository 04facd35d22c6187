"""Pins a step's reads to the snapshots that its plan saw, so that all models of a run read the same data."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from airflow_provider_sqb.analysis.facts import Reference
from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.compiler.render import render
from airflow_provider_sqb.planning.inputs.plan_inputs import Observation
from airflow_provider_sqb.warehouses.sql.statements import Statements

_TRAVELS = re.compile(r"\s*(for\s+)?(version|timestamp|system_\w+)\s+as\s+of\b", re.IGNORECASE)
_LONGEST_VIEW = 100_000
"""In characters, with the views behind it written out."""


@dataclass(frozen=True)
class Pinned:
    text: str
    sources: frozenset[str] = frozenset()
    """Those that it reads pinned."""
    live: frozenset[str] = frozenset()
    """Those that it reads as they are."""


class Pins:
    """A view must stay live, so a table that reads one has the view's query, pinned, in its place."""

    def __init__(
        self, graph: Graph, observations: Mapping[str, Observation], sql: Statements, is_current: Callable[[str], bool]
    ) -> None:
        self._graph, self._sql, self._is_current = graph, sql, is_current
        self._versions = {n: s.snapshot.version for n, s in observations.items() if s.snapshot and s.snapshot.version}
        self._views: dict[str, Pinned] = {}

    def query(self, node: Node) -> Pinned:
        if not (self._versions and node.holds_rows):
            return Pinned(render(node, self._graph, self._sql))
        return self._query(node)

    def read(self, name: str) -> str | None:
        """What a FROM has for an input, if that is not plainly its relation."""
        found = self._input(name) if self._versions else None
        return found.text if found and found.sources else None

    def _query(self, node: Node) -> Pinned:
        reads: dict[Reference, Pinned] = {}
        text = render(node, self._graph, self._sql, partial(self._instead, node, reads))
        named = (r for r in node.facts.references if r.kind != "qualifier" and r not in reads)
        untouched = {name for reference in named if (name := node.definition.input_of(reference))}
        live = frozenset().union(*(each.live for each in reads.values()), *map(self._behind, untouched))
        return Pinned(text, frozenset().union(*(each.sources for each in reads.values())), live)

    def _instead(self, node: Node, reads: dict[Reference, Pinned], reference: Reference, name: str) -> str | None:
        if node.facts.unparsed or _TRAVELS.match(node.sql, reference.end) or not (found := self._input(name)).sources:
            return None
        reads[reference] = found
        return found.text

    def _input(self, name: str) -> Pinned:
        source = self._graph.sources.get(name)
        if source and source.relation and name in self._versions:
            return Pinned(
                self._sql.pinned(self._sql.relation(source.relation), self._versions[name]), frozenset({name})
            )
        if not self._is_written_out(name):
            return Pinned("")
        waiting = [name]
        while waiting:  # Parents first, with no recursion, since views may lie hundreds deep.
            view = self._graph.nodes[waiting[-1]]
            if before := [each for each in view.parents if self._is_written_out(each) and each not in self._views]:
                waiting += before
            elif waiting.pop() not in self._views:
                found = self._query(view)
                fits = len(found.text) <= _LONGEST_VIEW
                self._views[view.name] = (
                    Pinned(f"(\n{found.text}\n)", found.sources, found.live) if fits else Pinned("")
                )
        return self._views[name]

    def _is_written_out(self, name: str) -> bool:
        node = self._graph.nodes.get(name)
        return node is not None and node.kind == "view" and self._is_current(name)

    def _behind(self, name: str) -> set[str]:
        """The sources that reading an input reads."""
        return self._graph.behind([name]) & self._graph.sources.keys()
