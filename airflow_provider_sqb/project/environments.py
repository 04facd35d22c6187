"""Which environment a command works in, and where that appears in the warehouse."""

import os
import re
from pathlib import Path

from airflow_provider_sqb.errors import UsageError, refuse_secret
from airflow_provider_sqb.relation import Relation

PROD = "prod"
VARIABLE = "SQB_CHANGE_SET"
_LONGEST = 200
_USUAL_DEFAULTS = ("main", "master")


def chosen(name: str | None, root: Path, *, git_sync: bool) -> str:
    if name is not None:
        return checked(name)
    if os.environ.get(VARIABLE):
        return checked(os.environ[VARIABLE])
    return checked(_git_branch(root)) if git_sync else PROD


def checked(name: str) -> str:
    refuse_secret("The name of the environment", name)
    if not (re.search(r"[^\W_]", name) and name.isprintable() and len(name) <= _LONGEST):
        raise UsageError(
            f"{name[:_LONGEST]!r} cannot name an environment. Give up to {_LONGEST} characters, with a letter or digit."
        )
    return name


def schema_in(schema: str, environment: str) -> str:
    return schema if environment == PROD else f"{schema}__{re.sub(r'[^a-z0-9]', '_', environment.lower())}"


def relation_in(relation: Relation, environment: str) -> Relation:
    """Where an environment shows what prod has in a relation."""
    return Relation(schema_in(relation.schema, environment), relation.name)


def versions_schema(schema: str) -> str:
    """Where a target's versioned tables lie."""
    return f"sqb__{schema}"


def _git_branch(root: Path) -> str:
    branch = _git(root, "symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")  # --short may clash with a tag
    if not branch:
        raise UsageError(
            f"`git_sync` is on, and {root} is on no git branch. Check one out, or give --env or {VARIABLE}."
        )
    default = _git(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")
    return PROD if branch in ([default] if default else _USUAL_DEFAULTS) else branch


def _git(root: Path, *arguments: str) -> str:
    import subprocess

    try:
        said = subprocess.run(["git", *arguments], cwd=root, capture_output=True).stdout
    except OSError:
        return ""
    return said.decode(errors="backslashreplace").strip()
