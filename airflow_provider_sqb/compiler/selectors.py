"""The language of `--select` and `--exclude`. Every parse of a DAG file uses it, so it loads no library.

selector = term (" " term)*            union
term     = walk ("," walk)*            intersection
walk     = ["+"] atom ["~" atom] ["+"]
atom     = name | glob | "tag:" x | "path:" x | "source:" x
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from airflow_provider_sqb.errors import SqbError, did_you_mean

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Graph, Node

_FORMS = "Write name, glob*, +name, name+, tag:x, path:x, source:x or a~b."
_SEE_GRAPH = "`sqb graph` lists them."


def matching(graph: "Graph", selectors: Sequence[str]) -> set[str]:
    """The union of the selectors. One that is a model's name is that name, whatever characters it holds."""
    return {name for text in selectors for term in _terms(graph, text) for name in _intersection(graph, term)}


def model_named(graph: "Graph", name: str) -> str:
    if name in graph.nodes:
        return name
    for known in graph.nodes:
        if known.lower() == name.lower():
            return known
    if name in graph.sources:
        raise SqbError(f"`{name}` is a source, not a model. The selector `source:{name}` gives its readers.")
    raise SqbError(f"There is no model `{name}`. {did_you_mean(name, graph.nodes, _SEE_GRAPH)}")


def _terms(graph: "Graph", text: str) -> list[str]:
    return [text] if _marked_name(graph, text) else ",".join(map(str.strip, text.split(","))).split()


def _marked_name(graph: "Graph", text: str) -> tuple[bool, str, bool] | None:
    """A model's exact name, and whether a plus stands before it and after it."""
    for name in (text, text.removeprefix("+"), text.removesuffix("+"), text.removeprefix("+").removesuffix("+")):
        if name in graph.nodes:
            before, _, after = text.rpartition(name)
            return bool(before), name, bool(after)
    return None


def _intersection(graph: "Graph", term: str) -> set[str]:
    walks = [term] if _marked_name(graph, term) else term.split(",")
    return set.intersection(*(_walk(graph, walk, term) for walk in walks))


def _walk(graph: "Graph", walk: str, term: str) -> set[str]:
    plain = walk.startswith("+"), walk.removeprefix("+").removesuffix("+"), walk.endswith("+")
    up, core, down = _marked_name(graph, walk) or plain
    ends = [core] if core in graph.nodes else core.split("~")
    if len(ends) > 2 or not all(ends):
        raise SqbError(f"`{term}` is not a selector. {_FORMS}")
    found = _between(graph, *ends) if len(ends) == 2 else _atom(graph, core)
    return (graph.upstream(found) if up else found) | (graph.downstream(found) if down else found)


def _between(graph: "Graph", first: str, last: str) -> set[str]:
    starts, ends = _atom(graph, first), _atom(graph, last)
    if found := graph.downstream(starts) & graph.upstream(ends):
        return found
    remedy = f"Did you mean `{last}~{first}`?" if graph.downstream(ends) & starts else "`sqb graph` shows what does."
    raise SqbError(f"`{last}` does not read `{first}`, directly or through other models. {remedy}")


def _atom(graph: "Graph", atom: str) -> set[str]:
    if atom in graph.nodes:
        return {atom}
    method, colon, value = atom.partition(":")
    if colon:
        return _labelled(graph, method, value)
    if "*" not in atom and "?" not in atom:
        return {model_named(graph, atom)}
    if found := _like(atom, graph.nodes):
        return found
    raise SqbError(f"No model matches `{atom}`. {did_you_mean(atom, graph.nodes, _SEE_GRAPH)}")


def _labelled(graph: "Graph", method: str, value: str) -> set[str]:
    if method not in _METHODS:
        remedy = did_you_mean(f"{method}:", (f"{known}:" for known in _METHODS), _FORMS)
        raise SqbError(f"`{method}:` is not a kind of selector. {remedy}")
    labels = {name: set(_METHODS[method](node)) for name, node in graph.nodes.items()}
    known = {label for own in labels.values() for label in own}
    wanted = _like(value.replace("\\", "/").removeprefix("./").rstrip("/") if method == "path" else value, known)
    if not wanted:
        remedy = did_you_mean(value, known, "`sqb graph --json` lists them.")
        raise SqbError(f"No model has the {method} `{value}`. {remedy}")
    return {name for name, own in labels.items() if not wanted.isdisjoint(own)}


def _like(pattern: str, known: Collection[str]) -> set[str]:
    """Only `*` and `?` are special. Case counts only if it gives an exact match."""
    if pattern in known:
        return {pattern}
    folded = pattern.lower().replace("[", "[[]")
    return {word for word in known if fnmatchcase(word.lower(), folded)}


def _paths(node: "Node") -> Iterator[str]:
    """Its file and each folder above it, with and without `models/`."""
    for path in (node.path, node.path.removeprefix("models/")):
        while path:
            yield path
            path = path.rpartition("/")[0]


def _sources(node: "Node") -> Iterator[str]:
    """Each source that it reads, by its full name, its table and its schema."""
    for key in node.sources:
        name = key.removeprefix("source:")
        yield from filter(None, (name, *name.rpartition(".")[::2]))


_METHODS: dict[str, Callable[["Node"], Iterable[str]]] = {
    "tag": lambda node: node.settings.tags,
    "path": _paths,
    "source": _sources,
}
