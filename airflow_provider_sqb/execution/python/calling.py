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
    """Makes one project's python/ importable at a time. Its modules are forgotten once no node runs: files change."""

    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._users = 0
        self._folder = Path()

    @contextmanager
    def use(self, folder: Path) -> Iterator[None]:
        """Keep a folder importable, after waiting for the nodes of any other project to end."""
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
        self._folder = folder
        # Python's bytecode cache misses an edit that keeps a file's size and second.
        self._old_dont_write_bytecode = sys.dont_write_bytecode
        sys.dont_write_bytecode = True
        package = ModuleType(_PACKAGE)
        package.__path__ = [str(folder)]
        sys.modules[_PACKAGE] = package
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()

    def _close(self) -> None:
        sys.path.remove(str(self._folder))
        sys.dont_write_bytecode = self._old_dont_write_bytecode
        for name, module in list(sys.modules.items()):
            location = _locate_module(module)
            if name.partition(".")[0] == _PACKAGE or f"{location}/".startswith(f"{self._folder}/"):
                sys.modules.pop(name, None)


_IMPORTS = _Imports()


@contextmanager
def call_function(warehouse: Warehouse, call: Call, context: Context) -> Iterator[Any]:
    """Call a project's function, and yield what it returned.

    An error in using that value counts as the function's own, since the value may be lazy.
    """
    root = warehouse.root
    for path, checksum in call.files.items():
        if digest(read_text(root, path)) != checksum:
            raise StateMovedError(f"{path} has changed since this plan was made. Start a new run.")
    module_path = Path(call.path).relative_to(FOLDER).with_suffix("")
    module_name = ".".join([_PACKAGE, *module_path.parts])
    try:
        with _IMPORTS.use(root / FOLDER):
            function = getattr(importlib.import_module(module_name), call.function)
            yield function(context)
    except (DBAPIError, SqbError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        project_lines = _list_project_lines(frames, root)
        raised_in_provider = frames[-1].filename.startswith(str(Path(__file__).parents[2]))
        if not project_lines and (raised_in_provider or isinstance(error, warehouse.driver_errors())):
            raise
        message = warehouse.masked(f"{type(error).__name__}: {error}".removesuffix(": "))
        if project_lines:
            message += f" (at {' > '.join(project_lines)})"
        raise PythonError(message) from error


def _locate_module(module: object) -> str | None:
    """Return a module's file, or the first folder of a namespace package."""
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if not spec:
        return None
    location: str | None = spec.origin or next(iter(spec.submodule_search_locations or ()), None)
    return location


def _list_project_lines(frames: traceback.StackSummary, root: Path) -> list[str]:
    """Return `path:line` for each frame that is in the project's own Python."""
    lines = []
    for frame in frames:
        path = Path(frame.filename)
        if path.is_relative_to(root / FOLDER):
            lines.append(f"{path.relative_to(root)}:{frame.lineno}")
    return lines
