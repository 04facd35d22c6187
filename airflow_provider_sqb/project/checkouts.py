"""Folders that hold one version of a project, and are deleted when the next is deployed."""

import re
from collections.abc import Iterator
from pathlib import Path

_VERSION = re.compile(r"(rev-)?[0-9a-f]{40}([0-9a-f]{24})?|\.\.\d{4}(_\d\d){5}\.\d+")
"""As git-sync and Airflow's Git bundles name one after its commit, and Kubernetes a ConfigMap's after its time."""


def lasting_name(path: Path) -> str:
    """The same for a path in every version."""
    return str(Path(*("*" if _VERSION.fullmatch(part) else part for part in path.parts)))


def doomed(*files: str | None) -> Iterator[str]:
    """Warns of each database that is a file in such a folder."""
    for file in dict.fromkeys(Path(file).resolve() for file in files if file and Path(file).is_absolute()):
        if lasting_name(file) != str(file):
            yield (
                f"{file} lies in a checkout of one version, and will be lost with it at the next deploy."
                " Give the target a `url` or a `state` with an absolute path outside it."
            )
