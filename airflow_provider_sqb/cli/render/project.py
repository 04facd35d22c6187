"""A project's models, as tables, SQL and documents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from airflow_provider_sqb.cli.output import Screen
from airflow_provider_sqb.cli.render.table import show_table
from airflow_provider_sqb.cli.render.words import count, count_kinds
from airflow_provider_sqb.reports.phrases import printable

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Node


def show_graph(screen: Screen, nodes: Sequence[Node]) -> None:
    rows = [(Text(node.name, "cyan"), _kind(node), _relation(node), _inputs(node)) for node in nodes]
    show_table(screen, ("Model", "Kind", "Relation", "Reads"), rows)
    sources = {source for node in nodes for source in node.sources}
    screen.line()
    screen.say(f"{count_kinds(node.materialized for node in nodes)}, {count(len(sources), 'source')}")


def _kind(node: Node) -> str:
    return f"python {node.role}" if node.role else node.materialized


def _relation(node: Node) -> str:
    return "" if node.is_action else str(node.relation)


def _inputs(node: Node) -> Text:
    models = [Text(name, "cyan") for name in node.parents]
    return Text(", ").join(models + [Text(str(source), "magenta") for source in node.sources])


def show_fingerprints(screen: Screen, fingerprints: Mapping[str, str]) -> None:
    show_table(screen, ("Model", "Fingerprint"), [(Text(name, "cyan"), value) for name, value in fingerprints.items()])


def show_queries(screen: Screen, queries: Sequence[tuple[Node, str]]) -> None:
    """A script that runs as it is. Rich would expand tabs, even those inside string literals."""
    for node, query in (pair for pair in queries if not pair[0].role):
        screen.say((printable(f"-- {node.relation} ({node.path})", 1000), "dim"))
        may_end_in_comment = "--" in query.rpartition("\n")[2]
        screen.verbatim(query + ("\n;\n\n" if may_end_in_comment else ";\n\n"))


def node_document(node: Node) -> dict[str, object]:
    return {
        "name": node.name,
        "path": node.path,
        "materialized": node.materialized,
        "role": node.role,
        "relation": _relation(node),
        "parents": node.parents,
        "sources": [str(source) for source in node.sources],
        "description": node.settings.description,
        "owner": node.settings.owner,
        "tags": node.settings.tags,
    }
