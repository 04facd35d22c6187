"""Remembers what analysis found, keyed by the content that it was given.

The cache is optional: one that is missing, damaged or read-only costs only time.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path
from typing import Generic, TypeVar
from uuid import uuid4

import msgspec

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.project.checkouts import lasting_name

T = TypeVar("T")
_SPARE = 2000
"""Entries kept though this process did not use them: other targets' and recent edits'."""


class _File(msgspec.Struct):
    check: str
    entries: msgspec.Raw


class Cache(Generic[T]):
    def __init__(self, root: Path, name: str, kind: type[T]) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 - never raises
        self._paths = (root / ".sqb" / f"{name}.json", home / "sqb" / digest(lasting_name(root)) / f"{name}.json")
        self._decoder = msgspec.json.Decoder(kind)
        self._stored: dict[str, msgspec.Raw] | None = None
        self._used: dict[str, T] = {}
        self._grown = False

    def get(self, key: tuple[object, ...], compute: Callable[[], T]) -> T:
        name = digest(*key)
        if name not in self._used:
            stored = self._entries().get(name)
            self._grown |= stored is None
            self._used[name] = compute() if stored is None else self._decoder.decode(stored)
        return self._used[name]

    def put(self, key: tuple[object, ...], value: T) -> None:
        self._used[digest(*key)], self._grown = value, True

    def lacks(self, key: tuple[object, ...]) -> bool:
        return (name := digest(*key)) not in self._used and name not in self._entries()

    def save(self) -> None:
        """Writes what is new into the project or, where that is read-only, into the user's cache folder."""
        if self._grown:
            self._grown = False
            any(self._write(path) for path in self._paths)

    def bake(self) -> bool:
        """Writes all entries into the project, and tells whether that was possible."""
        return not self._used or self._write(self._paths[0])

    def _entries(self) -> dict[str, msgspec.Raw]:
        if self._stored is None:
            self._stored = _read(self._paths[1]) | _read(self._paths[0])
        return self._stored

    def _write(self, path: Path) -> bool:
        unused = [item for item in self._entries().items() if item[0] not in self._used]
        entries = msgspec.json.encode(dict(unused[-max(_SPARE, len(self._used)) :]) | self._used)
        draft = path.with_suffix(f".{uuid4().hex}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            (path.parent / ".gitignore").write_text("*\n")
            draft.write_bytes(msgspec.json.encode(_File(_check(entries), msgspec.Raw(entries))))
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()
            return False
        return True


def _read(path: Path) -> dict[str, msgspec.Raw]:
    try:
        file = msgspec.json.decode(path.read_bytes(), type=_File)
    except (OSError, ValueError, RecursionError):
        return {}
    valid = file.check == _check(bytes(file.entries))
    return msgspec.json.decode(file.entries, type=dict[str, msgspec.Raw]) if valid else {}


def _check(entries: bytes) -> str:
    return blake2b(entries, digest_size=12, key=_analyser()).hexdigest()


@cache
def _analyser() -> bytes:
    """Changes with our analysis and with sqlglot's version, without importing either."""
    package = Path(__file__).parents[1]
    files = sorted(path for folder in ("analysis", "project") for path in (package / folder).rglob("*.py"))
    if (sqlglot := find_spec("sqlglot")) and sqlglot.origin:
        files += Path(sqlglot.origin).parent.glob("_version.py")
    return blake2b(b"".join(file.read_bytes() for file in files)).digest()
