"""Tells the project's views from other people's, for an engine that must set views aside to change a table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.records import Head
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.sql.statements import Statements


@dataclass(frozen=True)
class OwnViews:
    """Those of every environment, since theirs read prod's tables and must never hold prod up."""

    with_store: Callable[[Callable[[Store], Any]], Any]
    sql: Statements

    def query_of(self, relation: Relation) -> str | None:
        if (place := self._places.get(self._key(relation))) is None:
            return None
        head: Head = self.with_store(lambda store: store.of(place[0]).lock(place[1]))
        if head.shown:
            # With nothing to show yet, no query fits, and the view waits as a placeholder.
            return self.sql.all_of(
                head.shown.table if head.shown.table != head.shown.view else Relation("", "sqb_none")
            )
        return head.built.view_query if head.built else None

    @cached_property
    def _places(self) -> dict[tuple[str, ...], tuple[str, str]]:
        def read(store: Store) -> dict[str, dict[str, Head]]:
            return {name: store.of(name).all_heads() for name in {PROD, store.environment, *store.environments()}}

        return {
            self._key(view): (environment, head.name)
            for environment, heads in self.with_store(read).items()
            for head in heads.values()
            if (view := head.shown.view if head.shown else head.built and head.built.view_query and head.built.relation)
        }

    def _key(self, relation: Relation) -> tuple[str, ...]:
        return tuple(map(self.sql.traits.fold, relation.parts))
