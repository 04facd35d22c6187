"""Finds the operators in a PostgreSQL query that a user may have defined. A use of one calls its function."""

import re
from collections.abc import Sequence

from sqlglot.tokenizer_core import Token

_SYMBOLS = re.compile(r"[-+*/<>=~!@#%^&|?]+")
_RARE_SYMBOL = re.compile(r"[~!@#%^&|?]")
_EVERYDAY = frozenset({"<=", ">=", "<>", "!=", "||", "->", "->>", "=>"})


def find_operators(text: str, tokens: Sequence[Token]) -> set[str]:
    """Returns the operators of two or more characters, apart from the everyday ones.

    A user's overload of `=` or `+` would otherwise count as an input of nearly every model.
    """
    runs: list[str] = []
    end = -1
    for token in tokens:
        written = text[token.start : token.end + 1]
        if not _SYMBOLS.fullmatch(written):
            continue
        if token.start == end:  # The tokenizer splits an operator that it does not know.
            runs[-1] += written
        else:
            runs.append(written)
        end = token.end + 1
    operators = map(_drop_sign, runs)
    return {operator for operator in operators if len(operator) > 1 and operator not in _EVERYDAY}


def _drop_sign(run: str) -> str:
    """Takes off a last `+` or `-` where PostgreSQL reads it as the next operand's sign, as in `a>=-1`."""
    if _RARE_SYMBOL.search(run):
        return run
    return run.rstrip("+-")
