"""Hashes a query so that layout, comments and the case of keywords and unquoted names do not count."""

from collections.abc import Iterable, Sequence

from sqlglot import exp
from sqlglot.tokenizer_core import Token

from airflow_provider_sqb.analysis.facts import Reference
from airflow_provider_sqb.analysis.syntax import word_at
from airflow_provider_sqb.digest import digest


def fingerprint(sql: str, tokens: Sequence[Token], references: Iterable[Reference], tree: exp.Expr | None) -> str:
    """Tables are left out: what they resolve to identifies them better than how they are spelt."""
    ends = {
        reference.start: reference.end
        for reference in references
        if reference.end and reference.kind not in ("opaque", "file", "call")
    }
    words = []
    skip_to = 0
    for token, word in zip(tokens, spell_tokens(sql, tokens, tree), strict=True):
        if token.start in ends:
            skip_to = ends[token.start]
            words.append("")
        elif token.start >= skip_to:
            words += word.split() if word == token.text.upper() else [word]
    return digest(words)


def spell_tokens(sql: str, tokens: Sequence[Token], tree: exp.Expr | None) -> list[str]:
    """Returns each token in capitals, or as it was written where its case may matter."""
    fields = _field_names(tree) if tree else set()
    words = []
    in_path = False  # as in `payload:user.homeTown`
    for at, token in enumerate(tokens):
        word = word_at(tokens, at)
        before = word_at(tokens, at - 1)
        in_path = before == ":" or (in_path and (before in (".", "[") or word in (".", "[", "]")))
        if word and token.text.isascii() and token.start not in fields and not in_path:
            words.append(word)
        else:
            words.append(sql[token.start : token.end + 1])
    return words


def _field_names(tree: exp.Expr) -> set[int]:
    """The offsets of names that reach into a value, as in `payload.userId`. In JSON their case matters."""
    nodes = list(tree.find_all(exp.Table, exp.TableAlias, exp.Column, exp.Dot, exp.PropertyEQ, exp.ColumnDef))
    tables = {part.name.lower() for table in nodes if isinstance(table, exp.Table) for part in table.parts}
    tables |= {alias.name.lower() for alias in nodes if isinstance(alias, exp.TableAlias)}
    fields: list[exp.Expr] = []
    for node in nodes:
        if isinstance(node, exp.Column):
            parts = node.parts
            column = next((at for at, part in enumerate(parts) if part.name.lower() not in tables), len(parts))
            fields += parts[column + 1 :]
        elif isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
            fields.append(node.expression)
        elif isinstance(node, exp.PropertyEQ | exp.ColumnDef):  # The name of a struct's field becomes a JSON key.
            fields += node.this.find_all(exp.Identifier)
    return {field.meta["start"] for field in fields if "start" in field.meta}
