"""Fails the runs of a model that keeps vanished source partitions, until it is known what became of them."""

from collections.abc import Iterator

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.errors import option
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.keys import key_ranges
from airflow_provider_sqb.partitions.spans import EVERYTHING, NOTHING, Spans
from airflow_provider_sqb.planning.draft import Draft
from airflow_provider_sqb.planning.inputs.retention import find_unexplained
from airflow_provider_sqb.planning.staleness.expiry import find_kept_history
from airflow_provider_sqb.planning.staleness.propagation import Propagation
from airflow_provider_sqb.planning.staleness.replay import measure_bound
from airflow_provider_sqb.state.records import Built
from airflow_provider_sqb.wording import some

_MOST_KEYS = 20


def list_vanished_errors(draft: Draft, propagation: Propagation) -> Iterator[tuple[str, str]]:
    """Yield the name of each selected model that keeps such partitions, with the error."""
    for name, gone in draft.ledger.gone.items():
        snapshot = draft.ledger.snapshot(name)
        settings = draft.graph.sources[name].settings
        if not (snapshot and snapshot.axis):
            continue
        if settings.retention and name not in draft.ledger.source_changes:
            continue  # Its retention is applied when it is observed.
        spans = gone & find_unexplained(snapshot, settings)
        if not spans:
            continue
        selected = draft.graph.downstream(draft.graph.children[name]) & draft.scope.selected
        nodes = [draft.graph.nodes[reader] for reader in sorted(selected)]
        readers = [node.name for node in nodes if _keeps_vanished(node, name, spans, draft, propagation)]
        message = _describe(name, spans, snapshot.axis, readers, settings.retention)
        for reader in readers:
            yield reader, message


def _keeps_vanished(node: Node, source: str, spans: Spans, draft: Draft, propagation: Propagation) -> bool:
    """Return whether a model will hold rows from these partitions, and would delete them if the source had."""
    built = draft.plan_inputs.node_state(node.name).built
    axis = draft.plan_inputs.axis(node)
    step = draft.steps.get(node.name)
    if not (built and axis) or (step and step.work.write_scope.from_scratch):
        return False
    if step and node.settings.key and not node.settings.partitioned and _has_just_lost_rows(source, draft):
        return False  # They may be updated rows, which the step moves by their keys. The next plan sees what is left.
    followed = _find_followed_history(node, built)
    if not followed:
        return False
    missing = {source: spans - built.never_read.get(source, NOTHING)}
    kept = find_kept_history(node, built, axis, propagation, missing)
    return kept.older or bool(kept.spans & followed)


def _has_just_lost_rows(source: str, draft: Draft) -> bool:
    source_change = draft.ledger.source_changes.get(source)
    return source_change is not None and any(change.cause == "expiry" for change in source_change.changes)


def _find_followed_history(node: Node, built: Built) -> Spans:
    """Return the history in which a model's policy has it follow its inputs' deletions."""
    settings = node.settings
    policy = settings.replay_on_data_change or "forward"
    if settings.partitioned or policy == "full":
        return EVERYTHING
    back = measure_bound(policy)
    if settings.incremental_strategy != "append" and not settings.key:
        back = max(back, durations.distance(settings.lookback))
    if back and built.extent:
        return Spans.between(built.extent[1] - back)
    return NOTHING


def _describe(source: str, spans: Spans, axis: Axis, readers: list[str], retention: str | None) -> str:
    keys = list(key_ranges(spans, axis))
    restate = f"sqb restate {option('--model', source)}"
    if len(keys) <= _MOST_KEYS:
        restate += f" {option('--partitions', ','.join(keys))}"
    if retention:
        remedy = f"They lie inside its `retention` of {retention}. If they expired, shorten that for one run."
    else:
        remedy = (
            f'Set `retention` under [sources."{source}"] in sqb.toml: a duration if its rows expire,'
            ' or "forever" if what vanishes was deleted.'
        )
    return (
        f"Partitions of `{source}` have vanished ({some(keys)}), and their rows are kept in {some(readers)}."
        f" {remedy} Or bring the rows back, or delete them from its readers with `{restate}`."
    )
