"""Reads YAML with every scalar as text, so that `no`, `010` and `1.10` stay as they were written."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.limits import MB, MOST_SETTINGS_DEPTH, MOST_TEXT_BYTES, MOST_YAML_VALUES
from airflow_provider_sqb.project.formats.files import (
    CURLY_QUOTES,
    TOO_DEEP,
    describe_lookalike,
    line_at,
    make_error,
    make_syntax_error,
)

if TYPE_CHECKING:
    import yaml

YamlParser = Callable[[str, str], Any]
"""`parse_yaml`, or a cache in front of it."""

_NULLS = ("null", "Null", "NULL", "~")


def parse_yaml(path: str, text: str) -> Any:
    """Parse a YAML file's text into dicts, lists and strings, or raise a `ProjectError`."""
    import yaml

    try:
        root = yaml.compose(text, yaml.BaseLoader)
        if root is None:
            return {}
        return _Converter(path).convert(root, depth=0)
    except yaml.MarkedYAMLError as error:
        reported_line = error.problem_mark.line + 1 if error.problem_mark else 1
        line = _find_line_to_blame(text, reported_line)
        cause = f"This is not valid YAML: {error.problem}"
        raise make_syntax_error(path, text, line, cause, "Check its quotes, and indent by spaces.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        line = line_at(text, getattr(error, "position", 0))
        cause = "This is not valid YAML: it holds a control character, or an escape that is no character"
        raise make_error(path, line, f"{cause}. Remove it.") from None
    except RecursionError:
        raise make_error(path, 1, TOO_DEEP) from None


def _find_line_to_blame(text: str, reported_line: int) -> int:
    """Return the line that the parser reported, or the one before it if that has a false space after its colon.

    The parser notices such a space only on the next line that is not blank.
    """
    lines = text.split("\n", reported_line)[:reported_line]
    earlier_lines = lines[:-1]
    while earlier_lines and not earlier_lines[-1].strip():
        earlier_lines.pop()
    if earlier_lines:
        _, _, after_colon = earlier_lines[-1].partition(":")
        if describe_lookalike(after_colon[:1]):
            return len(earlier_lines)
    return reported_line


class _Converter:
    """Turns PyYAML's nodes into plain values. It counts them, since aliases can make a small file huge."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._value_count = 0
        self._byte_count = 0

    def convert(self, node: "yaml.Node", depth: int) -> Any:
        self._value_count += 1
        if depth > MOST_SETTINGS_DEPTH:
            raise self._make_error(node, TOO_DEEP)
        if self._value_count > MOST_YAML_VALUES or self._byte_count > MOST_TEXT_BYTES:
            limit = f"{MOST_YAML_VALUES:,} values or {MOST_TEXT_BYTES // MB} MB"
            message = f"With its aliases written out, the file passes {limit}. Use fewer, or split it."
            raise self._make_error(node, message)
        if isinstance(node.value, str):
            return self._convert_scalar(node)
        if getattr(node, "id", "") == "sequence":
            return [self.convert(item, depth + 1) for item in node.value]
        return self._convert_mapping(node, depth)

    def _convert_scalar(self, node: "yaml.Node") -> str:
        text: str = node.value
        self._byte_count += len(text.encode())
        if _is_unquoted(node) and text and text[0] in CURLY_QUOTES and text[-1] in CURLY_QUOTES:
            raise self._make_error(node, f"YAML does not know this value's quotes. {describe_lookalike(text)}")
        return text

    def _convert_mapping(self, node: "yaml.Node", depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            self._check_key(key_node, mapping)
            is_null = _is_unquoted(value_node) and value_node.value in _NULLS
            value = "" if is_null else self.convert(value_node, depth + 1)
            mapping[self._convert_scalar(key_node)] = value
        return _apply_merge_key(mapping)

    def _check_key(self, key: "yaml.Node", mapping: dict[str, Any]) -> None:
        if not isinstance(key.value, str) or key.value in mapping:
            raise self._make_error(key, "This key is given twice, or is not a word. Keep one.")
        first_and_last = key.value[:1] + key.value[-1:]
        if _is_unquoted(key) and (remedy := describe_lookalike(first_and_last)):
            raise self._make_error(key, f"This key is not the word that it looks like. {remedy}")

    def _make_error(self, node: "yaml.Node", message: str) -> ProjectError:
        return make_error(self._path, node.start_mark.line + 1, message)


def _apply_merge_key(mapping: dict[str, Any]) -> dict[str, Any]:
    """Put the keys of the mappings under `<<` in its place. The mapping's own keys win, then the first listed."""
    bases = mapping.pop("<<", [])
    if not isinstance(bases, list):
        bases = [bases]
    merged: dict[str, Any] = {}
    for base in reversed(bases):
        if isinstance(base, dict):
            merged.update(base)
    return merged | mapping


def _is_unquoted(node: "yaml.Node") -> bool:
    return isinstance(node.value, str) and not getattr(node, "style", None)
