"""Parses the header that may open a file: `MODEL (key value, key [a, b], key (name value));`"""

import re
from collections.abc import Collection
from typing import TypeAlias

from msgspec import Struct

from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.limits import MOST_SETTINGS_DEPTH
from airflow_provider_sqb.project.formats.files import CURLY_QUOTES, INVISIBLE, diagnostic, lookalike

Value: TypeAlias = "str | list[Value] | dict[str, Value]"

_GAP = re.compile(rf"(?:[\s{INVISIBLE}]+|--[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_KEY = re.compile(r"\w[\w.$]*")
_STRING = re.compile(r""""((?:[^"\\]|\\.|"")*+)"|'((?:[^'\\]|\\.|'')*+)'""", re.DOTALL)
_CALL = re.compile(r"""(\w+)\s*(?=[(\["'])""")
_ARGUMENT = re.compile(rf"\(\s*(?=(?:{_STRING.pattern})\s*\))", re.DOTALL)
_PLAIN_RUN = re.compile(r"[^;,()\[\]\n/-]+|.", re.DOTALL)
_LATER_KEY = re.compile(r"""\s(\w+)(?=\s+\S|[(\["'])""")
_AFTER_TYPE = ("nullable", "audits", "description")


class Header(Struct, frozen=True):
    values: dict[str, Value] = {}
    lines: dict[str, int] = {}
    """The line of each key."""
    end: int = 0
    """Where the rest of the file begins."""


def parse_header(text: str, path: str, keyword: str = "MODEL", keys: Collection[str] = ()) -> Header:
    """One of `keys` within an unquoted value is taken for a missing comma."""
    reader = _Reader(text, path, keys)
    reader.peek()
    if text[reader.at : reader.at + len(keyword)].upper() != keyword:
        return Header()
    reader.at += len(keyword)
    if not reader.take("("):
        return Header()
    lines: dict[str, int] = {}
    values = reader.pairs(1, lines)
    closed = reader.at
    if not reader.take(";"):
        reader.at = closed
        raise reader.fault("The header does not end with a semicolon. Close it with `);`.")
    return Header(values, lines, reader.at)


class _Reader:
    def __init__(self, text: str, path: str, keys: Collection[str]) -> None:
        self.text, self.path, self.keys, self.at = text, path, keys, 0
        self.counted, self.newlines = 0, 0

    def line(self) -> int:
        """Counts on from where it was last asked."""
        self.newlines += self.text.count("\n", self.counted, self.at)
        self.counted = self.at
        return self.newlines + 1

    def fault(self, message: str) -> ProjectError:
        return diagnostic(self.path, self.line(), message)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def peek(self) -> str:
        self.match(_GAP)
        return self.text[self.at : self.at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.at += found
        return found

    def separator(self, closer: str) -> None:
        if not self.take(",") and self.peek() != closer:
            raise self.fault(f"Expected `,` or `{closer}` in the header. Add the missing one.")

    def pairs(self, depth: int, lines: dict[str, int]) -> dict[str, Value]:
        values: dict[str, Value] = {}
        while not self.take(")"):
            key = self.key(fold=depth == 1)
            if key in values:
                raise self.fault(f"`{key}` is given twice. Keep one.")
            lines[key] = self.line()
            values[key] = self.value(depth, key)
            self.separator(")")
        return values

    def key(self, fold: bool) -> str:
        if self.peek() in ("'", '"'):
            return self.string()
        if found := self.match(_KEY):
            return found[0].lower() if fold else found[0]
        remedy = lookalike(self.peek()) or "Write `key value, key value` and close it with `);`."
        raise self.fault(f"Expected a key in the header. {remedy}")

    def value(self, depth: int, key: str) -> Value:
        if depth > MOST_SETTINGS_DEPTH:
            raise self.fault(f"The header nests more than {MOST_SETTINGS_DEPTH} deep. Check its brackets.")
        if self.take("("):
            return self.pairs(depth + 1, {})
        if self.take("["):
            return self.items(depth + 1, key)
        if self.peek() in ("=", ":"):
            raise self.fault(f"`{self.peek()}` does not belong after `{key}`. Write `{key} value`.")
        if self.peek() in ("'", '"'):
            return self.string()
        text = self.bare(key)
        others = self.keys if depth == 1 else _AFTER_TYPE if key == "type" else ()
        if later := next((word for word in _LATER_KEY.findall(text) if word.lower() in others), None):
            raise self.fault(f"Expected `,` before `{later}` in the header. Add it, or put the whole value in quotes.")
        return text

    def items(self, depth: int, key: str) -> list[Value]:
        items = []
        while not self.take("]"):
            items.append(self.call(depth) if key.endswith(("audits", "hooks")) else self.value(depth, key))
            self.separator("]")
        return items

    def call(self, depth: int) -> Value:
        """An item that may have arguments: `unique`, `unique (severity warn)`, `accepted_values [a]`, `python("f")`."""
        self.peek()
        if not (name := self.match(_CALL)):
            return self.value(depth, "audits")
        if not self.match(_ARGUMENT):
            return {name[1]: self.value(depth, name[1])}
        text = self.string()
        self.take(")")
        return {name[1]: text}

    def string(self) -> str:
        found = self.match(_STRING)
        if not found:
            raise self.fault("A quoted text in the header never ends. Close its quote.")
        quote = found[0][0]
        return re.sub(rf"\\([\\{quote}])|{quote}({quote})", lambda escape: escape[1] or escape[2], found[0][1:-1])

    def bare(self, key: str) -> str:
        """Unquoted text up to the end of its line or item, such as `3d` or `decimal(10, 2)`."""
        pieces, depth = [], 0
        while (char := self.text[self.at : self.at + 1]) not in ("", ";") and (depth or char not in ",)]\n"):
            if self.text.startswith(("--", "/*"), self.at):
                before = self.at
                if not depth or (self.peek() and self.at == before):
                    break
                pieces.append(" ")
            elif run := self.match(_PLAIN_RUN):
                depth += (char in "([") - (char in ")]")
                pieces.append(run[0])
        text = "".join(pieces).strip().strip(INVISIBLE).strip()
        if not text:
            raise self.fault(f"`{key}` has no value. Write `{key} value`.")
        if text[0] in CURLY_QUOTES:
            raise self.fault(f"The header does not know the quotes after `{key}`. {lookalike(text)}")
        return text
