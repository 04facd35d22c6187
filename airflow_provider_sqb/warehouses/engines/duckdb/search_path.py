"""Names the project's folder for DuckDB's `file_search_path`, which splits at each comma and has no escape."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from airflow_provider_sqb.digest import digest


def name_without_comma(folder: Path) -> Path:
    """Return the folder or, if its path has a comma, a link to it.

    The link keeps its name from run to run where it can, since a query may select the names of its files.
    """
    if "," not in str(folder):
        return folder
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 - never raises
    if home.is_absolute() and "," not in str(home):
        with suppress(OSError):
            return _link(home / "sqb" / "links", folder.absolute())
    return _link(_make_temporary_folder(), folder.absolute())


def _link(parent: Path, folder: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    link = parent / digest(str(folder))
    with suppress(FileExistsError):
        link.symlink_to(folder, target_is_directory=True)
    return link


@cache
def _make_temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="sqb-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
