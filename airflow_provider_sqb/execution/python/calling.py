"""Imports a node's file and calls its function."""

import importlib
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from sqlalchemy.exc import DBAPIError

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import PythonError, SqbError, StateMovedError
from airflow_provider_sqb.nodes import Context
from airflow_provider_sqb.project.formats.files import read_text
from airflow_provider_sqb.project.python.model import FOLDER, Call
from airflow_provider_sqb.warehouses.base import Warehouse

_PACKAGE = "sqb_project"


class _Imports:
    """One project's python/ at a time is importable. Its modules are forgotten once no node runs, as files change."""

    def __init__(self) -> None:
        self._turn, self._users, self._folder = threading.Condition(), 0, Path()

    @contextmanager
    def of(self, folder: Path) -> Iterator[None]:
        with self._turn:
            self._turn.wait_for(lambda: not self._users or self._folder == folder)
            if not self._users:
                self._open(folder)
            self._users += 1
        try:
            yield
        finally:
            with self._turn:
                self._users -= 1
                if not self._users:
                    self._close()
                    self._turn.notify_all()

    def _open(self, folder: Path) -> None:
        # Python's bytecode cache misses an edit that keeps a file's size and second.
        self._folder, self._writes, sys.dont_write_bytecode = folder, sys.dont_write_bytecode, True
        sys.modules[_PACKAGE] = package = ModuleType(_PACKAGE)
        package.__path__ = [str(folder)]
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()

    def _close(self) -> None:
        sys.path.remove(str(self._folder))
        sys.dont_write_bytecode = self._writes
        for name, module in list(sys.modules.items()):
            spec = getattr(module, "__dict__", {}).get("__spec__")
            place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
            if name.partition(".")[0] == _PACKAGE or f"{place}/".startswith(f"{self._folder}/"):
                sys.modules.pop(name, None)


_IMPORTS = _Imports()


@contextmanager
def called(warehouse: Warehouse, call: Call, context: Context) -> Iterator[Any]:
    """Yields what the function returned. Errors in using that count as the function's, since it may be lazy."""
    root = warehouse.root
    for path, checksum in call.files.items():
        if digest(read_text(root, path)) != checksum:
            raise StateMovedError(f"{path} has changed since this plan was made. Start a new run.")
    module = ".".join([_PACKAGE, *Path(call.path).relative_to(FOLDER).with_suffix("").parts])
    try:
        with _IMPORTS.of(root / FOLDER):
            yield getattr(importlib.import_module(module), call.function)(context)
    except (DBAPIError, SqbError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [
            f"{Path(f.filename).relative_to(root)}:{f.lineno}"
            for f in frames
            if Path(f.filename).is_relative_to(root / FOLDER)
        ]
        in_package = frames[-1].filename.startswith(str(Path(__file__).parents[2]))
        if not ours and (in_package or isinstance(error, warehouse.driver_errors())):
            raise
        cause = warehouse.masked(f"{type(error).__name__}: {error}".removesuffix(": "))
        raise PythonError(cause + f" (at {' > '.join(ours)})" * bool(ours)) from error
