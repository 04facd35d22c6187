"""Finds a project's files and reads them as people save them."""

import codecs
import os
from collections.abc import Iterator
from pathlib import Path

from airflow_provider_sqb.errors import Mistake, ProjectError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def mistake(path: str, line: int, message: str) -> ProjectError:
    return ProjectError([Mistake(path, line, message)])


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a file's byte-order mark names, if it is not UTF-8."""
    return next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)


def read_text(root: Path, path: str) -> str:
    """A file's text, with plain newlines, so that a checkout on Windows is the same project."""
    try:
        with open(f"{root}/{path}", "rb", buffering=0) as file:  # noqa: PTH123 - every task reads every file
            data = file.read()
        text = data.decode(marked_encoding(data) or "utf-8-sig")
    except OSError as error:
        raise mistake(path, 1, f"The file cannot be read: {error.strerror}. Check its link and permissions.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise mistake(path, line, "The file is not UTF-8. Save it as UTF-8.") from None
    if "\0" in text:
        raise mistake(path, line_at(text, text.index("\0")), "The file holds NUL characters. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def find_files(root: Path, folder: str, suffixes: tuple[str, ...], skip: tuple[str, ...] = ()) -> list[str]:
    """Sorted project-relative paths. Follows links, and passes over hidden files and editors' leftovers."""
    if not (root / folder).is_dir():
        return []
    return sorted(path for path in _walk(root, f"{folder}/" if folder else "", skip, ()) if _is(path, suffixes))


def _is(path: str, suffixes: tuple[str, ...]) -> bool:
    return path.lower().endswith(suffixes)


def _walk(root: Path, prefix: str, skip: tuple[str, ...], above: tuple[Path, ...]) -> Iterator[str]:
    real = (root / prefix).resolve()
    if real in above:
        return
    try:
        entries = list(os.scandir(real))
    except OSError as error:
        raise mistake(prefix, 1, f"The folder cannot be read: {error.strerror}. Check its permissions.") from None
    if any(entry.name == "pyvenv.cfg" for entry in entries):
        return
    for entry in entries:
        if entry.name.startswith((".", "~", "#", "__MACOSX")) or prefix + entry.name in skip:
            continue
        if entry.is_dir():
            yield from _walk(root, f"{prefix}{entry.name}/", skip, (*above, real))
        else:
            yield prefix + entry.name
