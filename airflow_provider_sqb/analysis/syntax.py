"""Tokens and trees of a query, with the markers such as `__ref("x")` taken care of."""

import logging
import re
from collections.abc import Collection, Sequence
from typing import cast

from msgspec import Struct
from sqlglot import Dialect, exp
from sqlglot.dialects.dialect import NormalizationStrategy
from sqlglot.errors import ErrorLevel
from sqlglot.tokenizer_core import Token, TokenType

from airflow_provider_sqb.analysis import capitals
from airflow_provider_sqb.analysis.bounds import TooLarge, check_bounds
from airflow_provider_sqb.analysis.facts import Kind, Reference
from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.limits import MOST_PARSED, MOST_PARSED_PER_TOKEN

_MARKERS = ("__ref", "__source", "__seed", "__udf")
_QUOTED = frozenset(kind for kind in TokenType if kind.name == "IDENTIFIER" or kind.name.endswith("STRING"))
_CASE_INSENSITIVE = ("CASE_INSENSITIVE", "CASE_INSENSITIVE_EXCEPT_TABLES")
"""sqlglot's strategies under which quotes keep no case. By name, since its older releases lack the second."""
_WORD = re.compile(r"[^\W\d][\w$]*")

# sqlglot logs the SQL that it cannot parse. The plan's warning says it better.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class Names:
    """Spells names as the warehouse compares them."""

    def __init__(self, traits: Traits, markers: Collection[int] = ()) -> None:
        """`markers` are the offsets of names that the project gave, which only look quoted."""
        self._traits, self._markers = traits, markers
        self.tables_keep_case = False
        """Whether the case of a table's name counts, though that of a column's does not."""

    @classmethod
    def in_dialect(cls, dialect: Dialect) -> "Names":
        strategy = dialect.normalization_strategy
        keeps = strategy.name not in _CASE_INSENSITIVE
        names = cls(Traits(quotes_keep_case=keeps, capitalises=strategy is NormalizationStrategy.UPPERCASE))
        names.tables_keep_case = not keeps and dialect.normalize_identifier(exp.table_("T", "s").this).name == "T"
        return names

    def fold(self, name: str, quoted: bool = True) -> str:
        return self._traits.fold(name if quoted else name.lower())

    def spelt(self, node: exp.Expr) -> str:
        """As the catalog will show it."""
        return self.of(node) if self._traits.quotes_keep_case else node.name

    def of(self, node: exp.Expr) -> str:
        if self._markers and node.meta.get("start") in self._markers:
            return self.fold(node.name)
        return self._written(node.name, bool(node.args.get("quoted")))

    def of_token(self, token: Token) -> str:
        return self._written(token.text, token.token_type is TokenType.IDENTIFIER)

    def _written(self, name: str, quoted: bool) -> str:
        return self.fold(capitals.ours(name) if quoted and self._traits.capitalises else name, quoted)


class Parsed(Struct, frozen=True):
    tree: exp.Expr
    markers: dict[int, Reference]
    """By offset. In the tree, each is one identifier that starts there."""


def is_word(token: Token) -> bool:
    """Whether a token is a keyword or an unquoted name."""
    return token.token_type not in _QUOTED and bool(_WORD.fullmatch(token.text))


def is_name(token: Token) -> bool:
    return token.token_type is TokenType.IDENTIFIER or is_word(token)


def word_at(tokens: Sequence[Token], at: int) -> str:
    """The keyword or punctuation at an index, in capitals. Empty for quoted text and past either end."""
    if not 0 <= at < len(tokens):
        return ""
    return "" if tokens[at].token_type in _QUOTED else tokens[at].text.upper()


def dotted_name(tokens: Sequence[Token], at: int) -> list[Token]:
    """The parts of the name that starts at an index. It takes up twice as many tokens, less one."""
    parts = []
    while at < len(tokens) and is_name(tokens[at]):
        parts.append(tokens[at])
        if word_at(tokens, at + 1) != ".":
            break
        at += 2
    return parts


def collapse_markers(tokens: Sequence[Token]) -> tuple[list[Token], dict[int, Reference]]:
    """Turns each marker into a single name token, so that the rest parses as ordinary SQL."""
    result, markers, at = [], {}, 0
    while at < len(tokens):
        token = tokens[at]
        at += 1
        if token.token_type is TokenType.VAR and token.text.lower() in _MARKERS:
            parts, after = _marker_arguments(tokens, at)
            if parts:
                end = tokens[after - 1].end
                markers[token.start] = Reference(cast(Kind, token.text.lower()[2:]), parts, token.start, end + 1)
                token, at = Token(TokenType.IDENTIFIER, parts[-1], token.line, token.col, token.start, end), after
        elif bound := _bound(tokens, at - 1):
            name, at = bound
            end = tokens[at - 1].end
            markers[token.start] = Reference("bound", (name,), token.start, end + 1)
            token = Token(TokenType.STRING, f"<{name}>", token.line, token.col, token.start, end)
        result.append(token)
    return result, markers


def _bound(tokens: Sequence[Token], at: int) -> tuple[str, int] | None:
    """Its name, and the index after it."""
    first = tokens[at].text
    if not first.startswith(("@", "__")):
        return None
    words = [word_at(tokens, at + ahead).lower() for ahead in range(3)]
    if words[0] == "@" and words[1] in ("start_ds", "end_ds"):
        return words[1], at + 2
    return (
        (words[0][2:], at + 3) if words[0] in ("__cursor_start", "__cursor_end") and words[1:] == ["(", ")"] else None
    )


def _marker_arguments(tokens: Sequence[Token], at: int) -> tuple[tuple[str, ...], int]:
    parts: list[str] = []
    while word_at(tokens, at) == ("," if parts else "(") and at + 1 < len(tokens):
        parts += tokens[at + 1].text.split(".")
        at += 2
    return (tuple(parts), at + 1) if word_at(tokens, at) == ")" else ((), at)


def parse(sql: str, dialect: Dialect) -> Parsed:
    """Raises sqlglot's errors."""
    tokens, markers = collapse_markers(dialect.tokenize(sql))
    return Parsed(parse_tokens(tokens, sql, dialect), markers)


def parse_tokens(tokens: list[Token], sql: str, dialect: Dialect) -> exp.Expr:
    return _statements(tokens, sql, dialect)[0] or exp.Null()


def parse_all(sql: str, dialect_name: str) -> list[exp.Expr | None]:
    """Statements or expressions that have no markers. Raises sqlglot's errors."""
    dialect = Dialect.get_or_raise(dialect_name)
    return _statements(dialect.tokenize(sql), sql, dialect)


def _statements(tokens: list[Token], sql: str, dialect: Dialect) -> list[exp.Expr | None]:
    """Some nested forms make the parser backtrack for ever, so its work is bounded too."""
    check_bounds(tokens)
    parser, most = dialect.parser(), MOST_PARSED + MOST_PARSED_PER_TOKEN * len(tokens)
    if hasattr(parser, "max_nodes"):  # Early releases of sqlglot 30 have none.
        parser.max_nodes = most
    try:
        return parser.parse(tokens, sql)
    except RecursionError:
        raise TooLarge("it nests too deeply", tokens[0].start) from None
    finally:  # Whatever came of it, since the parser may have taken its own refusal for a dead end.
        if getattr(parser, "_node_count", 0) > most:
            raise TooLarge("it can be read in too many ways", tokens[0].start) from None


def written(tree: exp.Expr, dialect_name: str) -> str:
    """Raises sqlglot's errors, also for what the dialect cannot say."""
    try:
        return tree.sql(dialect_name, unsupported_level=ErrorLevel.RAISE)
    except RecursionError:
        raise TooLarge("it nests too deeply", 0) from None
