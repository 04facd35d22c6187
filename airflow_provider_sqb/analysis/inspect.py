"""One pass over a model's SQL for all that does not depend on other models."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import structs
from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from airflow_provider_sqb.analysis.bounds import TooLarge
from airflow_provider_sqb.analysis.facts import Facts, Problem, Reference
from airflow_provider_sqb.analysis.fingerprint import fingerprint
from airflow_provider_sqb.analysis.operators import find_operators
from airflow_provider_sqb.analysis.pasted import false_spaces, false_words
from airflow_provider_sqb.analysis.references import references, token_references
from airflow_provider_sqb.analysis.script import script
from airflow_provider_sqb.analysis.syntax import Names, Parsed, collapse_markers, is_name, parse_tokens, word_at
from airflow_provider_sqb.analysis.volatility import reads_clock

_WRITES = "A model only reads, and this query writes. Keep just its SELECT."
_TELLING = frozenset(TokenType[name] for name in ("L_PAREN", "R_PAREN", "L_BRACE", "VAR", "INTO", "DELETE", "UPDATE"))


def inspect(text: str, dialect_name: str, *, expression: bool = False) -> Facts:
    """With `expression`, the text is a scalar function's body."""
    dialect = Dialect.get_or_raise(dialect_name)
    names, tokenizer = Names.in_dialect(dialect), dialect.tokenizer()
    try:
        found = script(tokenizer.tokenize(text), names, expression)
    except TokenError:
        at = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        found = Problem(len(text) - len(text[at:].lstrip()), "A quote or comment never ends. Close it.")
    if isinstance(found, Problem):
        return Facts(diagnostics=(found,))
    tokens, markers = collapse_markers(found.query)
    start, end = tokens[0].start, tokens[-1].end + 1
    tree = _tree(tokens, text, dialect)
    parsed = None if isinstance(tree, Problem) else tree
    read = references(Parsed(parsed, markers), tokens, names) if parsed else token_references(tokens, markers, names)
    calls = _calls(tokens, markers)
    if dialect_name == "postgres":
        calls |= find_operators(text, tokens)
    return Facts(
        start=start,
        end=end,
        skeleton=fingerprint(text, tokens, read, parsed),
        references=tuple(_shifted(reference, start) for reference in read),
        calls=tuple(sorted(calls)),
        reads_clock=reads_clock(parsed, tokens),
        creates=found.creates,
        creates_view=found.creates_view,
        unparsed=tree if isinstance(tree, Problem) else None,
        diagnostics=(*_diagnostics(tokens), *false_words(text, found.query)),
        false_spaces=tuple(false_spaces(text, found.query)),
    )


def _tree(tokens: list[Token], text: str, dialect: Dialect) -> exp.Expr | Problem:
    try:
        tree = parse_tokens(tokens, text, dialect)
    except ParseError as error:
        place = error.errors[0] if error.errors else {}
        at = next((t.start for t in tokens if (t.line, t.col) == (place.get("line"), place.get("col"))), 0)
        return Problem(at, f"near `{place.get('highlight') or text[at : at + 20]}`")
    except TooLarge as error:
        return Problem(error.offset, f"{error}, so split it into several models")
    except SqlglotError:
        tree = exp.Command()
    return Problem(tokens[0].start, "it is not a known form of query") if tree.find(exp.Command) else tree


def _calls(tokens: Sequence[Token], markers: dict[int, Reference]) -> set[str]:
    called = (token for token, after in pairwise(tokens) if after.token_type is TokenType.L_PAREN and is_name(token))
    return {token.text.lower() for token in called if token.start not in markers}


def _shifted(reference: Reference, start: int) -> Reference:
    if not reference.end:
        return reference
    return structs.replace(reference, start=reference.start - start, end=reference.end - start)


def _diagnostics(tokens: Sequence[Token]) -> Iterator[Problem]:
    opened = []
    for at, token in enumerate(tokens):
        if (kind := token.token_type) not in _TELLING:
            continue
        if kind is TokenType.L_PAREN:
            opened.append(token)
        elif kind is TokenType.R_PAREN and not (opened and opened.pop()):
            yield Problem(token.start, "This bracket closes nothing. Remove it, or add its opening one.")
        elif kind is not TokenType.VAR and _writes(tokens, at, word_at(tokens, at - 1)):
            yield Problem(token.start, _WRITES)
        elif kind is TokenType.VAR and token.text.lower() in ("__ref", "__source", "__seed", "__udf"):
            yield Problem(token.start, f'`{token.text}` needs a name. Write `{token.text}("name")`.')
        elif kind is TokenType.L_BRACE and word_at(tokens, at + 1) == "{":
            yield Problem(token.start, "A .sql file is never a template. Name other models plainly.")
    for token in opened[:1]:
        yield Problem(token.start, "This bracket is never closed. Close it.")


def _writes(tokens: Sequence[Token], at: int, before: str) -> bool:
    kind = tokens[at].token_type
    if kind is TokenType.INTO:
        return before not in ("AS", ".") and word_at(tokens, at + 1) != "NAME"
    if kind is TokenType.DELETE:
        return before in ("(", ")") and word_at(tokens, at + 1) == "FROM"
    return kind is TokenType.UPDATE and any(word_at(tokens, at + ahead) == "SET" for ahead in range(2, 8))
