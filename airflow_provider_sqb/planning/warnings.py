"""What a plan's reader should know, though it stops nothing."""

from collections.abc import Iterator

from airflow_provider_sqb.planning.draft import Draft

_MOST_NAMES = 5


def warnings(draft: Draft) -> Iterator[str]:
    yield from draft.graph.warnings
    yield from _selection(draft)
    for name, stale in draft.stale.items():
        if stale.declined and name in draft.scope.selected:
            restated = _some(sorted(stale.declined))
            yield f"`{name}` has `disable_restatement true`, so it does not follow the restatement of {restated}."
    if draft.scope.spared:
        yield f"The full refresh passes by what has `full_refresh false`: {_some(sorted(draft.scope.spared))}."
    for name, sighting in draft.situation.sightings.items():
        if sighting.snapshot is None:
            yield f"What `{name}` holds cannot be observed, so it counts as moved in every plan."


def _selection(draft: Draft) -> Iterator[str]:
    graph, selected = draft.graph, draft.scope.selected
    if behind := [name for name, stale in draft.stale.items() if stale and name not in selected]:
        reached = selected & graph.downstream(behind)
        readers = [name for name in draft.stale if name in reached and reached.isdisjoint(graph.children[name])]
        yield (
            f"Upstream of the selection, and stale: {_some(behind)}."
            f" To include what is stale, select {_some([f'+{name}' for name in readers], ' ')}."
        )
    if draft.scope.request.scope == "refresh" and (edited := [name for name in draft.steps if draft.stale[name].own]):
        yield f"This refresh also builds new code, because data that it reads has moved: {_some(edited)}."


def _some(names: list[str], separator: str = ", ") -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return separator.join(names[:_MOST_NAMES]) + more
