"""The language of `--select` and `--exclude`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from airflow_provider_sqb.errors import SqbError, did_you_mean

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Graph


def matching(graph: "Graph", selectors: Sequence[str]) -> set[str]:
    terms = (term for text in selectors for term in ([text] if text.strip("+") in graph.nodes else text.split()))
    return {name for term in terms for name in _term(graph, term)}


def _term(graph: "Graph", term: str) -> set[str]:
    named = {model_named(graph, term.strip("+"))}
    above = graph.upstream(named) if term.startswith("+") else named
    return above | (graph.downstream(named) if term.endswith("+") else named)


def model_named(graph: "Graph", name: str) -> str:
    if name in graph.nodes:
        return name
    for known in graph.nodes:
        if known.lower() == name.lower():
            return known
    raise SqbError(f"There is no model `{name}`. {did_you_mean(name, graph.nodes, '`sqb graph` lists them.')}")
