"""Reads TOML, and finds the line of a key, which tomllib does not keep."""

import re
import tomllib
from bisect import bisect_left
from functools import lru_cache
from typing import Any

from airflow_provider_sqb.limits import MOST_SETTINGS_DEPTH
from airflow_provider_sqb.project.formats.files import (
    TOO_DEEP,
    diagnostic,
    line_at,
    nests_too_deeply,
    syntax_diagnostic,
)

_WORD = r"""(?:"[^"\n]*+"|'[^'\n]*+'|[\w-]++)"""
_TOKEN = re.compile(rf"#.*|\n|({_WORD})([ \t]*+[=.\]])?")
# tomllib's time and memory grow with the square of a dotted key's length.
_LONG_KEY = re.compile(rf"^[ \t\[]*+(?:{_WORD}[ \t]*+\.[ \t]*+){{{MOST_SETTINGS_DEPTH + 1}}}", re.MULTILINE)


def parse_toml(path: str, text: str) -> dict[str, Any]:
    if found := _LONG_KEY.search(text):
        raise diagnostic(path, line_at(text, found.start()), TOO_DEEP)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise diagnostic(path, 1, TOO_DEEP) from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = int(place[1]) if place else line_at(text, len(text.rstrip()))
        cause = f"This is not valid TOML: {error}"
        raise syntax_diagnostic(path, text, line, cause, "Check its quotes and brackets.") from None
    if nests_too_deeply(document):
        raise diagnostic(path, 1, TOO_DEEP)
    return document


def line_of(text: str, keys: tuple[str, ...]) -> int:
    """Looks for each key of the path on or after the line of the one before."""
    line = 1
    for key in keys:
        lines = _key_lines(text).get(key, [])
        line = lines[at] if (at := bisect_left(lines, line)) < len(lines) else line
    return line


@lru_cache(maxsize=4)
def _key_lines(text: str) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    line = 1
    for token in _TOKEN.finditer(text):
        line += token[0] == "\n"
        if token[2]:
            found.setdefault(token[1].strip("\"'"), []).append(line)
    return found
