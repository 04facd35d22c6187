"""Which records of the log some plan may still read. `gc` deletes the others once they are old."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from airflow_provider_sqb.planning.inputs.renames import list_unseen_records
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.state.records import NodeState

RecordKey = tuple[str, int]


def find_needed_records(environment: str, node_states: Mapping[str, Mapping[str, NodeState]]) -> set[RecordKey]:
    """Return the records of one environment that must stay. `node_states` has those of every environment."""
    positions: dict[str, set[int]] = defaultdict(set)
    for name, seq in _list_positions(environment, node_states):
        positions[name].add(seq)
    needed: set[RecordKey] = set()
    for node_state in node_states[environment].values():
        needed.update(_list_own_needs(node_state))
        for name, first, last in node_state.logs:
            in_this_log = [seq for seq in positions[name] if first <= seq <= last]
            if in_this_log:
                needed.update(list_unseen_records(node_state, {name: min(in_this_log)}) or ())
    return needed


def _list_positions(environment: str, node_states: Mapping[str, Mapping[str, NodeState]]) -> Iterator[RecordKey]:
    """Yield how far each reader has read each log: builds, unfinished rebuilds, and environments of prod."""
    for node_state in node_states[environment].values():
        for reader in (node_state.built, node_state.shadow):
            if reader:
                yield from reader.input_positions.items()
    if environment != PROD:
        return
    for states in node_states.values():
        for name, node_state in states.items():
            if node_state.fork:
                yield name, node_state.fork.seq


def _list_own_needs(node_state: NodeState) -> Iterator[RecordKey]:
    """Yield a node's latest record, its last build and its definition. While a step is half done, yield all."""
    name = node_state.name
    yield name, node_state.seq
    if node_state.built:
        yield name, node_state.built.seq
        yield name, node_state.built.definition_seq
    if node_state.shadow or node_state.intent or any(pending.work for pending in node_state.pending_work):
        for seq in range(node_state.born + 1, node_state.seq):
            yield name, seq
