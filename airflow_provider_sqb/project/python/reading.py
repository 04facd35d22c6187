"""Reads one Python file's syntax."""

import ast
import copy
from collections.abc import Iterator
from typing import Any, cast, get_args

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.project.formats.files import make_error
from airflow_provider_sqb.project.python.model import FOLDER, Found, Module, Role

_NODES = "airflow_provider_sqb.nodes"
Function = ast.FunctionDef | ast.AsyncFunctionDef


def read_module(path: str, text: str) -> Module:
    try:
        tree = ast.parse(text, path)
        return _module(path, text, tree)
    except SyntaxError as error:
        raise make_error(path, error.lineno or 1, f"This is not valid Python: {error.msg}. Mend it.") from None
    except (RecursionError, MemoryError):
        raise make_error(path, 1, "The file nests too deeply. Simplify it.") from None


def _module(path: str, text: str, tree: ast.Module) -> Module:
    roles = _roles(tree)
    marked = {
        function: (roles[name], decorator)
        for function in ast.walk(tree)
        if isinstance(function, Function)
        for decorator in function.decorator_list
        if (name := ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)) in roles
    }
    nodes = []
    for function, (role, decorator) in marked.items():
        if function not in tree.body or isinstance(function, ast.AsyncFunctionDef):
            raise make_error(
                path, function.lineno, f"`{function.name}` must be a plain function at the top of its file."
            )
        if role not in ("loader", "model") and _yields(function):
            raise make_error(path, function.lineno, f"`{function.name}` yields, so it would never run. Use `return`.")
        arguments = {"description": ast.get_docstring(function) or ""} | _arguments(path, decorator)
        own = digest([_bare(each, marked) for each in _reached(tree, function, marked)])
        nodes.append(
            Found(role, function.name, function.lineno, arguments, ast.get_source_segment(text, function) or "", own)
        )
    whole = digest([_bare(each, marked) for each in tree.body])
    return Module(digest(text), whole, tuple(sorted(set(_imports(path, tree)))), tuple(nodes))


def _yields(node: ast.AST) -> bool:
    inside = (each for each in ast.iter_child_nodes(node) if not isinstance(each, Function | ast.Lambda))
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(map(_yields, inside))


def _roles(tree: ast.Module) -> dict[str, Role]:
    """The role of each spelling of a decorator."""
    names: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module == _NODES and node.names[0].name == "*":
            names |= {role: f"{_NODES}.{role}" for role in get_args(Role)}
        elif isinstance(node, ast.ImportFrom):
            names |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    wanted = {f"{_NODES}.{role}": cast(Role, role) for role in get_args(Role)}
    return {
        local + full.removeprefix(meant): role
        for local, meant in names.items()
        for full, role in wanted.items()
        if f"{full}.".startswith(f"{meant}.")
    }


def _arguments(path: str, decorator: ast.expr) -> dict[str, Any]:
    if not isinstance(decorator, ast.Call):
        return {}
    try:
        if decorator.args or not all(keyword.arg for keyword in decorator.keywords):
            raise ValueError
        return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in decorator.keywords}
    except (ValueError, TypeError):
        remedy = 'Write each as a keyword with a literal, such as reads=["orders"].'
        raise make_error(path, decorator.lineno, f"A decorator is read without running the file. {remedy}") from None


def _reached(tree: ast.Module, function: Function, marked: dict[Function, Any]) -> list[ast.stmt]:
    """All of the file but the other nodes that nothing here names."""
    kept = [each for each in tree.body if each is function or each not in marked]
    while True:
        names = {node.id for each in kept for node in ast.walk(each) if isinstance(node, ast.Name)}
        if not (more := [each for each in marked if each.name in names and each not in kept]):
            return [each for each in tree.body if each in kept]
        kept += more


def _bare(statement: ast.stmt, marked: dict[Function, tuple[Role, ast.expr]]) -> object:
    """Less a node's docstring and decorator, whose settings count by themselves."""
    if isinstance(statement, Function) and statement in marked:
        ours, statement = marked[statement][1], copy.copy(statement)
        statement.decorator_list = [each for each in statement.decorator_list if each is not ours]
        statement.body = statement.body[ast.get_docstring(statement) is not None :] or [ast.Pass()]
    return _shape(statement)


def _shape(node: object) -> object:
    """The same under every Python. The text of `unparse` is not, and new versions add fields that are mostly empty."""
    if isinstance(node, list):
        return list(map(_shape, node))
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: _shape(value) for name, value in ast.iter_fields(node) if value is not None and value != []}
    return type(node).__name__, fields


def _imports(path: str, tree: ast.Module) -> Iterator[str]:
    package = path.removeprefix(f"{FOLDER}/").split("/")[:-1]
    yield ".".join(package)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*(package[: len(package) - node.level + 1] if node.level else ()), *filter(None, [node.module])]
            yield from (".".join([*base, alias.name]) for alias in node.names)
