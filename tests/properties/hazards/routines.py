"""Subjects in code that a query does not show: macros, functions, hooks and hidden reads."""

from properties.dice import Dice
from properties.hazards.subjects import Model, Subject, draw_price_changes

_MACROS = (
    ("f(s.v)", "", ("f(n) as n * 2", "f(n) as n * 3")),
    ("f(s.v)", "", ("f(n, r := 2) as n * r", "f(n, r := 3) as n * r")),
    ("f(s.v)", "", ("f(n, r := 'a') as n || r", "f(n, r := 'A') as n || r")),
    ("s.v.f()", "", ("f(n) as n + 1", "f(n) as n + 2")),
    ("f(s.v)", "f(n) as g(n) + 1", ("g(n) as n * 2", "g(n) as n * 3")),
    ("f(s.v)", "f(n) as g(n) + 1", ("g(n, r := 2) as n * r", "g(n, r := 3) as n * r")),
    ("raw.h(s.v)", "", ("raw.h(n) as n * 2", "raw.h(n) as n * 3")),
    ("list_transform([s.v], lambda e: f(e))", "", ("f(n) as n + 1", "f(n) as n + 2")),
    ("f(s.v, s.day)", "", ("f(n, d) as sum(n) over (order by d)",)),
    ("f(s.v, s.day)", "", ("f(n, d) as rank() over (order by d, n)", "f(n, d) as rank() over (order by n, d)")),
    ("f(s.v, s.day)", "f(n, d) as g(n, d)", ("g(n, d) as max(n) over ()", "g(n, d) as min(n) over ()")),
    ("f(s.k)", "", ("f(n) as unnest(range(n))", "f(n) as n::bigint")),
    ("f(s.k)", "f(n) as g(n)", ("g(n) as unnest([n, n])", "g(n) as n")),
)
"""The call, a macro that stays, and the versions of one that changes."""
_SQL = "returns integer language sql immutable"
_PLPGSQL = "returns integer language plpgsql immutable"
_FUNCTIONS = (
    ("f(s.v)", "", tuple(f"f(n integer) {_SQL} as 'select n * {r}'" for r in (2, 3))),
    ("f(s.v)", "", tuple(f"f(n integer) {_SQL} return n * {r}" for r in (2, 3))),
    ("f(s.v)", "", tuple(f"f(n integer, r integer default {r}) {_SQL} as 'select n * r'" for r in (2, 3))),
    ("f(nullif(s.k, 1))", "", tuple(f"f(n integer) {_SQL} {strict} as 'select 1'" for strict in ("", "strict"))),
    ("raw.h(s.v)", "", tuple(f"raw.h(n integer) {_SQL} as 'select n * {r}'" for r in (2, 3))),
    ("f(s.v)", f"f(n integer) {_SQL} as 'select n * g()'", tuple(f"g() {_SQL} as 'select {r}'" for r in (2, 3))),
    ("f(s.v)", f"f(n integer) {_SQL} return n * g()", tuple(f"g() {_SQL} return {r}" for r in (2, 3))),
    (
        "f(s.v)",
        f"f(n integer) {_PLPGSQL} as 'begin return n * raw.h(); end'",
        tuple(f"raw.h() {_SQL} as 'select {r}'" for r in (2, 3)),
    ),
    (
        "f(s.k)",
        "",
        tuple(
            f"f(n integer) returns setof integer language sql immutable return generate_series({r}, n)" for r in (0, 1)
        ),
    ),
)
_INDIRECT_CALLS = {
    "duckdb": (
        ("t.n", "cross join raw.h(2) as t", "create or replace macro raw.h(m) as table select m * {} as n", ""),
        ("t.n", "cross join raw.t", "create or replace macro f() as {}", "create view raw.t as select f() as n"),
    ),
    "postgres": (
        (
            "t.n",
            "cross join raw.t",
            f"create or replace function f() {_SQL} return {{}}",
            "create view raw.t as select f() as n",
        ),
        (
            "t.n",
            "cross join raw.h(2) as t(n)",
            f"create or replace function raw.h(m integer) {_SQL} return m * {{}}",
            "",
        ),
        (
            "s.v ### s.k",
            "",
            f"create or replace function g(a integer, b integer) {_SQL} return a * {{}} + b",
            "create operator ### (function = g, leftarg = integer, rightarg = integer)",
        ),
        (
            "f(s.v) over (partition by s.day)",
            "",
            f"create or replace function g(a integer, b integer) {_SQL} return a + b * {{}}",
            "create aggregate f(integer) (sfunc = g, stype = integer, initcond = '0')",
        ),
    ),
}
"""An expression, its join, a definition with a place for a number, and what leads from the query to that."""
_HOOKS = (
    "delete from __this where k in (select k from raw.p where w > 3)",
    "delete from __this where v > 3",
    "update __this set v = v + (select sum(w) from raw.p)",
    "update __this set k = 7 where v % 2 = 0",
    "update __this as t set v = p.w from raw.p as p where p.k = t.k and p.day = t.day",
    "insert into __this (id, day, k, v) select -1, day, k, w from raw.p",
    "delete from analytics.m1 where v < (select max(w) from raw.p) - 3",
    "update __this set v = 0 where x = '1'",
)


def draw_routine(dice: Dice, engine: str) -> Subject:
    """Returns a subject that calls a macro or function of the warehouse's, which is then defined again."""
    call, caller, versions = dice.choice(_MACROS if engine == "duckdb" else _FUNCTIONS)
    create = "create or replace macro" if engine == "duckdb" else "create or replace function"
    first, *later = [f"{create} {version}" for version in dice.sample(versions, len(versions))]
    setup = f"{first}; {create} {caller}" if caller else first
    expressions = (call, "s.v") if dice.chance(0.3) else (call,)
    return Subject("warehouse function", expressions, setup=setup, changes=tuple(later))


def draw_indirect_call(dice: Dice, engine: str) -> Subject:
    """Returns a subject that reaches a function in another way than by a call in its select list."""
    expression, join, definition, link = dice.choice(_INDIRECT_CALLS[engine])
    setup = f"{definition.format(2)}; {link}"
    changes = (definition.format(3),)
    # A function in FROM may count as reading tables.
    return Subject("indirect call", (expression,), (join,), setup=setup, changes=changes, unobservable="raw.h" in join)


def draw_project_function(dice: Dice, engine: str) -> Subject:
    if engine == "postgres" and dice.chance(0.5):
        versions = tuple(Model(f"select generate_series({first}, n)", "table function") for first in (0, 1))
        return Subject("project's table function", ("pf(s.k)", "s.k"), functions=versions)
    bodies = dice.sample(("n * 2", "n * 3", "n + (select cast(sum(w) as integer) from raw.p)"), 2)
    versions = tuple(Model(body, "function") for body in bodies)
    return Subject("project's function", ("pf(s.v)",), functions=versions, changes=draw_price_changes(dice)[:1])


def draw_hook(dice: Dice, engine: str) -> Subject:
    if dice.chance(0.25):
        # A hook of an incremental model meets the same rows again, so it must be one that can be repeated.
        hooks = (dice.choice([hook for hook in _HOOKS if hook.startswith("delete")]),)
        return Subject(
            "hook of a partitioned model", hooks=hooks, changes=draw_price_changes(dice), kinds=("partitioned",)
        )
    hooks = tuple(dice.some(_HOOKS, 1, 2))
    expressions = ("s.v", "s.k") if dice.chance(0.3) else ("s.v",)
    return Subject("hook", expressions, hooks=hooks, changes=draw_price_changes(dice), kinds=("table",))


def draw_hidden_read(dice: Dice, engine: str) -> Subject:
    """Returns a subject that reads `raw.p` through a function, and may say so with `depends_on`."""
    total = "select cast(sum(w) as integer) from raw.p"
    keys = dice.choice(("", "depends_on [raw.p]"))
    call = "f()"
    if engine == "postgres":
        # A function that is declared immutable is taken at its word, unless the model says what it reads.
        stability = "immutable" if keys else "stable"
        setup = f"create function f() returns integer language sql {stability} as '{total}'"
    elif keys:
        setup = ""
        call = "(select sum(w) from query_table('raw.' || 'p'))"
    else:
        setup = f"create macro f() as ({total})"
    return Subject("hidden read", (call,), setup=setup, changes=draw_price_changes(dice), keys=keys, unobservable=True)
