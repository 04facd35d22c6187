"""A function's body as Redshift takes it: one expression, whose arguments have numbers and no names."""

from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.relation import Relation


def positional(function: Relation, signature: Signature, body: str) -> str:
    """The text as it was written, less its SELECT, and with `$1` for each mention of the first argument."""
    from sqlglot import exp, tokenize
    from sqlglot.errors import SqlglotError

    from airflow_provider_sqb.analysis.syntax import parse_all

    try:
        tree = parse_all(body, "redshift")[0]
    except SqlglotError:
        tree = None
    if tree is None or not signature.returns or tree.find(exp.From):
        raise SqbError(
            f"`{function.name}` cannot be a function on Redshift, where each is one expression that reads no table."
            " Make it a view, or a macro."
        )
    numbers = {name: f"${at}" for at, (name, _) in enumerate(signature.arguments, 1)}
    edits = [
        (column.this.meta["start"], column.this.meta["end"] + 1, numbers[column.name.lower()])
        for column in tree.find_all(exp.Column)
        if not column.table and column.name.lower() in numbers
    ]
    if isinstance(tree, exp.Select):
        tokens = tokenize(body, "redshift")
        edits.append((0, tokens[0].end + 1, ""))
        if isinstance(tree.expressions[0], exp.Alias):
            edits.append((tokens[-2 if tokens[-2].text.upper() == "AS" else -1].start, len(body), ""))
    for start, end, text in sorted(edits, reverse=True):
        body = body[:start] + text + body[end:]
    return body.strip()
