"""Keeps rendered SQL on the lines that it has in its template, so that later errors point at the right one.

Each newline of the template's own text is replaced by a mark that holds the next line's number. After
rendering, a mark becomes as many newlines as it takes to reach that line.
"""

import re
from collections.abc import Iterable

from jinja2 import nodes

_MARK = re.compile(r"\0(\d+)\0")
_COMMENT_OR_QUOTED = re.compile(
    r"""--[^\n]*|/\*.*?\*/|(?P<quoted>'[^']*'|"[^"]*"|`[^`]*`|(?P<tag>\$\w*\$).*?(?P=tag))""", re.DOTALL
)


def mark_lines(body: Iterable[nodes.Node]) -> None:
    """Marks only text that goes straight to the output. What a macro or `set` captures is a value."""
    for node in body:
        if isinstance(node, nodes.TemplateData):
            first, *rest = node.data.split("\n")
            node.data = first + "".join(f"\0{number}\0{line}" for number, line in enumerate(rest, node.lineno + 1))
        elif isinstance(node, nodes.Output | nodes.If | nodes.With | nodes.For) and not getattr(node, "recursive", 0):
            mark_lines(node.iter_child_nodes())


def restore_lines(marked: str) -> str:
    """Adds no line inside quotes, where it would change a value."""
    plain = _MARK.sub("\n", marked)
    if "\\'" in plain or '\\"' in plain:  # Where such a string ends depends on the dialect.
        return plain
    quoted = bytearray(len(plain))
    for start, end in (found.span() for found in _COMMENT_OR_QUOTED.finditer(plain) if found["quoted"]):
        quoted[start:end] = b"\1" * (end - start)
    first, *rest = _MARK.split(marked)
    pieces, offset, line = [first], len(first), 1 + first.count("\n")
    for wanted, text in zip(rest[::2], rest[1::2], strict=True):
        newlines = 1 if quoted[offset] else max(int(wanted) - line, 1)
        pieces.append("\n" * newlines + text)
        offset, line = offset + 1 + len(text), line + newlines + text.count("\n")
    return "".join(pieces)
