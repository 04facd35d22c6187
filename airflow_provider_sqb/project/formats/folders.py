"""Finds the files in a project's folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from airflow_provider_sqb.limits import MOST_FOLDER_DEPTH, MOST_FOLDERS
from airflow_provider_sqb.project.formats.files import diagnostic

_HIDDEN = (".", "~", "#", "__MACOSX", "__pycache__", "node_modules")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def find_files(root: Path, folder: str, suffixes: tuple[str, ...], skip: tuple[str, ...] = ()) -> list[str]:
    """Sorted project-relative paths. Follows links, and passes over hidden files and editors' leftovers."""
    return having(list(walk(root, folder, skip)), suffixes)


def having(paths: list[str], suffixes: tuple[str, ...]) -> list[str]:
    found = sorted(path for path in paths if path.lower().endswith(suffixes))
    for path in (path for path in found if not path.isascii()):
        if (shown := path.encode(errors="replace").decode()) != path:
            raise diagnostic(shown, 1, "The file's name is not UTF-8. Rename it, or run under a UTF-8 locale.")
    return found


def walk(root: Path, folder: str, skip: tuple[str, ...] = ()) -> Iterator[str]:
    """Every file, those of higher folders first."""
    if not _is_folder(root / folder, folder):
        return
    queue = [(f"{folder}/" if folder else "", [root.resolve(), (root / folder).resolve()])]
    for prefix, trail in queue:
        for entry in _entries(prefix, trail[-1]):
            if (path := prefix + entry.name) in skip:
                continue
            is_link = entry.is_symlink()
            if not (_is_folder(Path(entry), path) if is_link else entry.is_dir()):
                yield path
                continue
            real = Path(entry).resolve() if is_link else Path(entry)
            if not (is_link and any(above.is_relative_to(real) for above in trail)):  # Such a link leads in a circle.
                queue.append((f"{path}/", [*trail, real]))
                _check_size(folder, path, len(queue))


def _entries(prefix: str, real: Path) -> list[os.DirEntry[str]]:
    try:
        entries = list(os.scandir(real))
    except OSError as error:
        raise diagnostic(
            prefix or ".", 1, f"The folder cannot be read: {error.strerror}. Check its permissions."
        ) from None
    # A project may share its own folder with a Python environment.
    if prefix and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
        return []
    return sorted((entry for entry in entries if not entry.name.startswith(_HIDDEN)), key=lambda entry: entry.name)


def _is_folder(place: Path, path: str) -> bool:
    """A broken link that may have led to a folder is a mistake, since all that was in it would seem removed."""
    if os.path.islink(place) and not os.path.exists(place) and not place.suffix:  # noqa: PTH110, PTH114 - never raise
        raise diagnostic(path, 1, "This link leads nowhere. Mend it, or delete it.")
    return os.path.isdir(place)  # noqa: PTH112


def _check_size(folder: str, path: str, count: int) -> None:
    if path.count("/") >= MOST_FOLDER_DEPTH:
        raise diagnostic(path, 1, f"This folder lies more than {MOST_FOLDER_DEPTH} deep. Move its files higher up.")
    if count > MOST_FOLDERS:
        remedy = "Move out what is not the project's" if folder else "Keep the models in models/, or give --project"
        raise diagnostic(folder or ".", 1, f"There are more than {MOST_FOLDERS:,} folders in here. {remedy}.")
