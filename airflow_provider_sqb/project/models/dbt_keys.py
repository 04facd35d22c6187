"""Rewrites the columns and tests of a schema file that was written for dbt as the keys of a header."""

import re
from typing import Any

_SYNONYMS = {"tests": "audits", "data_tests": "audits", "data_type": "type"}
_IGNORED_OF_MODEL = ("meta", "docs", "access", "group", "persist_docs", "deprecation_date")
_IGNORED_OF_COLUMN = ("meta", "tags", "quote", "granularity")
_IGNORED_OF_TEST = ("meta", "tags", "description", "limit", "store_failures", "store_failures_as")
"""These change neither a table's rows nor whether a test passes. Any other key that is unknown stays a mistake."""
_ARGUMENT = r"""\s*['"]([^'"]+)['"]\s*"""
_REF = re.compile(rf"ref\({_ARGUMENT}\)")
_SOURCE = re.compile(rf"source\({_ARGUMENT},{_ARGUMENT}\)")
_SQL_TEXT = re.compile(r"'((?:[^']|'')*)'")


def translate_model(keys: dict[str, Any]) -> dict[str, Any]:
    """Return a model's or a seed's keys under a header's names."""
    return _translate(keys, _IGNORED_OF_MODEL)


def translate_column(keys: dict[str, Any]) -> dict[str, Any]:
    """Return a column's keys under a header's names."""
    return _translate(keys, _IGNORED_OF_COLUMN)


def _translate(keys: dict[str, Any], ignored: tuple[str, ...]) -> dict[str, Any]:
    translated: dict[str, Any] = {}
    for written, value in _lift(keys, "config").items():
        key = _SYNONYMS.get(written, written)
        if key == "audits" and isinstance(value, list):
            tests = [test for item in value if (test := _translate_test(item)) is not None]
            earlier = translated.get(key, [])
            translated[key] = [*earlier, *tests] if isinstance(earlier, list) else [earlier, *tests]
        elif key not in ignored:
            translated[key] = value
    return translated


def _lift(keys: dict[str, Any], group: str) -> dict[str, Any]:
    """Return the keys with those of a nested group among them. An outer key wins."""
    nested = keys.get(group) or {}
    if not isinstance(nested, dict):
        return keys
    return nested | {key: value for key, value in keys.items() if key != group}


def _translate_test(test: Any) -> Any:
    """Return a test as an audit, or None if it is turned off. What is malformed is left for the audits' reader."""
    if not isinstance(test, dict):
        return test
    if isinstance(test.get("test_name"), str):
        test = {test["test_name"]: {key: value for key, value in test.items() if key != "test_name"}}
    if len(test) != 1:
        return test
    [(kind, written)] = test.items()
    if not isinstance(written, dict):
        return test
    keys = _lift(_lift(written, "arguments"), "config")
    keys = {key: value for key, value in keys.items() if key not in _IGNORED_OF_TEST}
    if _is_false(keys.pop("enabled", True)):
        return None
    if _is_false(keys.pop("quote", True)) and isinstance(keys.get("values"), list):
        keys["values"] = [_unquote(value) for value in keys["values"]]
    if "column_name" in keys:
        keys["columns"] = keys.pop("column_name")
    if isinstance(keys.get("to"), str):
        keys["to"] = _SOURCE.sub(r"\1.\2", _REF.sub(r"\1", keys["to"]))
    return {kind: keys}


def _is_false(value: Any) -> bool:
    return str(value).lower() in ("false", "no", "off")


def _unquote(value: Any) -> Any:
    """Return the value of an SQL constant. Under `quote: false`, a text brings its own quotes."""
    if isinstance(value, str) and (text := _SQL_TEXT.fullmatch(value)):
        return text[1].replace("''", "'")
    return value
