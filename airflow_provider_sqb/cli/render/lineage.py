"""A trace as trees: of columns for a column, and of models for a model."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from rich.text import Text

from airflow_provider_sqb.analysis.flows import ROWS
from airflow_provider_sqb.cli.output import Screen
from airflow_provider_sqb.cli.render.tree import Entry, show_trees
from airflow_provider_sqb.cli.render.words import count, count_kinds
from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.compiler.tracing import Part, Read, Trace
from airflow_provider_sqb.wording import some

Branches = dict[Hashable, list[Entry]]


def show_trace(screen: Screen, graph: Graph, trace: Trace, *, whole: bool) -> None:
    cut = False
    for up, reads in ((True, trace.upstream), (False, trace.downstream)):
        if reads is None:
            continue
        if not up and trace.upstream is not None:
            screen.line()
        title = f"{'Upstream' if up else 'Downstream'} of {_label(graph, trace.start).plain}"
        screen.say((title, "bold"), f": {_extent(graph, {_ends(read, up)[1].name for read in reads})}")
        if reads:
            branches = (_by_model if trace.start.column is None else _by_column)(graph, reads, up)
            roots = [(part, _label(graph, part)) for part in _roots(trace.start, reads, up)]
            cut |= show_trees(screen, roots, branches, whole)
    if cut:
        screen.line()
        screen.say(("The nearest are shown. Add --all or --json for the rest.", "dim"))


def _ends(read: Read, up: bool) -> tuple[Part, Part]:
    """The end nearer to the start, then the farther."""
    return (read.reader, read.input) if up else (read.input, read.reader)


def _extent(graph: Graph, names: set[str]) -> str:
    kinds = [graph.nodes[name].materialized for name in names if name in graph.nodes]
    sources = len(names) - len(kinds)
    return ", ".join([count_kinds(kinds)] * bool(kinds) + [count(sources, "source")] * bool(sources)) or "nothing"


def _roots(start: Part, reads: Sequence[Read], up: bool) -> list[Part]:
    """The start, and the rows of each model above it that no other line leads to."""
    if start.column is None or not up:
        return [start]
    reached = {read.input for read in reads}
    return list(dict.fromkeys([start, *(read.reader for read in reads if read.reader not in reached)]))


def _by_column(graph: Graph, reads: Sequence[Read], up: bool) -> Branches:
    branches: Branches = defaultdict(list)
    for read in reads:
        near, far = _ends(read, up)
        branches[near].append((far, _label(graph, far)))
    return branches


def _by_model(graph: Graph, reads: Sequence[Read], up: bool) -> Branches:
    pairs: dict[tuple[Part, Part], list[Read]] = defaultdict(list)
    for read in reads:
        near, far = _ends(read, up)
        pairs[Part(near.name), Part(far.name)].append(read)
    branches: Branches = defaultdict(list)
    for (near, far), between in pairs.items():
        branches[near].append((far, Text("  ").join([_label(graph, far), *_uses(between)])))
    return branches


def _uses(reads: Sequence[Read]) -> Iterator[Text]:
    for kind, words in (("value", "values from "), ("rows", "rows by ")):
        if columns := sorted({read.input.column for read in reads if read.kind == kind and read.input.column}):
            yield Text.assemble((words, "dim"), some(columns, 6))


def _label(graph: Graph, part: Part) -> Text:
    name = (part.name, "cyan" if part.name in graph.nodes else "magenta")
    if part.column == ROWS and part.name in graph.nodes and graph.nodes[part.name].kind == "function":
        return Text.assemble(name, "()")
    if part.column == ROWS:
        return Text.assemble(("rows of ", "yellow"), name)
    return Text.assemble(name, f".{part.column}" if part.column else "")
