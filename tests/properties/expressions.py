"""Random integer expressions. None depends on the order of rows, so every query has one right result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from properties.dice import Dice

NAMES = tuple("abcdefgh")
"""So few that names collide: aliases shadow inputs, natural joins match, and new columns capture references."""
Tables = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Scope:
    dice: Dice
    tables: Tables
    """The columns of all that a FROM clause may name."""
    inputs: Tables
    """The columns of what this FROM clause names, by alias."""
    outer: "Scope | None" = None
    only: tuple[tuple[str, str], ...] = ()
    """If any, the aliases and columns that references keep to."""

    @property
    def names(self) -> list[str]:
        return [name for columns in self.inputs.values() for name in columns]

    @property
    def _columns(self) -> list[tuple[str, str]]:
        return [(alias, name) for alias, columns in self.inputs.items() for name in columns]

    def narrowed(self) -> "Scope":
        """Outputs mostly come from few inputs, which leaves others unread, or read only to decide rows."""
        return replace(self, only=tuple(self.dice.some(self._columns, 1, 2))) if self.dice.chance(0.8) else self

    def ref(self) -> str:
        alias, name = self.dice.choice(self.only or self._columns)
        return name if self.names.count(name) == 1 and self.dice.chance(0.65) else f"{alias}.{name}"

    def outer_ref(self) -> str:
        """Often bare, so that the inner table takes it over if it gains a column of that name."""
        alias, _, name = self.outer.ref().rpartition(".")
        alias = alias or next(alias for alias, columns in self.outer.inputs.items() if name in columns)
        bare = name not in self.names and self.outer.names.count(name) == 1
        return name if bare and self.dice.chance(0.7) else f"{alias}.{name}"

    def inner(self) -> tuple["Scope", str]:
        """A subquery's scope, and its FROM clause."""
        table = self.dice.choice(list(self.tables))
        return replace(self, inputs={"q": self.tables[table]}, outer=self, only=()), f"from {table} as q"


def arithmetic(scope: Scope) -> str:
    a, b, n = scope.ref(), scope.ref(), scope.dice.randint(1, 4)
    forms = {
        f"{a} + {n}": 3,
        f"{a} * {n + 1}": 1,
        f"{n + 2} - {a}": 2,
        f"{a} % {n + 1}": 3,
        f"coalesce({a}, {n})": 1,
        f"nullif({a}, {n})": 1,
        f"cast({a} as bigint)": 0.3,
        f"{a} + {b}": 1.5,
        f"greatest({a}, {b})": 0.5,
        f"case when {a} > {n} then {b} else {n} end": 1,
        f"list_sum(list_transform([{a}, {n}], lambda {scope.dice.choice(NAMES)}: {b} + 1))": 0.15,
        str(n): 0.3,
    }
    return scope.dice.weighted(forms)


def simple(scope: Scope) -> str:
    return scope.ref() if scope.dice.chance(0.6) else arithmetic(scope)


def key(scope: Scope) -> str:
    """Never a constant, which GROUP BY and ORDER BY would take for a position."""
    return scope.ref() + scope.dice.choice(("", "", "", " % 2", " % 3"))


def aggregate(scope: Scope) -> str:
    a, function = simple(scope), scope.dice.choice(("sum", "sum", "min", "max", "count"))
    forms = {f"{function}({a})": 6, "count(*)": 1.5, f"count(distinct {a})": 1}
    return scope.dice.weighted(forms | {f"{function}({a}) filter (where {comparison(scope)})": 1})


def window_spec(scope: Scope) -> str:
    partition, order = f"partition by {key(scope)}", f"order by {scope.ref()}{scope.dice.choice(('', ' desc'))}"
    return scope.dice.choice((partition, order, f"{partition} {order}"))


def window(scope: Scope) -> str:
    """Peers get equal values under the default frame, so ties do no harm."""
    function = scope.dice.choice(("rank()", "dense_rank()", "count(*)", f"sum({scope.ref()})", f"max({scope.ref()})"))
    return f"{function} over ({window_spec(scope)})"


def comparison(scope: Scope) -> str:
    a, b, n = scope.ref(), scope.ref(), scope.dice.randint(1, 4)
    forms = {f"{a} > {n - 1}": 3, f"{a} < {n + 2}": 3, f"{a} <> {n}": 2, f"{a} % 2 = {n % 2}": 2}
    return scope.dice.weighted(forms | {f"{a} is not null": 1, f"{a} <= {b}": 1, f"{a} in ({n}, {n + 1}, 0)": 1})


def correlation(inner: Scope) -> str:
    return f"{inner.ref()} {inner.dice.choice(('=', '=', '<', '>='))} {inner.outer_ref()}"


def scalar_subquery(scope: Scope) -> str:
    inner, source = scope.inner()
    where = scope.dice.choice(("", f" where {comparison(inner)}", *[f" where {correlation(inner)}"] * 2))
    if scope.dice.chance(0.2):
        return f"(select {inner.ref()} {source}{where} order by {key(inner)} desc, 1 limit 1)"
    return f"(select {aggregate(inner)} {source}{where})"


def membership(scope: Scope) -> str:
    inner, source = scope.inner()
    negation, output = scope.dice.choice(("", "", "not ")), scope.dice.choice(("1", "*", inner.ref()))
    where = scope.dice.choice(("", f" where {comparison(inner)}", f" where {correlation(inner)}"))
    forms = {
        f"{negation}exists (select {output} {source} where {correlation(inner)})": 4,
        f"{scope.ref()} {negation}in (select {simple(inner)} {source}{where})": 4,
        f"{scope.ref()} > any (select {inner.ref()} {source})": 1,
        f"{scope.ref()} < {scalar_subquery(scope)}": 2,
    }
    return scope.dice.weighted(forms)


def predicate(scope: Scope) -> str:
    first = scope.dice.weighted({comparison: 2, membership: 1})(scope)
    return f"{first} {scope.dice.choice(('and', 'or'))} {comparison(scope)}" if scope.dice.chance(0.15) else first


def flag(scope: Scope) -> str:
    return f"case when {membership(scope)} then 1 else 0 end"


def unnest(scope: Scope) -> str:
    a = scope.ref()
    return scope.dice.choice((f"unnest([{a}, 1])", f"unnest(range(cast({a} % 3 as integer)))", "unnest([1, 2])"))


def by_position(scope: Scope) -> str:
    return f"#{scope.dice.randint(1, len(scope.names))} + 1"


def whole_row(scope: Scope) -> str:
    return f"cast(hash({scope.dice.choice(list(scope.inputs))}) % 5 as integer)"


def value(scope: Scope) -> str:
    """Anything that an ungrouped SELECT may output."""
    common = {Scope.ref: 3, arithmetic: 12, window: 2, scalar_subquery: 1.5, flag: 0.5, unnest: 0.7}
    return scope.dice.weighted(common | {by_position: 0.15, whole_row: 0.15})(scope)
