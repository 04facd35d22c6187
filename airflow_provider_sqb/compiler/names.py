"""Decides what each name in a query stands for, and where each model lands."""

from collections.abc import Iterable

from airflow_provider_sqb.analysis.facts import Facts, Reference
from airflow_provider_sqb.compiler.graph import Source
from airflow_provider_sqb.errors import did_you_mean
from airflow_provider_sqb.project.loader import ModelFile
from airflow_provider_sqb.relation import Relation


class Unresolved(Exception):
    """A name that stands for nothing. The message says why."""


def relation_of(model: ModelFile, schema: str) -> Relation:
    """The one place that decides where a model lands."""
    return Relation(model.settings.schema or schema, model.settings.alias or model.name)


class Resolver:
    def __init__(self, models: Iterable[tuple[ModelFile, Facts]], schema: str) -> None:
        self.sources: dict[str, Source] = {}
        self._models: dict[tuple[str, ...], str] = {}
        self._disabled: dict[tuple[str, ...], str] = {}
        other_names: dict[tuple[str, ...], str] = {}
        for model, facts in models:
            known = self._models if model.settings.enabled else self._disabled
            known[_folded(model.name)] = known[_folded(schema, model.name)] = model.name
            if model.settings.enabled:
                other_names[_folded(*relation_of(model, schema).parts)] = model.name
                other_names[_folded(*facts.creates)] = model.name
        self._models = other_names | self._models

    def resolve(self, reference: Reference, reader: str) -> str | None:
        """The model or source behind a name. None for a word that is neither."""
        kind, model = reference.kind, self._models.get(_folded(*reference.parts))
        if kind in ("qualifier", "mention"):
            return model if kind == "qualifier" or model != reader else None
        if kind == "opaque":
            return self._source(reference.written, None)
        if kind == "source" or (kind == "table" and not model and _folded(*reference.parts) not in self._disabled):
            return self._source(reference.written, Relation.of(reference.parts))
        if model == reader:
            raise Unresolved(f"`{reader}` reads itself, which is a cycle. If you mean a source, give its schema.")
        if model and kind in ("table", "ref"):
            return model
        raise Unresolved(self._unknown(reference))

    def _source(self, name: str, relation: Relation | None) -> str:
        key = f"source:{name}" if _folded(name) in self._models else name
        self.sources.setdefault(key, Source(key, relation))
        return key

    def _unknown(self, reference: Reference) -> str:
        name = reference.written
        if _folded(*reference.parts) in self._disabled:
            return f"`{name}` is disabled. Enable it, or stop reading it."
        what = {"seed": "seed", "udf": "function"}.get(reference.kind, "model")
        return f"There is no {what} `{name}`. {did_you_mean(name, self._models.values(), 'Add its file.')}"


def _folded(*parts: str) -> tuple[str, ...]:
    return tuple(map(str.lower, parts))
