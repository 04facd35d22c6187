"""Reads a project's files as people save them."""

import codecs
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
TOO_DEEP = f"The file nests more than {MOST_SETTINGS_DEPTH} deep. Check its brackets and indents."

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LOOKALIKE = re.compile(f"[{CURLY_QUOTES}{INVISIBLE}]|{FALSE_SPACE}")


def diagnostic(path: str, line: int, message: str) -> ProjectError:
    return ProjectError([Diagnostic(path, line, message)])


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a file's byte-order mark names, if it is not UTF-8."""
    return next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)


def open_file(file: str | Path, shown: str, most: int, remedy: str) -> BinaryIO:
    """Refuses what is too large, or could be read without end, before any of it is read."""
    found = os.stat(file)  # noqa: PTH116 - every task reads every file, and a Path is slow to make
    if not stat.S_ISREG(found.st_mode):
        raise diagnostic(shown, 1, "This is a folder, a pipe or a device. Put a plain file in its place.")
    if found.st_size > most:
        raise diagnostic(
            shown, 1, f"The file has {-(-found.st_size // MB):,} MB, and the limit is {most // MB:,}. {remedy}"
        )
    return open(file, "rb", buffering=0)  # noqa: PTH123


def unreadable(path: str, error: OSError) -> ProjectError:
    return diagnostic(path, 1, f"The file cannot be read: {error.strerror}. Check its link and permissions.")


def read_text(root: Path, path: str) -> str:
    """A file's text, with plain newlines, so that a checkout on Windows is the same project."""
    try:
        with open_file(f"{root}/{path}", path, MOST_TEXT_BYTES, "Split it, or move its data into a seed.") as file:
            data = file.read()
        text = data.decode(marked_encoding(data) or "utf-8-sig")
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError as error:
        before = _plain_lines(error.object[: error.start].decode(error.encoding, "replace"))
        raise diagnostic(path, line_at(before, len(before)), "The file is not UTF-8. Save it as UTF-8.") from None
    text = _plain_lines(text)
    if "\0" in text:
        cause = "The file holds NUL characters, as UTF-16 without a byte-order mark does."
        raise diagnostic(path, line_at(text, text.index("\0")), f"{cause} Save it as UTF-8.")
    return text


def _plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def lookalike(text: str) -> str | None:
    """Names the first character that only looks like a quote or a space, as word processors and web pages give."""
    found = _LOOKALIKE.search(text)
    if not found:
        return None
    name = unicodedata.name(found[0], "line break").lower()
    remedy = "Type a straight quote" if found[0] in CURLY_QUOTES else "Delete it, or type a plain space"
    return f"It holds a {name} (U+{ord(found[0]):04X}). {remedy}."


def syntax_diagnostic(path: str, text: str, line: int, cause: str, remedy: str) -> ProjectError:
    """A parser's complaint. Where the line shows a cause that the parser does not know of, that is the remedy."""
    written = "".join(text.split("\n", line)[line - 1 : line])
    if written.startswith("```"):
        remedy = "Delete this Markdown code fence, and the one that closes it."
    elif written.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        remedy = "Resolve this merge conflict."
    return diagnostic(path, line, f"{cause}. {lookalike(written) or remedy}")


def nests_too_deeply(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_SETTINGS_DEPTH + 1):
        groups = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [item for group in groups for item in group]
    return bool(level)
