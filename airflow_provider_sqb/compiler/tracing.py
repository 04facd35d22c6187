"""Follows a column, or a whole model, up to what it is made from and down to what it reaches."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.analysis.flows import ALL, ROWS, Lineage
from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.errors import SqbError, did_you_mean


class Part(Struct, frozen=True):
    """A part of a model or a source."""

    name: str
    column: str | None = None
    """`ROWS` for which rows exist, `ALL` for columns whose names are not known, None for the whole."""


class Read(Struct, frozen=True):
    """`reader` depends on `input`: for its values, or for which of its rows exist."""

    input: Part
    reader: Part
    kind: Literal["value", "rows"]


class Trace(Struct, frozen=True):
    start: Part
    upstream: tuple[Read, ...] | None
    """Nearest first. None if it was not asked for."""
    downstream: tuple[Read, ...] | None
    warnings: tuple[str, ...]


class Tracer:
    def __init__(self, graph: Graph, lineages: Mapping[str, Lineage]) -> None:
        self._graph, self._lineages = graph, lineages

    def trace(self, target: str, *, up: bool = True, down: bool = True) -> Trace:
        """`target` is a model or a source, with or without `.column`."""
        start = self._find(target)
        upstream = _follow(_with_rows(start), self._inputs, lambda read: _with_rows(read.input)) if up else None
        downstream = _follow([start], self._readers, lambda read: [read.reader]) if down else None
        readers = dict.fromkeys(read.reader.name for read in (*(upstream or ()), *(downstream or ())))
        return Trace(start, upstream, downstream, (*self._unknown(start), *self._guesses(readers)))

    def _find(self, target: str) -> Part:
        known = [*self._graph.nodes, *self._graph.sources]
        if name := _spelled(target, known):
            return Part(name)
        for dot in reversed([at for at, character in enumerate(target[:-1]) if character == "."]):
            if name := _spelled(target[:dot], known):
                return Part(name, self._column(name, target[dot + 1 :]))
        remedy = did_you_mean(target.rpartition(".")[0], known) or did_you_mean(target, known, "See `sqb graph`.")
        raise SqbError(f"`{target}` names no model or source. {remedy}")

    def _column(self, name: str, column: str) -> str:
        known = self._columns(name)
        if found := _spelled(column, known):
            return found
        if self._is_closed(name):
            remedy = did_you_mean(column, known, f"It has: {', '.join(known)}.")
            raise SqbError(f"`{name}` has no column `{column}`. {remedy}")
        return column

    def _is_closed(self, name: str) -> bool:
        """Whether all its columns are known by name."""
        return name in self._lineages and self._lineages[name].complete

    def _columns(self, name: str) -> list[str]:
        """Those that it is known to have, or that some model reads from it."""
        own = self._lineages[name].columns if name in self._lineages else ()
        read = () if self._is_closed(name) else (read.input.column for read in self._reads_from[name])
        return [column for column in dict.fromkeys((*own, *read)) if column and column != ALL]

    def _unknown(self, start: Part) -> Iterator[str]:
        if start.column and start.column not in (known := self._columns(start.name)):
            remedy = did_you_mean(start.column, known, "Check its spelling in the warehouse.")
            yield f"No model names a column `{start.column}` of `{start.name}`. {remedy}"

    def _guesses(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if construct := self._lineages[name].opaque:
                yield f"`{name}` counts as reading every column of its inputs. Not understood: {construct}."
            elif unlisted := [each for each in _starred(self._lineages[name]) if each in self._graph.sources]:
                yield f"`{name}` reads all of `{unlisted[0]}`. To trace it by column, list its `columns` in sqb.toml."

    @cached_property
    def _reads_by(self) -> dict[str, list[Read]]:
        return defaultdict(list, {name: list(self._reads(name)) for name in self._graph.nodes})

    @cached_property
    def _reads_from(self) -> dict[str, list[Read]]:
        found: dict[str, list[Read]] = defaultdict(list)
        for name in self._graph.nodes:
            for read in self._reads_by[name]:
                found[read.input.name].append(read)
        return found

    def _reads(self, name: str) -> Iterator[Read]:
        lineage, node = self._lineages[name], self._graph.nodes[name]
        flows = {column: flow.reads for column, flow in lineage.columns.items()} | {ROWS: lineage.rows.reads}
        if lineage.opaque:
            flows = dict.fromkeys((ALL, ROWS), tuple((each, ALL) for each in (*node.parents, *node.sources)))
        elif not lineage.complete:  # The columns that have no name here come out of a star.
            flows[ALL] = tuple((each, ALL) for each in _starred(lineage))
        for column in flows:
            flows[column] += tuple((each, ALL) for each in sorted(node.hidden) if (each, ALL) not in flows[column])
        for column, reads in flows.items():
            yield from (Read(Part(*read), Part(name, column), "value" if column else "rows") for read in reads)

    def _inputs(self, part: Part) -> list[Read]:
        reads = self._reads_by[part.name]
        if part.column is None or not reads:
            return reads
        named = part.column == ROWS or part.column in self._lineages[part.name].columns
        column = part.column if named else ALL
        found = (r for r in reads if r.reader.column == column or (part.column == ALL and r.kind == "value"))
        return [Read(read.input, part, read.kind) for read in found]

    def _readers(self, part: Part) -> list[Read]:
        """Where a reader's rows are reached by a model's rows, its single columns would add nothing."""
        reads = self._reads_from[part.name]
        if part.column is None:
            return reads
        if part.column == ROWS:
            whole = {read.reader.name for read in reads if read.kind == "rows"}
            found = [read for read in reads if read.kind == "rows" or read.reader.name not in whole]
        else:
            found = [r for r in reads if r.input == part or (r.input.column and ALL in (part.column, r.input.column))]
        return [Read(part, read.reader, read.kind) for read in found]


def _starred(lineage: Lineage) -> list[str]:
    """The inputs that it reads whole, without knowing their columns."""
    return [name for name, column in lineage.rows.reads if column == ALL]


def _with_rows(part: Part) -> list[Part]:
    """What a column holds depends on which rows its model has."""
    return [part, Part(part.name, ROWS)] if part.column else [part]


def _follow(
    starts: list[Part], reads_of: Callable[[Part], Iterable[Read]], onward: Callable[[Read], list[Part]]
) -> tuple[Read, ...]:
    seen, pending = set(starts), deque(starts)
    found: dict[Read, None] = {}
    while pending:
        for read in reads_of(pending.popleft()):
            found[read] = None
            new = [part for part in onward(read) if part not in seen]
            seen.update(new)
            pending.extend(new)
    return tuple(found)


def _spelled(word: str, known: list[str]) -> str | None:
    return word if word in known else next((each for each in known if each.lower() == word.lower()), None)
