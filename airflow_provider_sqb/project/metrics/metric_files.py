"""Reads metrics/*.yml. Only planning and querying do, so that building a DAG never pays for it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from airflow_provider_sqb.errors import Diagnostic, ProjectError, did_you_mean
from airflow_provider_sqb.project.formats.fields import Name, Text, check_fields
from airflow_provider_sqb.project.formats.files import diagnostic, line_at, read_text
from airflow_provider_sqb.project.formats.folders import find_files
from airflow_provider_sqb.project.metrics.metric import Aggregation, Dimension, Measure, Metric
from airflow_provider_sqb.project.models.schema_files import Parse

_NAME = re.compile(r"[^\W\d]\w*")


class _FileKeys(Struct):
    model: Name
    description: Text
    owner: Text
    dimensions: Any
    measures: Any
    ratios: Any


class _DimensionKeys(Struct):
    expression: Text
    type: Literal["category", "time"]
    description: Text


class _MeasureKeys(Struct):
    aggregation: Aggregation
    expression: Text
    filter: Text
    description: Text
    owner: Text


class _RatioKeys(Struct):
    numerator: Name
    denominator: Name
    description: Text
    owner: Text


@dataclass(frozen=True)
class MetricFile:
    path: str
    text: str

    def diagnostic(self, keys: tuple[str, ...], message: str) -> Diagnostic:
        """At the last of some nested keys that can be found."""
        at = 0
        for depth, key in enumerate(map(re.escape, keys)):
            inner = rf"""(?<![\w.])(name:\s*["']?{key}(?!\w)|{key}["']?\s*:)|[-\[,]\s*{key}\s*($|[\],])"""
            pattern = rf"^[^#\n]*?(?P<key>{inner})" if depth else rf"""^(?P<key>["']?{key}["']?\s*:)"""
            if found := re.compile(pattern, re.MULTILINE).search(self.text, self.text.rfind("\n", 0, at) + 1):
                at = found.start("key")
        return Diagnostic(self.path, line_at(self.text, at), message)


@dataclass(frozen=True)
class Declared:
    metric: Metric
    file: MetricFile

    def diagnostic(self, keys: tuple[str, ...], message: str) -> Diagnostic:
        """`keys` are its own, or else its file's."""
        own = ("ratios" if self.metric.ratio else "measures", self.metric.name)
        return self.file.diagnostic(keys if keys[:1] in (("model",), ("dimensions",)) else (*own, *keys), message)


def read_metrics(root: Path, parse: Parse, dialect: str, diagnostics: list[Diagnostic]) -> dict[str, Declared]:
    """By name, the measures first."""
    found: dict[str, Declared] = {}
    for path in find_files(root, "metrics", (".yml", ".yaml")):
        try:
            file = MetricFile(path, read_text(root, path))
            for metric in _Reader(file, dialect, diagnostics).metrics(parse(path, file.text)):
                declared = Declared(metric, file)
                if (first := found.setdefault(metric.name.lower(), declared)) is not declared:
                    message = f"`{metric.name}` is also a metric of {first.file.path}. Rename one."
                    diagnostics.append(declared.diagnostic((), message))
        except ProjectError as error:
            diagnostics += error.diagnostics
    ordered = sorted(found.values(), key=lambda each: (bool(each.metric.ratio), each.metric.name))
    metrics = {each.metric.name: each for each in ordered}
    diagnostics += () if diagnostics else list(_unknown_measures(metrics))
    return metrics


def _unknown_measures(metrics: dict[str, Declared]) -> Iterator[Diagnostic]:
    measures = {name for name, each in metrics.items() if each.metric.measure}
    for declared in metrics.values():
        for key, name in zip(("numerator", "denominator"), declared.metric.ratio, strict=False):
            if name not in measures:
                remedy = did_you_mean(name, measures, "Name one that is under `measures`.")
                yield declared.diagnostic((key,), f"`{name}` is not a measure. {remedy}")


@dataclass(frozen=True)
class _Reader:
    file: MetricFile
    dialect: str
    diagnostics: list[Diagnostic]

    def metrics(self, document: Any) -> Iterator[Metric]:
        if not isinstance(document, dict):
            raise diagnostic(self.file.path, 1, "A file of metrics takes keys, such as `model:` and `measures:`.")
        top = self._checked((), document, _FileKeys, "a key of a file of metrics")
        if top.get("measures") and "model" not in document:
            self._report(("measures",), "These measures have no model. Add `model: NAME` to the file.")
        dimensions = {
            name: Dimension(keys.get("expression") or name, keys.get("type") == "time", keys.get("description", ""))
            for name, keys in self._entries(top, "dimensions", _DimensionKeys)
        }
        shared = {"owner": top.get("owner", ""), "description": top.get("description", "")}
        for name, keys in self._entries(top, "measures", _MeasureKeys, "aggregation"):
            about = {key: keys.pop(key, value) for key, value in shared.items()}
            if name.lower() in map(str.lower, dimensions):
                self._report(("measures", name), f"`{name}` is a dimension too. Rename one.")
            elif keys["aggregation"] != "count" and not keys.get("expression"):
                self._report(("measures", name), f"`{name}` has nothing to aggregate. Give it an `expression`.")
            elif "model" in top:
                measure = Measure(model=top["model"], dimensions=dimensions, dialect=self.dialect, **keys)
                yield Metric(name=name, measure=measure, **about)
        for name, keys in self._entries(top, "ratios", _RatioKeys, "numerator", "denominator"):
            ratio = (keys.pop("numerator"), keys.pop("denominator"))
            yield Metric(name=name, ratio=ratio, **(shared | keys))

    def _entries(
        self, top: dict[str, Any], section: str, struct: type, *needed: str
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        seen = set()
        for name, keys in self._pairs(section, top.get(section) or {}):
            place = (section, name)
            if not _NAME.fullmatch(name):
                self._report(place, f"`{name}` cannot be a name. Use letters, digits and underscores.")
            elif name.lower() in seen:
                self._report(place, f"`{section}` has `{name}` twice. Keep one.")
            elif not isinstance(keys, dict):
                self._report(place, f"`{name}` takes keys: {', '.join(struct.__annotations__)}.")
            else:
                valid = self._checked(place, keys, struct, f"a key of a {section[:-1]}")
                for key in (key for key in needed if key not in keys and len(valid) == len(keys)):
                    self._report(place, f"`{name}` has no `{key}`. Add one.")
                if valid.keys() >= {*keys, *needed}:
                    yield name, valid
            seen.add(name.lower())

    def _pairs(self, section: str, value: Any) -> Iterator[tuple[str, Any]]:
        """From a mapping by name, or from a list of names and of entries that have a `name`."""
        if isinstance(value, dict):
            yield from ((name, keys or {}) for name, keys in value.items())
            return
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str):
                yield each, {}
            elif isinstance(each, dict) and isinstance(each.get("name"), str):
                yield each["name"], {key: item for key, item in each.items() if key != "name"}
            else:
                self._report((section,), f"An entry of `{section}` has no name. Start each with `- name: ...`.")

    def _checked(self, place: tuple[str, ...], given: dict[str, Any], struct: type, what: str) -> dict[str, Any]:
        found = check_fields(given, struct, what, lambda key, message: self._report((*place, key), message))
        return {key: value.strip() if isinstance(value, str) else value for key, value in found.items()}

    def _report(self, keys: tuple[str, ...], message: str) -> None:
        self.diagnostics.append(self.file.diagnostic(keys, message))
