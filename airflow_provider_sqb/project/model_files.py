"""Reads one file of a project, and layers its settings."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

from airflow_provider_sqb.errors import Diagnostic, ProjectError
from airflow_provider_sqb.project.config import CONFIG, Config
from airflow_provider_sqb.project.formats.fields import Flag, Text, check_fields
from airflow_provider_sqb.project.formats.files import line_at, read_text
from airflow_provider_sqb.project.formats.header import parse_header
from airflow_provider_sqb.project.formats.toml_files import line_of
from airflow_provider_sqb.project.models.functions import Signature, read_function
from airflow_provider_sqb.project.models.incremental import applicable, conflicts
from airflow_provider_sqb.project.models.quality import Severity
from airflow_provider_sqb.project.models.schema_files import Given
from airflow_provider_sqb.project.models.settings import METADATA, Settings
from airflow_provider_sqb.project.python.model import Call, Code
from airflow_provider_sqb.project.python.nodes import PythonNode

_PLAIN = Settings()


class _AuditKeys(Struct):
    severity: Severity
    description: Text
    enabled: Flag


class ModelFile(Struct, frozen=True, kw_only=True):
    """A model, a seed, a function, a Python node or an audit."""

    name: str
    path: str
    kind: Literal["model", "seed", "function", "python"] = "model"
    code: Code | None = None
    call: Call | None = None
    severity: Severity = "error"
    signature: Signature | None = None
    known_as: tuple[str, ...] = ()
    """Another name by which queries may read it."""
    body: str = ""
    """The text after the header."""
    first_line: int = 1
    """The line on which `body` begins."""
    settings: Settings = Settings()
    stated: dict[str, tuple[str, int]] = {}
    """The keys set for this model by name, and not by a default, with the file and line of each."""
    readable: bool = True
    """False if a mistake hides its SQL. It keeps its name, so that its readers are not blamed."""

    def place_of(self, key: str) -> tuple[str, int]:
        return self.stated.get(key, (self.path, 1))


def _stem(path: str) -> str:
    """macOS may store an accent apart from its letter, which nobody's SQL does."""
    name = unicodedata.normalize("NFC", path.rpartition("/")[2])
    return name[: -len(".sql.jinja")] if _is_template(path) else name.rpartition(".")[0]


def _is_template(path: str) -> bool:
    return path.lower().endswith(".jinja")


@dataclass(frozen=True)
class FileReader:
    config: Config
    given: dict[str, Given]
    """By the JSON and YAML files."""
    render: Callable[[str, str], str]
    diagnostics: list[Diagnostic]

    def read(self, path: str, kind: Literal["model", "function", "audit"]) -> ModelFile:
        try:
            text = read_text(self.config.root, path)
            text = self.render(path, text) if _is_template(path) else text
            return {"model": self._model, "function": _function, "audit": self._audit}[kind](path, text)
        except ProjectError as error:
            self.diagnostics.extend(error.diagnostics)
            return ModelFile(name=_stem(path), path=path, kind="model" if kind == "audit" else kind, readable=False)

    def seed(self, path: str) -> ModelFile:
        name, given = _stem(path), self.given.get(_stem(path), {})

        def report(key: str, message: str) -> None:
            self.diagnostics.append(Diagnostic(*given[key][1:], message))

        for key in given.keys() - METADATA:
            report(key, f"`{key}` is not for a seed. It takes: {', '.join(METADATA)}.")
        values = check_fields({key: given[key][0] for key in given if key in METADATA}, Settings, "", report)
        stated = {key: (file, line) for key, (_, file, line) in given.items()}
        return ModelFile(name=name, path=path, kind="seed", settings=Settings(**values), stated=stated)

    def _audit(self, path: str, text: str) -> ModelFile:
        header = parse_header(text, path, "AUDIT", _AuditKeys.__struct_fields__)

        def report(key: str, message: str) -> None:
            self.diagnostics.append(Diagnostic(path, header.lines[key], message))

        keys = check_fields(header.values, _AuditKeys, "a key of an audit", report)
        severity, body, line = keys.pop("severity", "error"), text[header.end :], line_at(text, header.end)
        return ModelFile(
            name=_stem(path), path=path, body=body, first_line=line, severity=severity, settings=Settings(**keys)
        )

    def _model(self, path: str, text: str) -> ModelFile:
        return self.model(_stem(path), path, text)

    def model(self, name: str, path: str, text: str) -> ModelFile:
        header = parse_header(text, path, "MODEL", Settings.__struct_fields__)
        config, known = self.config, len(self.diagnostics)
        beside = self.given.get(name, {})
        given = beside | {key: (value, path, header.lines[key]) for key, value in header.values.items()}
        if "columns" in beside and isinstance(own := header.values.get("columns"), dict):
            given["columns"] = (_both(beside["columns"][0], own), *given["columns"][1:])
        places = {key: (CONFIG, line_of(config.text, ("models", name, key))) for key in config.models.get(name, ())}
        places |= {key: (file, line) for key, (_, file, line) in given.items()}

        def report(key: str, message: str) -> None:
            self.diagnostics.append(Diagnostic(*places.get(key, (path, 1)), message))

        stated = config.models.get(name, {}) | check_fields(
            {k: v[0] for k, v in given.items()}, Settings, "a header key", report
        )
        values = _defaults(config, path) | stated
        settings = Settings(**applicable(values, stated)) if values else _PLAIN
        if values and settings.enabled and len(self.diagnostics) == known:
            for key, message in conflicts(settings, stated):
                report(key, message)
        first_line = line_at(text, header.end)
        return ModelFile(
            name=name, path=path, body=text[header.end :], first_line=first_line, settings=settings, stated=places
        )


def _both(beside: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The columns of a YAML file and of a header, which wins key by key."""
    return beside | {
        name: beside.get(name, {}) | keys if isinstance(keys, dict) else keys for name, keys in own.items()
    }


def python_file(node: PythonNode) -> ModelFile:
    path, places = node.call.path, dict.fromkeys(Settings.__struct_fields__, (node.call.path, node.line))
    return ModelFile(
        name=node.name,
        path=path,
        kind="python",
        code=node.code,
        call=node.call,
        first_line=node.line,
        settings=node.settings,
        stated=places,
    )


def _function(path: str, text: str) -> ModelFile:
    header = parse_header(text, path, "FUNCTION")
    signature, settings = read_function(header, path)
    return ModelFile(
        name=_stem(path),
        path=path,
        kind="function",
        signature=signature,
        body=text[header.end :],
        first_line=line_at(text, header.end),
        settings=settings,
    )


def _defaults(config: Config, path: str) -> dict[str, Any]:
    """The project's defaults, then those of each folder above the file, the deepest last."""
    values = dict(config.defaults)
    for folder in sorted(config.path_defaults, key=lambda folder: len(inside_models(folder))):
        if inside_models(path).startswith(inside_models(folder)):
            values |= config.path_defaults[folder]
    return values


def inside_models(path: str) -> str:
    """The same for a path that is given with `models/` and without."""
    return f"{path.removeprefix('./').strip('/')}/".removeprefix("models/")
