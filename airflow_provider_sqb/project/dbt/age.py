"""Whether a manifest is older than its files. Text decides where it can, since a checkout resets files' times."""

from collections.abc import Iterator
from pathlib import Path

from airflow_provider_sqb.errors import Diagnostic
from airflow_provider_sqb.project.dbt.manifest import COMPILE, PROJECT_FILE, Manifest
from airflow_provider_sqb.project.formats.files import read_text
from airflow_provider_sqb.project.formats.folders import find_files

_SLACK = 10
"""Seconds that a checkout or a copy may take."""


def outdated(manifest: Manifest, root: Path) -> Iterator[Diagnostic]:
    """A folder that was not deployed with the manifest is not held against it."""
    texts: dict[str, list[str]] = {}
    for node in manifest.of_type("model", "snapshot", "test", "seed"):
        if manifest.is_own(node) and not _is_yaml(node.file):
            texts.setdefault(node.file, []).append(node.raw_code)
    whole = {node.file for node in manifest.of_type("model")}
    folders = {folder for path in texts if (root / (folder := path.partition("/")[0])).is_dir()}
    known = {
        str(each.get("original_file_path")).replace("\\", "/")
        for group in (manifest.disabled or {}).values()
        for each in group
    }
    for macro in filter(manifest.is_own, manifest.macros.values()):
        texts.setdefault(macro.original_file_path.replace("\\", "/"), []).append(macro.macro_sql)
    for path, parts in texts.items():
        if not (root / path).exists():
            yield from [_older(path, "has been removed")] * (path.partition("/")[0] in folders)
        elif any(parts) and not _holds(read_text(root, path), parts, whole=path in whole):
            yield _older(path, "has been edited")
    # What .dbtignore leaves out is in no manifest.
    for folder in sorted(folders) if not (root / ".dbtignore").exists() else ():
        new = set(find_files(root, folder, (".sql", ".csv"))) - texts.keys() - known
        yield from (_older(path, "has been added") for path in new)


def doubts(manifest: Manifest, root: Path, file: Path) -> Iterator[str]:
    """The manifest does not hold the text of YAML files, so only their times can tell."""
    folders = {node.file.partition("/")[0] for node in manifest.nodes.values() if manifest.is_own(node)} - {".", ""}
    paths = [
        PROJECT_FILE,
        *(path for folder in sorted(folders) for path in find_files(root, folder, (".yml", ".yaml"))),
    ]
    written = file.stat().st_mtime + _SLACK
    if newer := [path for path in paths if (root / path).exists() and (root / path).stat().st_mtime > written]:
        yield f"The manifest may be older than these files, saved after it: {', '.join(newer[:5])}. {COMPILE}"


def _holds(text: str, parts: list[str], *, whole: bool) -> bool:
    parts = [part.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").strip() for part in parts]
    return text.strip() == parts[0] if whole and len(parts) == 1 else all(part in text for part in parts)


def _is_yaml(path: str) -> bool:
    return path.lower().endswith((".yml", ".yaml"))


def _older(path: str, what: str) -> Diagnostic:
    return Diagnostic(path, 1, f"The manifest is older than this file, which {what} since. {COMPILE}")
