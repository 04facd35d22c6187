"""What `gc` may drop: only what state shows that the project made, and that nothing uses."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from msgspec import Struct, structs

from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.environments import ACTIVITY
from airflow_provider_sqb.state.records import Head, Retired
from airflow_provider_sqb.warehouses.catalog import Kind

Heads = Mapping[str, Mapping[str, Head]]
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
    heads: Heads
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
        last = ((name, heads[ACTIVITY].activity) for name, heads in self.heads.items() if ACTIVITY in heads)
        old = (name for name, activity in last if activity and activity.at and self.now - activity.at >= self.ttl)
        return sorted({*old, *self.named} - {PROD})

    @cached_property
    def ending(self) -> list[str]:
        return [name for name in self.expired if name not in self.busy]

    @cached_property
    def gone(self) -> set[str]:
        """Those that end now, and those that an earlier `gc` ended."""
        last = ((name, heads[ACTIVITY].activity) for name, heads in self.heads.items() if ACTIVITY in heads)
        return {*self.ending, *(name for name, activity in last if activity and not activity.at)} - {PROD}

    def after(self, environment: str) -> dict[str, Head]:
        """The heads that change, in an environment that stays."""
        heads = {name: head for name, head in self.heads[environment].items() if name != ACTIVITY}
        return {name: left for name, head in heads.items() if (left := self._left_of(environment, head)) != head}

    def doomed(self, environment: str) -> list[Retired]:
        """Together with what an interrupted `gc` has left. A table that another still uses is that one's to drop."""
        found, heads = list[Retired](), self.heads[environment]
        for name, head in heads.items():
            if name == ACTIVITY or environment in self.ending:
                found += made_for(head, self.now)
            else:
                kept = {each.relation for each in made_for(self._left_of(environment, head), self.now)}
                found += (each for each in made_for(head, self.now) if each.relation not in kept)
        return list({each.relation: each for each in found if each.relation not in self._needed}.values())

    def kept(self) -> Iterator[str]:
        for name in self.expired:
            if name in self.busy:
                yield f"`{name}` stays, since a run in it has not ended. A day after its start, it counts as ended."
        for name in self.removed:
            if self.heads[PROD][name].built and self._left_of(PROD, self.heads[PROD][name]).built:
                yield f"The removed model `{name}` stays, since a run goes on or an environment still shows it."

    def _left_of(self, environment: str, head: Head) -> Head:
        if environment in self.busy:
            return head
        if environment == PROD and head.name in self.removed and not self._is_shown(head):
            return structs.replace(head.vacated(), shadow=None)
        young = (each for each in head.retired if self.now - each.at < self.ttl or each.relation in self._shown)
        return structs.replace(head, retired=tuple(young))

    def _is_shown(self, head: Head) -> bool:
        """By an environment that stays. A virtual prod's own view of it does not count."""
        return any(each.relation in self._borrowed for each in made_for(head, self.now))

    @cached_property
    def _borrowed(self) -> set[Relation]:
        """What the views of the environments that stay point to, or their steps may copy."""
        return _shown_by(heads for name, heads in self.heads.items() if name not in (PROD, *self.ending))

    @cached_property
    def _shown(self) -> set[Relation]:
        return self._borrowed | _shown_by([self.heads.get(PROD, {})])

    @cached_property
    def _needed(self) -> set[Relation]:
        left = (
            self._left_of(environment, head)
            for environment, heads in self.heads.items()
            for name, head in heads.items()
            if environment not in self.ending and name != ACTIVITY
        )
        return {each.relation for head in left for each in made_for(head, self.now)}


def _shown_by(environments: Iterable[Mapping[str, Head]]) -> set[Relation]:
    return {
        relation
        for heads in environments
        for head in heads.values()
        for relation in (head.shown and head.shown.table, head.built and head.borrowed and head.built.relation)
        if relation
    }


def made_for(head: Head, now: datetime) -> Iterator[Retired]:
    """Every relation that a head shows to have been made under it."""
    built, intent = None if head.borrowed else head.built, head.intent
    yield from head.retired
    if built:
        kind: Kind = (
            "view" if built.materialized == "view" else "function" if built.materialized == "function" else "table"
        )
        yield from (Retired(relation, now, kind) for relation in (built.relation, *built.former))
    yield from (
        Retired(table, now) for table in (head.shadow and head.shadow.relation, intent and intent.relation) if table
    )
    yield from (
        Retired(view, now, "view") for view in (head.shown and head.shown.view, intent and intent.pointer) if view
    )
