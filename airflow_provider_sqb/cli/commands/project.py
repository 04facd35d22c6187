"""`graph`, `fingerprint` and `compile`: the project, with no warehouse."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import TYPE_CHECKING

from airflow_provider_sqb.cli.command import Command, Invocation
from airflow_provider_sqb.cli.flags import selection_flags
from airflow_provider_sqb.cli.render.errors import show_warnings
from airflow_provider_sqb.cli.render.mermaid import flowchart
from airflow_provider_sqb.cli.render.project import node_document, show_fingerprints, show_graph, show_queries
from airflow_provider_sqb.errors import UsageError

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Node


def graph(call: Invocation) -> int:
    if call.output.json and call.args.format not in (None, "json"):
        raise UsageError(f"--json and --format {call.args.format} ask for different output. Give one of them.")
    nodes = _selected(call)
    if call.output.json:
        _answer(call, [node_document(node) for node in nodes])
    elif call.args.format == "mermaid":
        call.output.out.verbatim(flowchart(call.workspace.graph, nodes))
    else:
        show_graph(call.output.out, nodes)
    return 0


def fingerprint(call: Invocation) -> int:
    nodes, known = _selected(call), call.workspace.fingerprints()
    fingerprints = {node.name: known[node.name] for node in nodes}
    if call.output.json:
        _answer(call, [{"name": name, "fingerprint": value} for name, value in fingerprints.items()])
    else:
        show_fingerprints(call.output.out, fingerprints)
    return 0


def compile_(call: Invocation) -> int:
    nodes, queries = _selected(call), call.workspace.compile()
    if call.output.json:
        _answer(
            call, [{"name": node.name, "relation": str(node.relation), "sql": queries[node.name]} for node in nodes]
        )
    else:
        show_queries(call.output.out, [(node, queries[node.name]) for node in nodes])
    return 0


def _selected(call: Invocation) -> list[Node]:
    whole = call.workspace.graph
    show_warnings(call.output.err, whole.warnings)
    return [whole.nodes[name] for name in whole.select(call.args.select, call.args.exclude)]


def _answer(call: Invocation, models: list[dict[str, object]]) -> None:
    call.output.document({"models": models, "warnings": call.workspace.graph.warnings})


def _graph_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "mermaid", "json"), help="how to print it (default: text)")


GRAPH = Command("graph", "list the models and what each reads", graph, (_graph_flags, selection_flags))
FINGERPRINT = Command("fingerprint", "print the hash of each model's query", fingerprint, (selection_flags,))
COMPILE = Command(
    "compile", "print each query with its names resolved, and save the cache", compile_, (selection_flags,)
)
