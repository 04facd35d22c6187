"""Finds the histories in which a cosmetic edit is none: `columns('...')` heeds the case of its input's aliases."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from properties.events import Event, Load, Run, Write
from properties.project import Model
from properties.scratch import REJECTIONS, Scratch
from properties.tree import node


def case_matters(events: Sequence[Event]) -> bool:
    versions = [model for event in events if isinstance(event, Write) for model in event.models.values()]
    if not (any(m.body.isupper() for m in versions) and any("columns('" in m.body for m in versions)):
        return False
    try:
        return _results(events, as_written=True) != _results(events, as_written=False)
    except REJECTIONS:
        return True


def _results(events: Sequence[Event], *, as_written: bool) -> list[dict]:
    """What the models hold at each run."""
    models: dict[str, Model] = {}
    results = []
    with closing(Scratch()) as scratch:
        for event in events:
            if isinstance(event, Write):
                models |= {n: _as_written(model) if as_written else model for n, model in event.models.items()}
            elif isinstance(event, Run):
                results.append(scratch.build_all(models, models))
            if load := event if isinstance(event, Load) else getattr(event, "meanwhile", None):
                scratch.db.execute(load.sql)
    return results


def _as_written(model: Model) -> Model:
    return replace(model, query=node("query", model.body))
