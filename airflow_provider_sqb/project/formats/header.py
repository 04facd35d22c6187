"""Parses the header that may open a file: `MODEL (key value, key [a, b], key (name value));`"""

import re
from collections.abc import Collection
from typing import TypeAlias

from msgspec import Struct

from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.limits import MOST_SETTINGS_DEPTH
from airflow_provider_sqb.project.formats.files import CURLY_QUOTES, INVISIBLE, describe_lookalike, make_error

Value: TypeAlias = "str | list[Value] | dict[str, Value]"

_QUOTES = ("'", '"')
_SPACE_AND_COMMENTS = re.compile(rf"(?:[\s{INVISIBLE}]+|--[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_KEY = re.compile(r"\w[\w.$]*")
_STRING = re.compile(r""""((?:[^"\\]|\\.|"")*+)"|'((?:[^'\\]|\\.|'')*+)'""", re.DOTALL)
_NAME_BEFORE_ARGUMENTS = re.compile(r"""(\w+)\s*(?=[(\["'])""")
_BRACKET_BEFORE_LONE_STRING = re.compile(rf"\(\s*(?=(?:{_STRING.pattern})\s*\))", re.DOTALL)
_UNQUOTED_PIECE = re.compile(r"[^;,()\[\]\n/-]+|.", re.DOTALL)
"""A run of characters that cannot end a value, open a bracket or start a comment, or else one that can."""
_WORD_BEFORE_VALUE = re.compile(r"""\s(\w+)(?=\s+\S|[(\["'])""")
_KEYS_BESIDE_TYPE = ("nullable", "audits", "description")


class Header(Struct, frozen=True):
    """The keys and values of a header, as they were written. It is empty for a file that has none."""

    values: dict[str, Value] = {}
    lines: dict[str, int] = {}
    """The line of each key."""
    end: int = 0
    """The offset at which the rest of the file begins."""


def parse_header(text: str, path: str, keyword: str = "MODEL", keys: Collection[str] = ()) -> Header:
    """Parse the header that a text opens with, if it opens with `keyword` and a bracket.

    One of `keys` within an unquoted value is taken for a missing comma.
    """
    return _Parser(text, path, keys).read_header(keyword)


class _Parser:
    """Reads a header by recursive descent. `depth` counts the open brackets, so the header's own keys are at 1."""

    def __init__(self, text: str, path: str, keys: Collection[str]) -> None:
        self._text = text
        self._path = path
        self._keys = keys
        self._offset = 0
        self._counted_offset = 0
        self._counted_lines = 1

    def read_header(self, keyword: str) -> Header:
        self._skip_space()
        keyword_end = self._offset + len(keyword)
        if self._text[self._offset : keyword_end].upper() != keyword:
            return Header()
        self._offset = keyword_end
        if not self._take("("):
            return Header()
        values, lines = self._read_pairs(depth=1)
        after_bracket = self._offset
        if not self._take(";"):
            self._offset = after_bracket  # Blame the line of the bracket, and not that of the query.
            raise self._make_error("The header does not end with a semicolon. Close it with `);`.")
        return Header(values, lines, self._offset)

    def _read_pairs(self, depth: int) -> tuple[dict[str, Value], dict[str, int]]:
        """Read `key value, key value)`, and return the value and the line of each key."""
        values: dict[str, Value] = {}
        lines: dict[str, int] = {}
        while not self._take(")"):
            key = self._read_key(lower=depth == 1)
            if key in values:
                raise self._make_error(f"`{key}` is given twice. Keep one.")
            lines[key] = self._count_lines()
            values[key] = self._read_value(depth, key)
            self._expect_comma_or(")")
        return values, lines

    def _read_key(self, *, lower: bool) -> str:
        if self._peek() in _QUOTES:
            return self._read_string()
        if key := self._take_match(_KEY):
            return key[0].lower() if lower else key[0]
        remedy = describe_lookalike(self._peek()) or "Write `key value, key value` and close it with `);`."
        raise self._make_error(f"Expected a key in the header. {remedy}")

    def _read_value(self, depth: int, key: str) -> Value:
        if depth > MOST_SETTINGS_DEPTH:
            raise self._make_error(f"The header nests more than {MOST_SETTINGS_DEPTH} deep. Check its brackets.")
        if self._take("("):
            values, _ = self._read_pairs(depth + 1)
            return values
        if self._take("["):
            return self._read_list(depth + 1, key)
        first = self._peek()
        if first in ("=", ":"):
            raise self._make_error(f"`{first}` does not belong after `{key}`. Write `{key} value`.")
        if first in _QUOTES:
            return self._read_string()
        text = self._read_unquoted(key)
        if depth == 1:
            self._refuse_missing_comma(text, self._keys)
        elif key == "type":
            self._refuse_missing_comma(text, _KEYS_BESIDE_TYPE)
        return text

    def _refuse_missing_comma(self, unquoted: str, keys: Collection[str]) -> None:
        """Raise if an unquoted value runs on into one of the keys that may follow it."""
        for word in _WORD_BEFORE_VALUE.findall(unquoted):
            if word.lower() in keys:
                remedy = "Add it, or put the whole value in quotes."
                raise self._make_error(f"Expected `,` before `{word}` in the header. {remedy}")

    def _read_list(self, depth: int, key: str) -> list[Value]:
        """Read `item, item]`."""
        items = []
        while not self._take("]"):
            if key.endswith(("audits", "hooks")):
                items.append(self._read_call(depth))
            else:
                items.append(self._read_value(depth, key))
            self._expect_comma_or("]")
        return items

    def _read_call(self, depth: int) -> Value:
        """Read an audit or a hook, which may have arguments.

        Examples are `unique`, `unique (severity warn)`, `accepted_values [a]` and `python("f")`.
        """
        self._skip_space()
        call = self._take_match(_NAME_BEFORE_ARGUMENTS)
        if not call:
            return self._read_value(depth, "audits")
        name = call[1]
        if not self._take_match(_BRACKET_BEFORE_LONE_STRING):
            return {name: self._read_value(depth, name)}
        argument = self._read_string()
        self._take(")")
        return {name: argument}

    def _read_string(self) -> str:
        """Read a quoted text. In it, a quote is doubled or follows a backslash."""
        string = self._take_match(_STRING)
        if not string:
            raise self._make_error("A quoted text in the header never ends. Close its quote.")
        quote = string[0][0]
        content = string[0][1:-1]
        escapes = rf"\\([\\{quote}])|{quote}({quote})"
        return re.sub(escapes, lambda escape: escape[1] or escape[2], content)

    def _read_unquoted(self, key: str) -> str:
        """Read a value without quotes, such as `3d` or `decimal(10, 2)`."""
        text = self._scan_unquoted().strip().strip(INVISIBLE).strip()
        if not text:
            raise self._make_error(f"`{key}` has no value. Write `{key} value`.")
        if text[0] in CURLY_QUOTES:
            raise self._make_error(f"The header does not know the quotes after `{key}`. {describe_lookalike(text)}")
        return text

    def _scan_unquoted(self) -> str:
        """Move to the end of the line or the item, and return the text on the way.

        Inside the value's own brackets only a semicolon ends it, and a comment counts as a space.
        """
        pieces = []
        open_brackets = 0
        while self._offset < len(self._text):
            character = self._text[self._offset]
            if character == ";" or (not open_brackets and character in ",)]\n"):
                break
            if self._text.startswith(("--", "/*"), self._offset):
                if not open_brackets or not self._skip_comment():
                    break
                pieces.append(" ")
            elif piece := self._take_match(_UNQUOTED_PIECE):
                pieces.append(piece[0])
                if character in "([":
                    open_brackets += 1
                elif character in ")]":
                    open_brackets -= 1
        return "".join(pieces)

    def _expect_comma_or(self, closing_bracket: str) -> None:
        if not self._take(",") and self._peek() != closing_bracket:
            raise self._make_error(f"Expected `,` or `{closing_bracket}` in the header. Add the missing one.")

    def _take(self, character: str) -> bool:
        """Move past a character if it comes next, and return whether it did."""
        if self._peek() != character:
            return False
        self._offset += 1
        return True

    def _take_match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past a pattern if it matches right here."""
        match = pattern.match(self._text, self._offset)
        if match:
            self._offset = match.end()
        return match

    def _peek(self) -> str:
        """Skip space and comments, and return the next character, or "" at the end of the text."""
        self._take_match(_SPACE_AND_COMMENTS)
        return self._text[self._offset : self._offset + 1]

    def _skip_space(self) -> None:
        self._take_match(_SPACE_AND_COMMENTS)

    def _skip_comment(self) -> bool:
        """Move past the comment that starts here. Return False if it is never closed."""
        start = self._offset
        self._skip_space()
        return self._offset > start

    def _count_lines(self) -> int:
        """Return the current line. It counts on from the last call, so that a long header is counted once."""
        self._counted_lines += self._text.count("\n", self._counted_offset, self._offset)
        self._counted_offset = self._offset
        return self._counted_lines

    def _make_error(self, message: str) -> ProjectError:
        return make_error(self._path, self._count_lines(), message)
