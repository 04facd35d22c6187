"""Random queries. Most are valid, and the caller discards the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from properties import expressions as ex
from properties.dice import Dice
from properties.expressions import NAMES, Scope, Tables
from properties.tree import EVERY_NAME, EVERY_POSITION, Node, column, node, slot

JOINS = {"join": 4, "left join": 4, "right join": 1.5, "full join": 1.5, "semi join": 1, "anti join": 0.8}
OPERATORS = {"union all": 4, "union": 2, "except": 1, "except all": 0.5, "intersect": 0.7, "intersect all": 0.3}
OVERLAPS = {"intersect": 2, "intersect all": 1, "except": 2, "except all": 2, "union": 1}


class Query(NamedTuple):
    tree: Node
    names: tuple[str, ...]


@dataclass(frozen=True)
class Context:
    dice: Dice
    tables: Tables
    favourites: tuple[str, ...]
    """What a FROM clause mostly reads, so that projects are deep and CTEs are used."""
    depth: int = 0

    @property
    def deeper(self) -> "Context":
        return replace(self, depth=self.depth + 1)

    def table(self) -> str:
        return self.dice.choice(self.favourites if self.dice.chance(0.8) else list(self.tables))

    def scope(self, inputs: Tables) -> Scope:
        return Scope(self.dice, self.tables, inputs)


def query(context: Context) -> Query:
    nested = 1 / (1 + 3 * context.depth) if context.depth < 2 else 0
    shapes = {_plain: 5, _starred: 2, _grouped: 2.2, _limited: 1, _numbered: 0.4}
    return context.dice.weighted(shapes | {_set_operation: 1.6 * nested, _with_ctes: 2.5 * nested})(context)


# FROM clauses


def _relation(context: Context, alias: str) -> Query:
    dice = context.dice
    if context.depth < 2 and dice.chance(0.15):
        inner = query(context.deeper)
        tree, names = node("subquery", "(", inner.tree, ")"), inner.names
    else:
        tree = context.table()
        names = context.tables[tree]
    renames, names = _renamed_by_position(dice, names, 0.07)
    return Query(node("relation", tree, f"as {alias}{renames}"), names)


def _renamed_by_position(dice: Dice, names: tuple[str, ...], chance: float) -> tuple[str, tuple[str, ...]]:
    new = dice.some([name for name in NAMES if name not in names], 1, min(2, len(names)))
    if not new or not dice.chance(chance):
        return "", names
    return f"({', '.join(new)})", (*new, *names[len(new) :])


def _from(context: Context) -> tuple[Node, Scope]:
    first = _relation(context, "t")
    parts, scope = [first.tree], context.scope({"t": first.names})
    for alias in "uv"[: context.dice.weighted({0: 7 + 6 * context.depth, 1: 3, 2: 0.4})]:
        join, names = context.dice.weighted({_join: 8, _lateral: 2, _unnested: 0.6})(context, scope, alias)
        parts.append(join)
        scope = context.scope({**scope.inputs, alias: names}) if names else scope
    return node("from", "from", *parts), scope


def _join(context: Context, left: Scope, alias: str) -> Query:
    dice, right = context.dice, _relation(context, alias)
    shared = [name for name in right.names if left.names.count(name) == 1]

    def on() -> str:
        owner = dice.choice(list(left.inputs))
        operator = dice.weighted({"=": 8, "<": 1, "is not distinct from": 1})
        test = f"on {owner}.{dice.choice(left.inputs[owner])} {operator} {alias}.{dice.choice(right.names)}"
        both = context.scope({**left.inputs, alias: right.names})
        return f"{test} and {ex.comparison(both)}" if dice.chance(0.2) else test

    def condition() -> str:
        return f"using ({', '.join(dice.some(shared, 1, 2))})" if shared and dice.chance(0.4) else on()

    kind = slot("join", lambda: dice.weighted(JOINS))
    forms = {(kind, right.tree, slot("join", condition)): 8, ("cross join", right.tree): 0.5}
    parts = dice.weighted(forms | {("natural", kind, right.tree): 2 if shared else 0})
    return Query(node("joined", *parts), () if kind.sql.startswith(("semi", "anti")) else right.names)


def _lateral(context: Context, left: Scope, alias: str) -> Query:
    dice, (inner, source) = context.dice, left.inner()
    names = tuple(dice.some(NAMES, 1, 2))
    if dice.chance(0.3):
        rest, draw = (), lambda: ex.arithmetic(left)
    else:
        output = dice.choice((ex.aggregate, ex.simple))
        rest, draw = (source, slot("filter", lambda: f"where {ex.correlation(inner)}")), lambda: output(inner)
    select = node("select", "select", _columns(dice, [column(name, draw) for name in names], draw), *rest)
    before, after = dice.choice(((", lateral", ""), (",", ""), ("left join lateral", "on true")))
    return Query(node("joined", before, "(", select, f") as {alias}", after), names)


def _unnested(context: Context, left: Scope, alias: str) -> Query:
    name = context.dice.choice(NAMES)
    return Query(node("joined", ",", slot("join", lambda: ex.unnest(left)), f"as {alias}({name})"), (name,))


# Lists of columns


def _columns(dice: Dice, items: Sequence[Node], draw: Callable[[], str]) -> Node:
    return Node("columns", tuple(items), draw=lambda: column(dice.choice(NAMES), draw))


def _outputs(scope: Scope, width: int) -> Node:
    """Inputs passed on, new values, values under an input's name, and values made from an earlier alias."""
    dice, items = scope.dice, []

    def draw() -> str:
        return ex.value(scope)

    for _ in range(width):
        taken, ref = [item.name for item in items], scope.ref()
        own, fresh = ref.rpartition(".")[2], dice.choice([name for name in NAMES if name not in taken])
        if own not in taken and dice.chance(0.6):
            items.append(column(own, draw, ref if dice.chance(0.8) else f"{ref} + 1"))
        elif taken and dice.chance(0.25):
            items.append(column(fresh, draw, f"{dice.choice(taken)} + {dice.randint(1, 3)}"))
        else:
            items.append(column(fresh, draw))
    return _columns(dice, items, draw)


def _star(scope: Scope) -> tuple[str, list[str]]:
    dice, alias = scope.dice, scope.dice.choice(list(scope.inputs))
    star, names = ("*", scope.names) if dice.chance(0.6) else (f"{alias}.*", list(scope.inputs[alias]))
    name, new = dice.choice(names), dice.choice(NAMES)
    forms = [
        (4, star, names),
        (2, f"{star} exclude ({name})", [other for other in names if other != name] or names),
        (2, f"{star} replace ({ex.arithmetic(scope)} as {name})", names),
        (0.5, f"{star} rename ({name} as {new})", [new if other == name else other for other in names]),
        (0.3, "columns('^[a-e]$')", [other for other in scope.names if other in NAMES[:5]] or names),
    ]
    return dice.choices(forms, [form[0] for form in forms])[0][1:]


def _names(columns: Node) -> tuple[str, ...]:
    return tuple(item.name for item in columns.children)


# Clauses


def _optional(dice: Dice, kind: str, chance: float, draw: Callable[[], str]) -> Node:
    """A clause that starts out present by `chance`, and that edits add, change and take away."""
    clause = slot(kind, lambda: draw() if dice.chance(0.75) else "")
    return replace(clause, parts=(draw() if dice.chance(chance) else "",))


def _distinct(dice: Dice) -> Node:
    return _optional(dice, "distinct", 0.1, lambda: "distinct")


def _where(scope: Scope, aliases: Sequence[str] = ()) -> Node:
    def draw() -> str:
        if aliases and scope.dice.chance(0.25):
            return f"where {scope.dice.choice(aliases)} > {scope.dice.randint(0, 2)}"
        return f"where {ex.predicate(scope)}"

    return _optional(scope.dice, "filter", 0.45, draw)


def _qualify(scope: Scope, aliases: Sequence[str]) -> Node:
    def draw() -> str:
        by_alias = f"rank() over (order by {scope.dice.choice(aliases)})"
        return f"qualify {by_alias if scope.dice.chance(0.3) else ex.window(scope)} <= {scope.dice.randint(2, 5)}"

    return slot("filter", draw) if scope.dice.chance(0.1) else node("filter")


def _limit(dice: Dice) -> Node:
    return slot("limit", lambda: f"limit {dice.randint(3, 6)}{dice.choice(('', '', ' offset 1'))}")


def _top(dice: Dice, keys: Callable[[], str], ties: str) -> Node:
    """`ties` must leave tied only rows that are equal."""
    order = slot("order", lambda: f"order by {keys()}{dice.choice(('', ' desc'))}, {ties}")
    return node("top", order, _limit(dice))


def _top_of_all(dice: Dice, chance: float) -> Node:
    return node("top", "order by all", _limit(dice)) if dice.chance(chance) else node("top")


# Shapes


def _plain(context: Context, width: int = 0) -> Query:
    dice, (source, scope) = context.dice, _from(context)
    columns, named = _outputs(scope.narrowed(), width or dice.randint(2, 5)), ""
    if dice.chance(0.06):
        last = column(_names(columns)[-1], lambda: f"sum({scope.ref()}) over w")
        columns = replace(columns, parts=(*columns.parts[:-1], last))
        named = slot("order", lambda: f"window w as ({ex.window_spec(scope)})")
    names = _names(columns)
    clauses = _where(scope, names), named, _qualify(scope, names)
    return Query(node("select", "select", _distinct(dice), columns, source, *clauses), names)


def _starred(context: Context) -> Query:
    dice, (source, scope) = context.dice, _from(context)
    text, names = _star(scope)
    items = [replace(slot("star", lambda: _star(scope)[0]), parts=(text,))]
    if dice.chance(0.35):
        free = [name for name in NAMES if name not in names or dice.chance(0.1)] or NAMES
        extra, place = column(dice.choice(free), lambda: ex.value(scope)), dice.randint(0, 1)
        items.insert(place, extra)
        names = [*names, extra.name] if place else [extra.name, *names]
    columns = _columns(dice, items, lambda: ex.value(scope))
    clauses = _where(scope), _qualify(scope, names), _top_of_all(dice, 0.08)
    return Query(node("select", "select", _distinct(dice), columns, source, *clauses), tuple(dict.fromkeys(names)))


def _grouped(context: Context, width: int = 0) -> Query:
    dice, (source, scope) = context.dice, _from(context)
    names = dice.sample(NAMES, width or dice.randint(2, 4))
    keys = [ex.key(scope) for _ in names[: dice.weighted({0: 1, 1: 5, 2: 2})]]
    items = [column(name, lambda: ex.key(scope), key) for name, key in zip(names, keys, strict=False)]
    narrow = scope.narrowed()
    items += [column(name, lambda: ex.aggregate(narrow)) for name in names[len(keys) :]]
    columns = _columns(dice, items, lambda: dice.choice((ex.aggregate, ex.key))(scope))

    def having() -> str:
        return f"having {dice.choice((ex.aggregate(scope), names[-1]))} > {dice.randint(0, 3)}"

    group = slot("group", lambda: _group_by(scope, keys, names[: len(keys)]))
    clauses = [_where(scope), group, _optional(dice, "filter", 0.3 if keys else 0, having)]
    if not width and dice.chance(0.12):
        clauses.append(_top(dice, lambda: dice.choice((ex.aggregate(scope), *names)), EVERY_POSITION))
    return Query(node("select", "select", columns, source, *clauses), tuple(names))


def _group_by(scope: Scope, keys: list[str], aliases: list[str]) -> str:
    if not keys:
        return scope.dice.choice(("", "", "group by all", f"group by {ex.key(scope)}"))
    listed, positions = ", ".join(keys), ", ".join("12"[: len(keys)])
    forms = {"all": 3, listed: 2, positions: 3, ", ".join(aliases): 1.5, f"{listed}, {ex.key(scope)}": 1}
    return f"group by {scope.dice.weighted(forms | {f'rollup ({listed})': 0.5})}"


def _limited(context: Context) -> Query:
    """Ties are broken by every output or, over a source, by its unique `id`."""
    dice, table = context.dice, context.table()
    scope = context.scope({"t": context.tables[table]})
    names, narrow = dice.some(NAMES, 2, 4), scope.narrowed()
    columns = _columns(dice, [column(name, lambda: ex.simple(narrow)) for name in names], lambda: ex.simple(scope))
    ties = "t.id" if table.startswith("raw.") else dice.choice((EVERY_POSITION, EVERY_NAME))
    top = _top(dice, lambda: dice.choice((ex.key(scope), dice.choice(names), str(dice.randint(1, 2)))), ties)
    return Query(node("select", "select", columns, f"from {table} as t", _where(scope), top), tuple(names))


def _numbered(context: Context) -> Query:
    """What depends on the order of rows, over just the columns that order them. Edits replace it whole."""
    dice, table = context.dice, context.table()
    x, y, z = dice.sample(NAMES, 3)

    def draw() -> str:
        a, b = (f"t.{dice.choice(context.tables[table])}" for _ in "ab")
        pair, source, over = f"{a} as {x}, {b} as {y}", f"from {table} as t", f"over (partition by {a} order by {b})"
        forms = (
            f"select {pair}, {dice.choice(('row_number()', f'lag({b})'))} {over} as {z} {source}",
            f"select {pair}, 1 as {z} {source} qualify row_number() {over} = 1",
            f"select {pair}, row_number() {over} as {z} {source} qualify {z} <= 2",
            f"select distinct on ({a}) {pair}, 1 as {z} {source} order by {a}, {b} desc",
        )
        return dice.choice(forms)

    return Query(slot("order", draw), (x, y, z))


def _set_operation(context: Context) -> Query:
    dice, inner = context.dice, context.deeper
    if dice.chance(0.35):
        left, right = (dice.weighted({_plain: 2, _starred: 1})(inner) for _ in "lr")
        operators, names = {"union all by name": 2, "union by name": 1}, (*left.names, *right.names)
    elif dice.chance(0.35):
        left = dice.weighted({_plain: 2, _starred: 1})(inner)
        right, operators, names = _refiltered(left), OVERLAPS, left.names
    else:
        left = dice.weighted({_plain: 4, _starred: 1})(inner)
        right = dice.weighted({_plain: 4, _grouped: 1})(inner, min(len(left.names), len(NAMES)))
        operators, names = OPERATORS, left.names
    operator = slot("operator", lambda: dice.weighted(operators))
    sides = [("(", side.tree, ")") if dice.chance(0.2) else (side.tree,) for side in (left, right)]
    return Query(node("set", *sides[0], operator, *sides[1], _top_of_all(dice, 0.1)), tuple(dict.fromkeys(names)))


def _refiltered(original: Query) -> Query:
    """The same SELECT under another filter, so that the two have rows in common."""
    twin = original.tree.copy()
    where = next(clause for clause in twin.children if clause.kind == "filter")
    return Query(twin.swap(where, where.draw()), original.names)


def _with_ctes(context: Context) -> Query:
    dice, parts, inner = context.dice, [], context.deeper
    for number in range(dice.weighted({1: 2, 2: 1})):
        body = query(inner)
        read = [table for table in context.favourites if "." not in table and f"from {table} " in body.tree.sql]
        name = read[0] if read and not number and dice.chance(0.15) else f"w{context.depth}{number}"
        renames, names = _renamed_by_position(dice, body.names, 0.1)
        parts += ["," if parts else "with", node("cte", f"{name}{renames} as (", body.tree, ")")]
        inner = replace(inner, tables={**inner.tables, name: names}, favourites=(name,))
    main = dice.weighted({_plain: 5, _starred: 2, _grouped: 2, _limited: 0.7, _set_operation: 0.7})(inner)
    return Query(node("with", *parts, main.tree), main.names)
