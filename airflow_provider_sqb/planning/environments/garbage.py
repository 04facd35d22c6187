"""What `gc` may drop: only what state shows that the project made, and that nothing uses."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from msgspec import Struct, structs

from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.environments import ACTIVITY, Activity
from airflow_provider_sqb.state.records import NodeState, Retired
from airflow_provider_sqb.warehouses.catalog import Kind

NodeStates = Mapping[str, Mapping[str, NodeState]]
"""By environment, then by name."""


class Dropped(Struct, frozen=True, order=True):
    """A relation that `gc` dropped, or in a dry run would."""

    environment: str
    kind: Kind
    relation: str


class Collected(Struct, frozen=True, kw_only=True):
    """What `gc` dropped, or in a dry run would."""

    environments: tuple[str, ...] = ()
    relations: tuple[Dropped, ...] = ()
    records: int = 0
    """How many records of the log went."""
    kept: tuple[str, ...] = ()
    """Sentences on what had to stay."""


@dataclass(frozen=True)
class Garbage:
    """Decides from state alone which environments end, and which relations go."""

    node_states: NodeStates
    busy: Collection[str]
    """The environments in which a run goes on. Nothing of theirs is touched."""
    now: datetime
    ttl: timedelta
    named: Collection[str]
    """Environments to drop, however young."""
    removed: Collection[str]
    """Prod's models whose tables are to go."""

    @cached_property
    def expired(self) -> list[str]:
        """The environments that were named, or have been idle for too long."""
        names = set(self.named)
        for name, activity in self._activities.items():
            if activity.at and self.now - activity.at >= self.ttl:
                names.add(name)
        return sorted(names - {PROD})

    @cached_property
    def ending(self) -> list[str]:
        """The expired environments in which no run goes on."""
        return [name for name in self.expired if name not in self.busy]

    @cached_property
    def gone(self) -> set[str]:
        """The environments that end now, and those that an earlier `gc` ended."""
        ended = [name for name, activity in self._activities.items() if not activity.at]
        return {*self.ending, *ended} - {PROD}

    def prune_node_states(self, environment: str) -> dict[str, NodeState]:
        """Return the node states that change in an environment that stays, as they will be."""
        changed = {}
        for name, node_state in self.node_states[environment].items():
            if name == ACTIVITY:
                continue
            pruned = self._prune(environment, node_state)
            if pruned != node_state:
                changed[name] = pruned
        return changed

    def list_doomed(self, environment: str) -> list[Retired]:
        """Return the relations to drop in an environment, with those that an interrupted `gc` has left.

        A table that another environment still uses is for that one to drop.
        """
        doomed = {}
        for name, node_state in self.node_states[environment].items():
            kept = set()
            if name != ACTIVITY and environment not in self.ending:
                kept = self._list_relations(self._prune(environment, node_state))
            for made in list_made_relations(node_state, self.now):
                if made.relation not in kept and made.relation not in self._needed:
                    doomed[made.relation] = made
        return list(doomed.values())

    def explain_kept(self) -> Iterator[str]:
        """Yield a sentence for each environment and removed model that has to stay."""
        for name in self.expired:
            if name in self.busy:
                yield f"`{name}` stays, since a run in it has not ended. A day after its start, it counts as ended."
        for name in sorted(self.removed):
            node_state = self.node_states[PROD][name]
            if node_state.built and self._prune(PROD, node_state).built:
                yield f"The removed model `{name}` stays, since a run goes on or an environment still shows it."

    def _prune(self, environment: str, node_state: NodeState) -> NodeState:
        """Return a node state without the relations that may go."""
        if environment in self.busy:
            return node_state
        if environment == PROD and node_state.name in self.removed and not self._is_borrowed(node_state):
            return structs.replace(node_state.vacate(), shadow=None)
        kept = []
        for retired in node_state.retired:
            if self.now - retired.at < self.ttl or retired.relation in self._shown:
                kept.append(retired)
        return structs.replace(node_state, retired=tuple(kept))

    def _is_borrowed(self, node_state: NodeState) -> bool:
        """Return whether an environment that stays shows a model. A virtual prod's own view of it does not count."""
        return not self._borrowed.isdisjoint(self._list_relations(node_state))

    def _list_relations(self, node_state: NodeState) -> set[Relation]:
        return {made.relation for made in list_made_relations(node_state, self.now)}

    @cached_property
    def _activities(self) -> dict[str, Activity]:
        activities = {}
        for environment, node_states in self.node_states.items():
            node_state = node_states.get(ACTIVITY)
            if node_state and node_state.activity:
                activities[environment] = node_state.activity
        return activities

    @cached_property
    def _borrowed(self) -> set[Relation]:
        """The tables that the views of the environments that stay point to, or that their steps may copy."""
        relations: set[Relation] = set()
        for environment, node_states in self.node_states.items():
            if environment != PROD and environment not in self.ending:
                relations.update(_list_shown(node_states.values()))
        return relations

    @cached_property
    def _shown(self) -> set[Relation]:
        """The borrowed tables, and those that prod's own views point to."""
        prod_states = self.node_states.get(PROD, {})
        return self._borrowed.union(_list_shown(prod_states.values()))

    @cached_property
    def _needed(self) -> set[Relation]:
        """The relations that state will still list afterwards."""
        relations = set()
        for environment, node_states in self.node_states.items():
            if environment in self.ending:
                continue
            for name, node_state in node_states.items():
                if name != ACTIVITY:
                    relations |= self._list_relations(self._prune(environment, node_state))
        return relations


def _list_shown(node_states: Iterable[NodeState]) -> Iterator[Relation]:
    for node_state in node_states:
        if node_state.shown:
            yield node_state.shown.table
        if node_state.built and node_state.borrowed:
            yield node_state.built.relation


def list_made_relations(node_state: NodeState, now: datetime) -> Iterator[Retired]:
    """Yield every relation that a node state shows to have been made for its model."""
    built = node_state.built
    intent = node_state.intent
    yield from node_state.retired
    if built and not node_state.borrowed:
        kind = _choose_kind(built.materialized)
        for relation in (built.relation, *built.former):
            yield Retired(relation, now, kind)
    if node_state.shadow:
        yield Retired(node_state.shadow.relation, now)
    if intent and intent.relation:
        yield Retired(intent.relation, now)
    if node_state.shown:
        yield Retired(node_state.shown.view, now, "view")
    if intent and intent.pointer:
        yield Retired(intent.pointer, now, "view")


def _choose_kind(materialized: str) -> Kind:
    if materialized == "view":
        return "view"
    if materialized == "function":
        return "function"
    return "table"
