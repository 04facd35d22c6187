"""Reads the YAML files beside the models that declare their columns and audits."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from airflow_provider_sqb.errors import Diagnostic, ProjectError
from airflow_provider_sqb.project.formats.files import make_error, read_text
from airflow_provider_sqb.project.formats.yaml_files import YamlParser
from airflow_provider_sqb.project.models.dbt_keys import translate_column, translate_model

GivenKeys = dict[str, tuple[Any, str, int]]
"""The header keys that files give one model. Each has its unchecked value, its file and its line."""

_SECTIONS = ("models", "seeds")
_KEYS_OF_AN_ENTRY = ("columns", "audits", "tests", "data_tests")
_SECTION_HEADING = re.compile(
    rf"""(?:^|\A\s*\{{\s*)["']?({"|".join(_SECTIONS)})["']?\s*:""", re.MULTILINE | re.IGNORECASE
)
_COMMENT_OR_DOCUMENT_START = re.compile(r"^(#|---).*", re.MULTILINE)
_NAME_LINE = re.compile(r"""[-\s]*+(?:name:\s*+)?["']?(.*)""")


def is_schema(text: str) -> bool:
    """Return whether a YAML file has `models` or `seeds` at its top level. It tells without parsing the file."""
    if _SECTION_HEADING.search(text):
        return True
    content = _COMMENT_OR_DOCUMENT_START.sub("", text)
    return bool(_SECTION_HEADING.search(textwrap.dedent(content)))


def read_schema_files(
    root: Path, paths: list[str], parse: YamlParser, diagnostics: list[Diagnostic]
) -> dict[str, GivenKeys]:
    """Return the keys that the files give each model and seed, and add their mistakes to `diagnostics`.

    A YAML file that is no schema file is passed over.
    """
    keys_by_model: dict[str, GivenKeys] = {}
    for path in paths:
        try:
            text = read_text(root, path)
            if not is_schema(text):
                continue
            for name, keys, line in _read_entries(path, text, parse(path, text)):
                if name in keys_by_model:
                    raise make_error(path, line, f"`{name}` is described twice. Keep one entry.")
                if not keys:
                    keys = {"description": ""}  # An entry's file and line are kept with its keys, so it needs one.
                keys_by_model[name] = {key: (value, path, line) for key, value in keys.items()}
        except ProjectError as error:
            diagnostics.extend(error.diagnostics)
    return keys_by_model


def _read_entries(path: str, text: str, document: Any) -> Iterator[tuple[str, dict[str, Any], int]]:
    """Yield the name, the header keys and the line of each model and seed in a file."""
    if not isinstance(document, dict) or document.keys().isdisjoint(_SECTIONS):
        raise make_error(path, 1, "No entry here would be read. Write `models:` in lower case, on a line of its own.")
    lines_by_name = _index_names(text)
    for key in _KEYS_OF_AN_ENTRY:
        if key in document:
            last_line = lines_by_name.get(key, [1])[-1]
            raise make_error(path, last_line, f"`{key}` belongs to no model here. Indent it under one.")
    line = 0
    for section in _SECTIONS:
        entries = _key_by_name(document.get(section) or [], path, 1, section)
        for name, entry in entries.items():
            line = _pick_line(lines_by_name.get(name, [1]), after=line)
            yield name, _to_header_keys(entry, path, line), line


def _index_names(text: str) -> dict[str, list[int]]:
    """Return, for each name, the lines that hold nothing else, as `- name: orders` and `orders:` do."""
    lines_by_name: dict[str, list[int]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if match := _NAME_LINE.match(line):
            name = match[1].rstrip("\"': \t")
            lines_by_name.setdefault(name, []).append(number)
    return lines_by_name


def _pick_line(lines: list[int], after: int) -> int:
    """Return the first of the lines that comes after the previous entry's, or else the first of all."""
    for line in lines:
        if line > after:
            return line
    return lines[0]


def _to_header_keys(entry: dict[str, Any], path: str, line: int) -> dict[str, Any]:
    """Turn an entry, which may be written as for dbt, into the keys of a header."""
    keys = translate_model(entry)
    contract = keys.get("contract")
    if isinstance(contract, dict):
        is_enforced = str(contract.get("enforced")).lower() == "true"
        keys["contract"] = "enforced" if is_enforced else "none"
    if "columns" in keys:
        columns = _key_by_name(keys["columns"], path, line, "columns")
        keys["columns"] = {name: translate_column(column) for name, column in columns.items()}
    return keys


def _key_by_name(entries: Any, path: str, line: int, what: str) -> dict[str, dict[str, Any]]:
    """Return a copy of each entry by its name, from a mapping by name or a list of entries that have a `name`."""
    if isinstance(entries, dict) and all(isinstance(entry, dict) or entry == "" for entry in entries.values()):
        return {name: dict(entry or {}) for name, entry in entries.items()}
    if not isinstance(entries, list) or not all(_has_name(entry) for entry in entries):
        raise make_error(path, line, f"`{what}` takes a list of entries. Start each with `- name: ...`.")
    entries_by_name = {}
    for entry in entries:
        keys = dict(entry)
        name = keys.pop("name")
        if name in entries_by_name:
            raise make_error(path, line, f"`{what}` lists a name twice. Keep one entry.")
        entries_by_name[name] = keys
    return entries_by_name


def _has_name(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str)
