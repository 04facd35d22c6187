"""Reads TOML, and finds the line of a key, which tomllib does not keep."""

import re
import tomllib
from bisect import bisect_left
from functools import lru_cache
from typing import Any

from airflow_provider_sqb.limits import MOST_SETTINGS_DEPTH
from airflow_provider_sqb.project.formats.files import (
    TOO_DEEP,
    line_at,
    make_error,
    make_syntax_error,
    nests_too_deeply,
)

_WORD = r"""(?:"[^"\n]*+"|'[^'\n]*+'|[\w-]++)"""
_TOKEN = re.compile(rf"#.*|\n|(?P<word>{_WORD})(?P<key_end>[ \t]*+[=.\]])?")
# tomllib's time and memory grow with the square of a dotted key's length.
_LONG_KEY = re.compile(rf"^[ \t\[]*+(?:{_WORD}[ \t]*+\.[ \t]*+){{{MOST_SETTINGS_DEPTH + 1}}}", re.MULTILINE)


def parse_toml(path: str, text: str) -> dict[str, Any]:
    """Parse a TOML file's text, or raise a `ProjectError` that names the line at fault."""
    if long_key := _LONG_KEY.search(text):
        raise make_error(path, line_at(text, long_key.start()), TOO_DEEP)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise make_error(path, 1, TOO_DEEP) from None
    except ValueError as error:
        line = _find_error_line(text, error)
        cause = f"This is not valid TOML: {error}"
        raise make_syntax_error(path, text, line, cause, "Check its quotes and brackets.") from None
    if nests_too_deeply(document):
        raise make_error(path, 1, TOO_DEEP)
    return document


def _find_error_line(text: str, error: ValueError) -> int:
    """Return the line that tomllib's message names, or else the last line that is not blank."""
    if named := re.search(r"at line (\d+)", str(error)):
        return int(named[1])
    return line_at(text, len(text.rstrip()))


def find_key_line(text: str, keys: tuple[str, ...]) -> int:
    """Return the line of a nested key, such as ("targets", "dev", "url").

    Each key is looked for on or after the line of the one before it. A key that is not there is passed over.
    """
    line = 1
    for key in keys:
        key_lines = _index_keys(text).get(key, [])
        position = bisect_left(key_lines, line)
        if position < len(key_lines):
            line = key_lines[position]
    return line


@lru_cache(maxsize=4)
def _index_keys(text: str) -> dict[str, list[int]]:
    """Return, for each word, the lines on which it stands as a key or as a part of one."""
    lines_by_key: dict[str, list[int]] = {}
    line = 1
    for token in _TOKEN.finditer(text):
        if token[0] == "\n":
            line += 1
        elif token["key_end"]:
            key = token["word"].strip("\"'")
            lines_by_key.setdefault(key, []).append(line)
    return lines_by_key
