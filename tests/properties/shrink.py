"""Cuts a failing history down to one that fails in the same way, and words the report."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from properties.events import ByHand, Event, Restate, Run, Write
from properties.play import MissError
from properties.play import play as play_plain
from properties.project import Model, Models
from properties.scratch import DRIVER_ERRORS
from properties.tree import Node

History = list[Event]
Cut = Callable[[History], History]
Play = Callable[[History, Path], object]
_OPTIONAL = ("joined", "filter", "top", "distinct", "column")


def report(
    seed: int, events: History, miss: MissError, folder: Path, seconds: float = 20, play: Play = play_plain
) -> str:
    """The whole history and, as far as `seconds` allow, a smaller one."""
    small, last = shrink(events, miss, folder, seconds, play)
    sections = [f"Seed {seed}: {miss}", "The history:", *map(str, events)]
    if small is not events:
        sections += ["", f"Seed {seed}, shrunk: {last}", *map(str, small)]
    return "\n".join(sections)


def shrink(events: History, miss: MissError, folder: Path, seconds: float, play: Play) -> tuple[History, MissError]:
    deadline, before = time.monotonic() + seconds, None
    while events is not before:
        before = events
        for cuts in (_event_cuts, _model_cuts, _clause_cuts):
            for cut in list(cuts(events)):
                if time.monotonic() > deadline:
                    return events, miss
                smaller = cut(events)
                if _size(smaller) < _size(events) and (found := _miss(smaller, folder, play)) and _alike(found, miss):
                    events, miss = smaller, found
    return events, miss


def _alike(one: MissError, other: MissError) -> bool:
    """Of errors, the words must match too, or a cut could trade a wrong refusal for a right one."""
    words = {re.sub(r"`.*?`|\d+", "", str(miss)) for miss in (one, other)}
    return one.kind == other.kind and (one.kind not in ("failed", "crashed") or len(words) == 1)


def _size(events: History) -> int:
    return sum(len(str(event)) for event in events)


def _miss(events: History, folder: Path, play: Play) -> MissError | None:
    try:
        play(events, folder)
    except MissError as miss:
        return miss
    except DRIVER_ERRORS:  # The cut made the project invalid.
        pass
    return None


def _event_cuts(events: History) -> Iterator[Cut]:
    """The first files and the last run stay."""
    first = next(event for event in events if isinstance(event, Write))
    for index, event in enumerate(events[:-1]):
        if isinstance(event, Run) and event.is_whole:
            yield lambda history, end=index + 1: [*history[: end - 1], Run()]
    for event in reversed(events[:-1]):
        if event is not first:
            yield lambda history, event=event: [other for other in history[:-1] if other is not event] + history[-1:]


def _model_cuts(events: History) -> Iterator[Cut]:
    for name in sorted({name for name, _ in _versions(events)}, reverse=True):
        yield partial(_without_model, name)


def _clause_cuts(events: History) -> Iterator[Cut]:
    trees = [(name, model) for name, model in _versions(events) if isinstance(model, Model)]
    parts = ((name, part) for name, model in trees for part in model.query.find(*_OPTIONAL) if part.sql)
    for name, label in dict.fromkeys((name, _label(part)) for name, part in parts):
        yield partial(_without_clause, name, label)


def _versions(events: History) -> list[tuple[str, Model]]:
    return [item for event in events if isinstance(event, Write) for item in event.models.items()]


def _label(part: Node) -> tuple[str, str]:
    return part.kind, part.name or part.sql


def _without_model(name: str, events: History) -> History:
    """Events that name it go too. A model that is read stays, though DuckDB would not miss it in an unused CTE."""
    if any(name in model.inputs for _, model in _versions(events)):
        return events
    kept = [event for event in events if not (isinstance(event, Run | Restate | ByHand) and name in str(event))]
    return _rewritten(kept, lambda models: {other: model for other, model in models.items() if other != name})


def _without_clause(name: str, label: tuple[str, str], events: History) -> History:
    def trim(model: Model) -> Model:
        return replace(model, query=model.query.without(lambda part: _label(part) == label))

    return _rewritten(events, lambda models: {n: trim(model) if n == name else model for n, model in models.items()})


def _rewritten(events: History, change: Callable[[Models], Models]) -> History:
    changed = (replace(e, models=change(e.models)) if isinstance(e, Write) else e for e in events)
    return [event for event in changed if not isinstance(event, Write) or event.models]
