"""Keeps from the parser what it cannot take. Compiled, it has no guard on its stack, and would crash the process."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from sqlglot.errors import SqlglotError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from airflow_provider_sqb.limits import MOST_NESTING, MOST_TABLES, MOST_TERM_TOKENS, MOST_TOKENS


def _kinds(names: str) -> frozenset[TokenType]:
    return frozenset(TokenType[name] for name in names.split())


_OPENING = _kinds("L_PAREN L_BRACKET L_BRACE CASE")
_CLOSING = _kinds("R_PAREN R_BRACKET R_BRACE END GT")
_BETWEEN_QUERIES = _kinds("UNION EXCEPT INTERSECT SEMICOLON")
_READING = _kinds("FROM JOIN WITH PIPE_GT")
_BETWEEN_TERMS = _kinds("COMMA AND OR WHEN PLUS DASH STAR SLASH DPIPE PIPE AMP") | _BETWEEN_QUERIES | _READING


class TooLarge(SqlglotError):
    """Its message is a clause that says what is too much."""

    def __init__(self, cause: str, offset: int) -> None:
        super().__init__(cause)
        self.offset = offset


class _Level(NamedTuple):
    """A bracket, a CASE or a type's `<`, and the counts around it at its start."""

    opener: TokenType
    term: int = 0
    tables: int = 0


def check_bounds(tokens: Sequence[Token]) -> None:
    if len(tokens) > MOST_TOKENS:
        raise TooLarge(f"it has over {MOST_TOKENS:,} tokens", tokens[0].start)
    levels, term, tables = [_Level(TokenType.L_PAREN)], 0, 0
    for before, token in pairwise([tokens[0], *tokens] if len(tokens) > MOST_NESTING else ()):
        kind, term = token.token_type, term + 1
        if kind in _BETWEEN_TERMS:
            reads = kind in _READING and before.token_type is not TokenType.DISTINCT
            term, tables = levels[-1].term, levels[-1].tables if kind in _BETWEEN_QUERIES else tables + reads
        elif kind in _OPENING or (kind is TokenType.LT and before.token_type in Parser.NESTED_TYPE_TOKENS):
            levels.append(_Level(kind, term, tables))
        elif kind in _CLOSING and (level := _closed(levels, kind)):
            term, tables = level.term + 1, level.tables
        if len(levels) > MOST_NESTING + 1:
            raise TooLarge(f"it nests over {MOST_NESTING} levels deep", token.start)
        if term > MOST_TERM_TOKENS:
            raise TooLarge(f"one term of it has over {MOST_TERM_TOKENS:,} tokens", token.start)
        if tables > MOST_TABLES:
            raise TooLarge(f"it joins over {MOST_TABLES:,} tables", token.start)


def _closed(levels: list[_Level], kind: TokenType) -> _Level | None:
    """`case`, `end` and `map` can be names too, and then what they seemed to open ends with the level around it."""
    if kind is TokenType.GT:
        return levels.pop() if levels[-1].opener is TokenType.LT else None
    unclosed = (TokenType.LT,) if kind is TokenType.END else (TokenType.LT, TokenType.CASE)
    while levels[-1].opener in unclosed:
        levels.pop()
    closes = levels[-1].opener is TokenType.CASE if kind is TokenType.END else len(levels) > 1
    return levels.pop() if closes else None
