"""Reads a project's files as people save them."""

import codecs
import math
import os
import re
import stat
import unicodedata
from pathlib import Path
from typing import Any, BinaryIO

from airflow_provider_sqb.errors import Diagnostic, ProjectError
from airflow_provider_sqb.limits import MB, MOST_SETTINGS_DEPTH, MOST_TEXT_BYTES

CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
FALSE_SPACE = r"[^\S\x00-\x7f]"
"""A pattern for white space outside ASCII, such as the no-break space."""
TOO_DEEP = f"The file nests more than {MOST_SETTINGS_DEPTH} deep. Check its brackets and indents."

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LOOKALIKE = re.compile(f"[{CURLY_QUOTES}{INVISIBLE}]|{FALSE_SPACE}")


def make_error(path: str, line: int, message: str) -> ProjectError:
    """Return an error that holds one diagnostic, for the caller to raise."""
    return ProjectError([Diagnostic(path, line, message)])


def make_read_error(path: str, error: OSError) -> ProjectError:
    """Return the error for a file that the operating system would not read."""
    return make_error(path, 1, f"The file cannot be read: {error.strerror}. Check its link and permissions.")


def make_syntax_error(path: str, text: str, line: int, cause: str, remedy: str) -> ProjectError:
    """Return the error for a parser's complaint about a line.

    Where the line shows a cause that the parser does not know of, such as a merge conflict, the way out of that
    takes the place of `remedy`.
    """
    lines = text.split("\n", line)
    line_text = lines[line - 1] if line <= len(lines) else ""
    if line_text.startswith("```"):
        remedy = "Delete this Markdown code fence, and the one that closes it."
    elif line_text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        remedy = "Resolve this merge conflict."
    return make_error(path, line, f"{cause}. {describe_lookalike(line_text) or remedy}")


def detect_bom_encoding(start: bytes) -> str | None:
    """Return the encoding that a file's byte-order mark names, or None if it has no mark or that of UTF-8."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    return None


def open_file(file: str | Path, shown: str, most: int, remedy: str) -> BinaryIO:
    """Open a plain file of at most `most` bytes.

    What is too large, or could be read without end, is refused before any of it is read. `shown` is the file's name
    in messages, and `remedy` says what to do if it is too large.
    """
    status = os.stat(file)  # noqa: PTH116 - every task reads every file, and a Path is slow to make
    if not stat.S_ISREG(status.st_mode):
        raise make_error(shown, 1, "This is a folder, a pipe or a device. Put a plain file in its place.")
    if status.st_size > most:
        megabytes = math.ceil(status.st_size / MB)
        raise make_error(shown, 1, f"The file has {megabytes:,} MB, and the limit is {most // MB:,}. {remedy}")
    return open(file, "rb", buffering=0)  # noqa: PTH123


def read_text(root: Path, path: str) -> str:
    """Return a file's text with plain newlines, so that a checkout on Windows is the same project."""
    try:
        with open_file(f"{root}/{path}", path, MOST_TEXT_BYTES, "Split it, or move its data into a seed.") as file:
            data = file.read()
        text = data.decode(detect_bom_encoding(data) or "utf-8-sig")
    except OSError as error:
        raise make_read_error(path, error) from None
    except UnicodeDecodeError as error:
        valid_start = error.object[: error.start].decode(error.encoding, "replace")
        line = _normalize_newlines(valid_start).count("\n") + 1
        raise make_error(path, line, "The file is not UTF-8. Save it as UTF-8.") from None
    text = _normalize_newlines(text)
    if "\0" in text:
        cause = "The file holds NUL characters, as UTF-16 without a byte-order mark does."
        raise make_error(path, line_at(text, text.index("\0")), f"{cause} Save it as UTF-8.")
    return text


def _normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def line_at(text: str, offset: int) -> int:
    """Return the number of the line that holds an offset. The first line is 1."""
    return text.count("\n", 0, offset) + 1


def describe_lookalike(text: str) -> str | None:
    """Describe the first character that only looks like a quote or a space, or return None if there is none.

    Such characters come with text that is pasted from word processors and web pages.
    """
    match = _LOOKALIKE.search(text)
    if not match:
        return None
    character = match[0]
    name = unicodedata.name(character, "line break").lower()
    remedy = "Type a straight quote" if character in CURLY_QUOTES else "Delete it, or type a plain space"
    return f"It holds a {name} (U+{ord(character):04X}). {remedy}."


def nests_too_deeply(document: Any) -> bool:
    """Return whether a parsed document's lists and dicts lie inside each other deeper than the limit."""
    level = [document]
    for _ in range(MOST_SETTINGS_DEPTH + 1):
        next_level: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                next_level.extend(value.values())
            elif isinstance(value, list):
                next_level.extend(value)
        level = next_level
    return bool(level)
