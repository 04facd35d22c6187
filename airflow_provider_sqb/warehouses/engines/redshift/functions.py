"""A function's body as Redshift takes it: one expression, whose arguments have numbers and no names."""

from typing import TYPE_CHECKING, NamedTuple

from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.relation import Relation

if TYPE_CHECKING:
    from sqlglot import exp


class _Edit(NamedTuple):
    """Text that takes the place of `body[start:end]`."""

    start: int
    end: int
    text: str


def number_arguments(function: Relation, signature: Signature, body: str) -> str:
    """Return a function's body as it was written, less its SELECT and its alias, and with its arguments numbered.

    For example, `SELECT amount / 2 AS half` becomes `$1 / 2`.
    """
    from sqlglot import exp

    tree = _parse(body)
    if tree is None or not signature.returns or tree.find(exp.From):
        raise SqbError(
            f"`{function.name}` cannot be a function on Redshift, where each is one expression that reads no table."
            " Make it a view, or a macro."
        )
    edits = _number_arguments(tree, signature)
    if isinstance(tree, exp.Select):
        edits += _strip_select(tree, body)
    for edit in sorted(edits, reverse=True):  # from the end, so that the other edits' positions hold
        body = body[: edit.start] + edit.text + body[edit.end :]
    return body.strip()


def _parse(body: str) -> "exp.Expr | None":
    from sqlglot.errors import SqlglotError

    from airflow_provider_sqb.analysis.syntax import parse_all

    try:
        return parse_all(body, "redshift")[0]
    except SqlglotError:
        return None


def _number_arguments(tree: "exp.Expr", signature: Signature) -> list[_Edit]:
    """Return edits that put `$1` for each mention of the first argument, `$2` for the second, and so on."""
    from sqlglot import exp

    placeholders = {name: f"${number}" for number, (name, _) in enumerate(signature.arguments, start=1)}
    edits = []
    for column in tree.find_all(exp.Column):
        name = column.name.lower()
        if not column.table and name in placeholders:
            position = column.this.meta
            edits.append(_Edit(position["start"], position["end"] + 1, placeholders[name]))
    return edits


def _strip_select(select: "exp.Select", body: str) -> list[_Edit]:
    """Return edits that remove the word SELECT, and the expression's alias if it has one."""
    from sqlglot import exp, tokenize

    tokens = tokenize(body, "redshift")
    edits = [_Edit(0, tokens[0].end + 1, "")]
    if isinstance(select.expressions[0], exp.Alias):
        has_as = tokens[-2].text.upper() == "AS"
        first_of_alias = tokens[-2] if has_as else tokens[-1]
        edits.append(_Edit(first_of_alias.start, len(body), ""))
    return edits
