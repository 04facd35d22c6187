"""A Python node, as a project defines it."""

from typing import Any, Literal

from msgspec import Struct

from airflow_provider_sqb.project.formats.fields import Name, Names, Text
from airflow_provider_sqb.project.models.quality import Severity

FOLDER = "python"
Role = Literal["loader", "model", "task", "asset", "check", "hook"]
SHARED_ROLES = ("loader", "task", "asset")
"""These act on what all environments share, so they run only in prod."""


class Code(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The part of a node's definition that a SQL model does not have."""

    role: Role
    identity: Text = ""
    """A digest of its code and of the project's modules that it imports, less their comments and layout."""
    text: Text = ""
    """The function as it is written, to be shown."""
    reads: Names = ()
    source: Name | None = None
    mode: Literal["replace", "append"] = "replace"
    uri: Name | None = None
    severity: Severity = "error"


class Call(Struct, frozen=True):
    """Where a function is."""

    path: str
    function: str
    files: dict[str, str]
    """The checksum of each file that its identity rests on."""


class Found(Struct, frozen=True):
    """A decorated function in one file."""

    role: Role
    function: str
    line: int
    arguments: dict[str, Any]
    text: str
    own: str
    """A digest of what it can reach in its own file."""


class Module(Struct, frozen=True):
    """What is needed of one file. It is cached."""

    checksum: str
    whole: str
    imports: tuple[str, ...]
    """Every module that it may import, by its dotted name from the folder."""
    nodes: tuple[Found, ...]
