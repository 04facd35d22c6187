"""Reads YAML with every scalar as text, so that `no`, `010` and `1.10` stay as they were written."""

from typing import TYPE_CHECKING, Any

from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.limits import MB, MOST_SETTINGS_DEPTH, MOST_TEXT_BYTES, MOST_YAML_VALUES
from airflow_provider_sqb.project.formats.files import (
    CURLY_QUOTES,
    TOO_DEEP,
    diagnostic,
    line_at,
    lookalike,
    syntax_diagnostic,
)

if TYPE_CHECKING:
    import yaml

_NULLS = ("null", "Null", "NULL", "~")


def parse_yaml(path: str, text: str) -> Any:
    import yaml

    try:
        root = yaml.compose(text, yaml.BaseLoader)
        return _Reader(path).plain(root, 0) if root else {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"This is not valid YAML: {error.problem}"
        raise syntax_diagnostic(
            path, text, _blamed(text, line), cause, "Check its quotes, and indent by spaces."
        ) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = "This is not valid YAML: it holds a control character, or an escape that is no character"
        raise diagnostic(path, line_at(text, getattr(error, "position", 0)), f"{cause}. Remove it.") from None
    except RecursionError:
        raise diagnostic(path, 1, TOO_DEEP) from None


def _blamed(text: str, line: int) -> int:
    """A false space after a colon shows only on the next line."""
    lines = text.split("\n", line)[:line]
    before = next((at for at in reversed(range(len(lines) - 1)) if lines[at].strip()), None)
    return before + 1 if before is not None and lookalike(lines[before].partition(":")[2][:1]) else line


class _Reader:
    def __init__(self, path: str) -> None:
        self.path, self.values, self.characters = path, 0, 0

    def fault(self, node: "yaml.Node", message: str) -> ProjectError:
        return diagnostic(self.path, node.start_mark.line + 1, message)

    def plain(self, node: "yaml.Node", depth: int) -> Any:
        self.values += 1
        if depth > MOST_SETTINGS_DEPTH:
            raise self.fault(node, TOO_DEEP)
        if self.values > MOST_YAML_VALUES or self.characters > MOST_TEXT_BYTES:
            limit = f"{MOST_YAML_VALUES:,} values or {MOST_TEXT_BYTES // MB} MB"
            raise self.fault(node, f"With its aliases written out, the file passes {limit}. Use fewer, or split it.")
        if isinstance(node.value, str):
            return self.scalar(node)
        if getattr(node, "id", "") == "sequence":
            return [self.plain(item, depth + 1) for item in node.value]
        return self.mapping(node, depth)

    def scalar(self, node: "yaml.Node") -> str:
        text: str = node.value
        self.characters += len(text.encode())
        if _is_bare(node) and text and text[0] in CURLY_QUOTES and text[-1] in CURLY_QUOTES:
            raise self.fault(node, f"YAML does not know this value's quotes. {lookalike(text)}")
        return text

    def mapping(self, node: "yaml.Node", depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key.value, str) or key.value in own:
                raise self.fault(key, "This key is given twice, or is not a word. Keep one.")
            if _is_bare(key) and (remedy := lookalike(key.value[:1] + key.value[-1:])):
                raise self.fault(key, f"This key is not the word that it looks like. {remedy}")
            is_null = _is_bare(value) and value.value in _NULLS
            own[self.scalar(key)] = "" if is_null else self.plain(value, depth + 1)
        merged = own.pop("<<", [])
        bases = [each for each in (merged if isinstance(merged, list) else [merged]) if isinstance(each, dict)]
        return {key: value for base in (*reversed(bases), own) for key, value in base.items()}


def _is_bare(node: "yaml.Node") -> bool:
    return isinstance(node.value, str) and not getattr(node, "style", None)
