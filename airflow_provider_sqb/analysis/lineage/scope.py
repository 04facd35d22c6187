"""Finds the column behind a name. Where engines differ on which it is, it is all of them."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from airflow_provider_sqb.analysis.flows import ALL
from airflow_provider_sqb.analysis.lineage.traces import Field, Trace, mix, whole_row


class Fields:
    def __init__(self, fields: Sequence[Field], inputs: frozenset[str] = frozenset()) -> None:
        self.all, self.inputs = fields, inputs

    @cached_property
    def _by_name(self) -> dict[str | None, list[Field]]:
        found: dict[str | None, list[Field]] = {}
        for each in self.all:
            found.setdefault(each.name, []).append(each)
        return found

    def named(self, name: str | None) -> list[Field]:
        return self._by_name.get(name, [])

    def maybe(self, name: str) -> list[Trace]:
        """What a name could be, among the columns whose names are not known."""
        return [mix(name, [_narrowed(each, name)]) for each in self.named(None)]


def _narrowed(unknown: Field, name: str) -> Trace:
    """An input's unknown columns pass through stars unchanged, so a name picks one of them."""
    if unknown.spelt != ALL:
        return unknown.trace
    return unknown.trace._replace(reads=frozenset((source, name) for source, _ in unknown.trace.reads))


@dataclass
class Scope:
    tables: Mapping[str, Fields]
    star: Fields
    outer: "Scope | None" = None
    soft: bool = False
    """Some engines would look past it: it holds the siblings of a subquery in FROM."""
    aliases: dict[str, Trace] = dataclasses.field(default_factory=dict)

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.chain())

    def chain(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def find(self, parts: Sequence[str], *, alias_too: bool = False) -> Trace | None:
        found: list[Trace] = []
        for scope in self.chain():
            certain, possible = scope._candidates(parts)
            if parts[0] in scope.aliases and (alias_too or not certain):
                found.append(scope.aliases[parts[0]])
            found += certain or possible
            if certain and not scope.soft:
                break
        return None if not found else found[0] if len(found) == 1 else mix("either", found)

    def _candidates(self, parts: Sequence[str]) -> tuple[list[Trace], list[Trace]]:
        """`a.b` is a column of a table, perhaps after its schema, or a field of a column."""
        places = [(self.tables[table], at + 1) for at, table in enumerate(parts[:-1]) if table in self.tables]
        if not places or self.star.named(parts[0]):
            places.append((self.star, 0))
        certain = [_inside(f.trace, parts[at + 1 :]) for fields, at in places for f in fields.named(parts[at])]
        if certain:
            return certain, []
        possible = [_inside(trace, parts[at + 1 :]) for fields, at in places for trace in fields.maybe(parts[at])]
        if len(parts) == 1 and parts[0] in self.tables:
            possible.append(whole_row(self.tables[parts[0]].all))
        return [], possible

    def field(self, parts: Sequence[str]) -> Field | None:
        """The one column of this very scope that a name means, if there is no doubt."""
        fields = self.star if len(parts) == 1 else self.tables.get(parts[-2])
        found = fields.named(parts[-1]) if fields else []
        return found[0] if len(found) == 1 else None

    def table(self, name: str) -> Fields | None:
        return next((scope.tables[name] for scope in self.chain() if name in scope.tables), None)

    def everything(self) -> Trace:
        return mix("everything", (whole_row(scope.star.all) for scope in self.chain()))

    def inputs_behind(self, parts: Sequence[str]) -> frozenset[str]:
        """The inputs in which a name that was not found would have been."""
        if len(parts) > 1 and (table := self.table(parts[-2])):
            return table.inputs
        return frozenset().union(*(scope.star.inputs for scope in self.chain()))


def _inside(trace: Trace, path: Sequence[str]) -> Trace:
    return mix(tuple(path), [trace]) if path else trace
