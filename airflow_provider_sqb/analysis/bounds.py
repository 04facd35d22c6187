"""Keeps from the parser what it cannot take. Compiled, it has no guard on its stack, and would crash the process."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from airflow_provider_sqb.limits import MOST_JOINS, MOST_NESTING, MOST_TERM_TOKENS, MOST_TOKENS


def _kinds(names: str) -> frozenset[TokenType]:
    return frozenset(TokenType[name] for name in names.split())


_OPENING = _kinds("L_PAREN L_BRACKET L_BRACE CASE")
_CLOSING = _kinds("R_PAREN R_BRACKET R_BRACE END")
_BETWEEN_QUERIES = _kinds("UNION EXCEPT INTERSECT SEMICOLON")
_JOINING = _kinds("JOIN WITH")
_BETWEEN_TERMS = _kinds("COMMA AND OR WHEN PLUS DASH STAR SLASH DPIPE PIPE AMP") | _BETWEEN_QUERIES | _JOINING


class TooLarge(SqlglotError):
    """Its message is a clause that says what is too much."""

    def __init__(self, cause: str, offset: int) -> None:
        super().__init__(cause)
        self.offset = offset


@dataclass(slots=True)
class _Level:
    """A bracket or a CASE, and the counts of those around it at its start."""

    is_case: bool = False
    term: int = 0
    joins: int = 0


def check_bounds(tokens: Sequence[Token]) -> None:
    if len(tokens) > MOST_TOKENS:
        raise TooLarge(f"it has over {MOST_TOKENS:,} tokens", tokens[0].start)
    levels, term, joins = [_Level()], 0, 0
    for token in tokens if len(tokens) > MOST_NESTING else ():
        kind, term = token.token_type, term + 1
        if kind in _BETWEEN_TERMS:
            term = levels[-1].term
            joins = levels[-1].joins if kind in _BETWEEN_QUERIES else joins + (kind in _JOINING)
        elif kind in _OPENING:
            levels.append(_Level(kind is TokenType.CASE, term, joins))
        elif kind in _CLOSING and (level := _closed(levels, kind)):
            term, joins = level.term + 1, level.joins
        if len(levels) > MOST_NESTING + 1:
            raise TooLarge(f"it nests over {MOST_NESTING} levels deep", token.start)
        if term > MOST_TERM_TOKENS:
            raise TooLarge(f"one term of it has over {MOST_TERM_TOKENS:,} tokens", token.start)
        if joins > MOST_JOINS:
            raise TooLarge(f"it has over {MOST_JOINS:,} joins", token.start)


def _closed(levels: list[_Level], kind: TokenType) -> _Level | None:
    """`case` and `end` can be names too."""
    if kind is TokenType.END:
        return levels.pop() if levels[-1].is_case else None
    while levels[-1].is_case:
        levels.pop()
    return levels.pop() if len(levels) > 1 else None
