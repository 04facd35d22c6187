"""Reads the YAML files beside the models that declare their columns and audits."""

import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from airflow_provider_sqb.errors import Diagnostic, ProjectError
from airflow_provider_sqb.project.formats.files import diagnostic, read_text

Given = dict[str, tuple[Any, str, int]]
"""Header keys, each with its value, file and line."""
Parse = Callable[[str, str], Any]

_SECTIONS = ("models", "seeds")
_SYNONYMS = {"tests": "audits", "data_tests": "audits", "data_type": "type"}
_IS_SCHEMA = re.compile(rf"""(?:^|\A\s*\{{\s*)["']?({"|".join(_SECTIONS)})["']?\s*:""", re.MULTILINE | re.IGNORECASE)
_NO_CONTENT = re.compile(r"^(#|---).*", re.MULTILINE)
_NAME_LINE = re.compile(r"""[-\s]*+(?:name:\s*+)?["']?(.*)""")
_OF_AN_ENTRY = ("columns", "audits", "tests", "data_tests")


def is_schema(text: str) -> bool:
    return bool(_IS_SCHEMA.search(text) or _IS_SCHEMA.search(textwrap.dedent(_NO_CONTENT.sub("", text))))


def read_schema_files(root: Path, paths: list[str], parse: Parse, diagnostics: list[Diagnostic]) -> dict[str, Given]:
    """By model. Other YAML files are passed over."""
    found: dict[str, Given] = {}
    for path in paths:
        try:
            text = read_text(root, path)
            for name, keys, line in _entries(path, text, parse(path, text)) if is_schema(text) else ():
                if name in found:
                    raise diagnostic(path, line, f"`{name}` is described twice. Keep one entry.")
                found[name] = {key: (value, path, line) for key, value in (keys or {"description": ""}).items()}
        except ProjectError as error:
            diagnostics += error.diagnostics
    return found


def _entries(path: str, text: str, document: Any) -> Iterator[tuple[str, dict[str, Any], int]]:
    if not (isinstance(document, dict) and document.keys() & _SECTIONS):
        raise diagnostic(path, 1, "No entry here would be read. Write `models:` in lower case, on a line of its own.")
    lines, line = _name_lines(text), 0
    for key in document.keys() & _OF_AN_ENTRY:
        raise diagnostic(path, lines.get(key, [1])[-1], f"`{key}` belongs to no model here. Indent it under one.")
    for section in _SECTIONS:
        for name, keys in _by_name(document.get(section) or [], path, 1, section).items():
            places = lines.get(name, [1])
            line = next((each for each in places if each > line), places[0])
            yield name, _model(keys, path, line), line


def _name_lines(text: str) -> dict[str, list[int]]:
    """The lines that hold nothing but a name, as `- name: orders` and `orders:` do."""
    found: dict[str, list[int]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if name := _NAME_LINE.match(line):
            found.setdefault(name[1].rstrip("\"': \t"), []).append(number)
    return found


def _model(keys: dict[str, Any], path: str, line: int) -> dict[str, Any]:
    config = keys.pop("config", {})
    keys = _plain((config if isinstance(config, dict) else {}) | keys)
    if isinstance(contract := keys.get("contract"), dict):
        keys["contract"] = "enforced" if str(contract.get("enforced")).lower() == "true" else "none"
    if "columns" in keys:
        keys["columns"] = {
            name: _plain(each) for name, each in _by_name(keys["columns"], path, line, "columns").items()
        }
    return keys


def _plain(keys: dict[str, Any]) -> dict[str, Any]:
    return {_SYNONYMS.get(key, key): value for key, value in keys.items() if key != "meta"}


def _by_name(value: Any, path: str, line: int, what: str) -> dict[str, dict[str, Any]]:
    """From a list of entries that have a `name`, or from a mapping by name."""
    if isinstance(value, dict) and all(isinstance(keys, dict) or keys == "" for keys in value.values()):
        return {name: dict(keys or {}) for name, keys in value.items()}
    if not (
        isinstance(value, list) and all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in value)
    ):
        raise diagnostic(path, line, f"`{what}` takes a list of entries. Start each with `- name: ...`.")
    found = {each["name"]: {key: item for key, item in each.items() if key != "name"} for each in value}
    if len(found) < len(value):
        raise diagnostic(path, line, f"`{what}` lists a name twice. Keep one entry.")
    return found
