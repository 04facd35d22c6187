"""What word processors and web pages leave in SQL that is copied from them."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from sqlglot.tokenizer_core import Token, TokenType

from airflow_provider_sqb.analysis.facts import Problem
from airflow_provider_sqb.project.formats.files import FALSE_SPACE, describe_lookalike


def false_spaces(text: str, tokens: Sequence[Token]) -> Iterator[int]:
    """Those in quotes are data."""
    for found in () if text.isascii() else re.finditer(FALSE_SPACE, text):
        token = tokens[max(bisect_right(tokens, found.start(), key=lambda token: token.start) - 1, 0)]
        if not (token.start <= found.start() <= token.end and text[token.end] in "'\"`$"):
            yield found.start()


def false_words(text: str, tokens: Sequence[Token]) -> Iterator[Problem]:
    """An engine takes a curly quote or an invisible character for a part of a name."""
    for token in () if text.isascii() else tokens:
        if token.token_type is TokenType.VAR and (remedy := describe_lookalike(token.text)):
            yield Problem(token.start, f"`{token.text}` is not the word that it looks like. {remedy}")
