"""A model's documentation in Airflow, which is Markdown. The model's own text stays text in it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow_provider_sqb.compiler.graph import Node

_ALL_CODE = 300_000
_LEAST, _MOST = 200, 10_000
"""Characters of code: in one DAG's documentation, and the bounds of one task's part of that."""
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_BACKTICKS = re.compile("`+")


def room_for_code(tasks: int) -> int:
    """Airflow stores every task's documentation in each version of a DAG, so more tasks show less each."""
    return max(_LEAST, min(_MOST, _ALL_CODE // max(tasks, 1)))


def model_doc(node: Node, room: int, fallback: str | None = None) -> str:
    """`fallback` is Markdown that stands in for a missing description."""
    settings, code = node.settings, node.definition.text.strip()
    owner = f"**Owner:** {_text(settings.owner)} · " if settings.owner else ""
    blocks = [_text(settings.description) if settings.description else fallback, f"{owner}**File:** {_text(node.path)}"]
    if code:
        blocks.append(_fenced(code[:room], "python" if node.definition.code else "sql"))
    if len(code) > room:
        blocks.append("The file has the rest.")
    return "\n\n".join(filter(None, blocks))


def _text(text: str) -> str:
    """Indents go too, since they would make a code block, where the backslashes show."""
    return _PUNCTUATION.sub(_escaped, "\n".join(line.strip() for line in text.splitlines()))


def _escaped(match: re.Match[str]) -> str:
    return "\\" + match[0]


def _fenced(code: str, language: str) -> str:
    fence = "`" * (max(map(len, _BACKTICKS.findall(code)), default=0) + 3)
    return f"{fence}{language}\n{code}\n{fence}"
