"""What `gc` may drop: only what state shows that the project made, and that nothing uses."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from msgspec import Struct, structs

from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.environments import ACTIVITY
from airflow_provider_sqb.state.records import NodeState, Retired
from airflow_provider_sqb.warehouses.catalog import Kind

NodeStates = Mapping[str, Mapping[str, NodeState]]
"""By environment, then by name."""


class Dropped(Struct, frozen=True):
    environment: str
    kind: Kind
    relation: str


class Collected(Struct, frozen=True, kw_only=True):
    """What `gc` dropped, or in a dry run would."""

    environments: tuple[str, ...] = ()
    relations: tuple[Dropped, ...] = ()
    kept: tuple[str, ...] = ()
    """Sentences on what had to stay."""


@dataclass(frozen=True)
class Garbage:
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
        last = (
            (name, node_states[ACTIVITY].activity)
            for name, node_states in self.node_states.items()
            if ACTIVITY in node_states
        )
        old = (name for name, activity in last if activity and activity.at and self.now - activity.at >= self.ttl)
        return sorted({*old, *self.named} - {PROD})

    @cached_property
    def ending(self) -> list[str]:
        return [name for name in self.expired if name not in self.busy]

    @cached_property
    def gone(self) -> set[str]:
        """Those that end now, and those that an earlier `gc` ended."""
        last = (
            (name, node_states[ACTIVITY].activity)
            for name, node_states in self.node_states.items()
            if ACTIVITY in node_states
        )
        return {*self.ending, *(name for name, activity in last if activity and not activity.at)} - {PROD}

    def after(self, environment: str) -> dict[str, NodeState]:
        """The heads that change, in an environment that stays."""
        node_states = {
            name: node_state for name, node_state in self.node_states[environment].items() if name != ACTIVITY
        }
        return {
            name: left
            for name, node_state in node_states.items()
            if (left := self._left_of(environment, node_state)) != node_state
        }

    def doomed(self, environment: str) -> list[Retired]:
        """Together with what an interrupted `gc` has left. A table that another still uses is that one's to drop."""
        found, node_states = list[Retired](), self.node_states[environment]
        for name, node_state in node_states.items():
            if name == ACTIVITY or environment in self.ending:
                found += made_for(node_state, self.now)
            else:
                kept = {each.relation for each in made_for(self._left_of(environment, node_state), self.now)}
                found += (each for each in made_for(node_state, self.now) if each.relation not in kept)
        return list({each.relation: each for each in found if each.relation not in self._needed}.values())

    def kept(self) -> Iterator[str]:
        for name in self.expired:
            if name in self.busy:
                yield f"`{name}` stays, since a run in it has not ended. A day after its start, it counts as ended."
        for name in self.removed:
            if self.node_states[PROD][name].built and self._left_of(PROD, self.node_states[PROD][name]).built:
                yield f"The removed model `{name}` stays, since a run goes on or an environment still shows it."

    def _left_of(self, environment: str, node_state: NodeState) -> NodeState:
        if environment in self.busy:
            return node_state
        if environment == PROD and node_state.name in self.removed and not self._is_shown(node_state):
            return structs.replace(node_state.vacated(), shadow=None)
        young = (each for each in node_state.retired if self.now - each.at < self.ttl or each.relation in self._shown)
        return structs.replace(node_state, retired=tuple(young))

    def _is_shown(self, node_state: NodeState) -> bool:
        """By an environment that stays. A virtual prod's own view of it does not count."""
        return any(each.relation in self._borrowed for each in made_for(node_state, self.now))

    @cached_property
    def _borrowed(self) -> set[Relation]:
        """What the views of the environments that stay point to, or their steps may copy."""
        return _shown_by(
            node_states for name, node_states in self.node_states.items() if name not in (PROD, *self.ending)
        )

    @cached_property
    def _shown(self) -> set[Relation]:
        return self._borrowed | _shown_by([self.node_states.get(PROD, {})])

    @cached_property
    def _needed(self) -> set[Relation]:
        left = (
            self._left_of(environment, node_state)
            for environment, node_states in self.node_states.items()
            for name, node_state in node_states.items()
            if environment not in self.ending and name != ACTIVITY
        )
        return {each.relation for node_state in left for each in made_for(node_state, self.now)}


def _shown_by(environments: Iterable[Mapping[str, NodeState]]) -> set[Relation]:
    return {
        relation
        for node_states in environments
        for node_state in node_states.values()
        for relation in (
            node_state.shown and node_state.shown.table,
            node_state.built and node_state.borrowed and node_state.built.relation,
        )
        if relation
    }


def made_for(node_state: NodeState, now: datetime) -> Iterator[Retired]:
    """Every relation that a head shows to have been made under it."""
    built, intent = None if node_state.borrowed else node_state.built, node_state.intent
    yield from node_state.retired
    if built:
        kind: Kind = (
            "view" if built.materialized == "view" else "function" if built.materialized == "function" else "table"
        )
        yield from (Retired(relation, now, kind) for relation in (built.relation, *built.former))
    yield from (
        Retired(table, now)
        for table in (node_state.shadow and node_state.shadow.relation, intent and intent.relation)
        if table
    )
    yield from (
        Retired(view, now, "view")
        for view in (node_state.shown and node_state.shown.view, intent and intent.pointer)
        if view
    )
