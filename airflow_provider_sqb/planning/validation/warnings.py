"""What a plan's reader should know, though it stops nothing."""

from collections.abc import Iterator

from airflow_provider_sqb.partitions.keys import key_ranges
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.project.python.model import SHARED_ROLES
from airflow_provider_sqb.project.sources import SourceSettings
from airflow_provider_sqb.wording import some

SLOW_SECONDS = 10


def list_warnings(draft: Draft) -> Iterator[str]:
    yield from draft.graph.warnings
    yield from _selection(draft)
    yield from (warning for step in draft.steps.values() for warning in step.warnings)
    for name, stale in draft.stale.items():
        if stale.declined and name in draft.scope.selected:
            restated = some(sorted(stale.declined))
            yield f"`{name}` has `disable_restatement true`, so it does not follow the restatement of {restated}."
    if draft.scope.spared:
        yield f"The full refresh passes by what has `full_refresh false`: {some(sorted(draft.scope.spared))}."
    for name in draft.plan_inputs.observations:
        yield from _source(name, draft)


def _source(name: str, draft: Draft) -> Iterator[str]:
    observation, source, found = (
        draft.plan_inputs.observations[name],
        draft.graph.sources.get(name),
        draft.ledger.source_changes[name],
    )
    settings, axis = source.settings if source else SourceSettings(), found.snapshot.axis
    if observation.error and any(step.work.fills == name for step in draft.steps.values()):
        return
    if observation.error:
        yield f"`{name}` cannot be observed, so it counts as moved: {observation.error}"
    elif observation.snapshot is None and settings.snapshot != "none":
        yield f"What `{name}` holds cannot be observed, so it counts as moved in every plan."
    elif observation.seconds > SLOW_SECONDS and settings.snapshot == "auto":
        yield (
            f"Observing `{name}` took {observation.seconds:.0f} s. Cheaper settings under [sources] are"
            ' `snapshot_window`, `snapshot = "column"` and `snapshot = "sql"`.'
        )
    if found.expired and axis and not settings.retention:
        yield (
            f"The oldest partitions of `{name}` are gone ({some(list(key_ranges(found.expired, axis)))}),"
            " and incremental readers keep theirs. Set its `retention` if they expire, or restate them to delete them."
        )
    if found.returned and axis:
        yield (
            f"`{name}` has rows again where they had vanished ({some(list(key_ranges(found.returned, axis)))})."
            " Readers compute those anew, in place of what they kept. A `retention` would pass such rows over."
        )
    if observation.snapshot and not axis and (settings.retention or settings.snapshot_window):
        yield f"`{name}` has no partitions, so `retention` and `snapshot_window` do nothing. Set `partition_column`."


def _selection(draft: Draft) -> Iterator[str]:
    graph, selected = draft.graph, draft.scope.selected
    unselected = (name for name in draft.stale if name not in selected and graph.nodes[name].role not in SHARED_ROLES)
    if behind := [name for name in unselected if draft.stale[name]]:
        reached = selected & graph.downstream(behind)
        readers = [name for name in draft.stale if name in reached and reached.isdisjoint(graph.children[name])]
        yield (
            f"Upstream of the selection, and stale: {some(behind)}."
            f" To include what is stale, select {some([f'+{name}' for name in readers], separator=' ')}."
        )
    if draft.scope.request.scope == "refresh" and (edited := [name for name in draft.steps if draft.stale[name].own]):
        yield f"This refresh also builds new code, because data that it reads has moved: {some(edited)}."
