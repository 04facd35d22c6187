"""Subjects in the data: values that hash or compare alike, collations, changes that write no row, and cursors."""

from properties.dice import Dice
from properties.hazards.subjects import DAYS, ROWS, WHOLE, Subject, draw_row, insert_row

_VALUES = {
    "both": (
        ("decimal(38, 2)", ("0", "-0.01")),
        ("double precision", ("'0'", "'-0.0'", "'NaN'", "null")),
        ("double precision", ("'0.3'", "'0.30000000000000004'")),
        ("interval", ("'1 month'", "'30 days'", "'720 hours'")),
        ("text", ("null", "''", "' '", "'NULL'")),
        ("text", ("'é'", "'e\u0301'", "'É'")),
        ("boolean", ("null", "false")),
        ("timestamp", ("'2026-01-01'", "'2026-01-01 00:00:00.000001'", "'infinity'")),
        ("timetz", ("'12:00:00+01'", "'11:00:00+00'")),
        ("json", ("'null'", "null", "'{\"a\":1}'", "'{\"a\": 1}'")),
    ),
    "duckdb": (
        ("integer[]", ("null", "[]", "[null]")),
        ("varchar[]", ("null", "[]", "['a, b']", "['a', 'b']")),
        ("integer[][]", ("[[1], []]", "[[], [1]]", "[[1]]", "[[1], null]")),
        ("struct(a integer, b integer)", ("null", "{'a': null, 'b': null}")),
        ("struct(a integer[], b integer[])", ("{'a': [1], 'b': []}", "{'a': [], 'b': [1]}")),
        ("struct(a decimal(38, 2))", ("{'a': 0}", "{'a': -0.01}")),
        ("map(varchar, integer)", ("null", "map {}", "map {'a': null}")),
        ("hugeint", ("0", "-1", "18446744073709551617")),
        ("uuid", ("'00000000-0000-0001-0000-000000000002'", "'00000000-0000-0002-0000-000000000001'")),
        ("union(n integer, t varchar)", ("1", "'1'::varchar", "null")),
        ("varchar collate nocase", ("'a'", "'A'")),
        ("blob", ("''", "'\\x00'", "null")),
    ),
    "postgres": (
        ("numeric", ("1.0", "1.00", "'NaN'")),
        ("integer[]", ("null", "'{}'", "'{1}'", "'[0:0]={1}'")),
        ("jsonb", ("'1.0'", "'1.00'", "'null'", "null")),
        ("bpchar", ("'a'", "'a '")),
        ("bigint", ("0", "4294967297", "-1")),
        ("point", ("'(1,2)'", "'(2,1)'")),
        ("numrange", ("'[1.0,2)'", "'[1.00,2)'", "'empty'")),
    ),
}
_PARTITIONED = (
    "create table raw.t (k integer, n integer) partition by list (k); "
    "create table raw.t0 partition of raw.t for values in (0); create table raw.t1 (k integer, n integer); "
    "insert into raw.t0 values (0, 5); insert into raw.t1 values (1, 6)"
)
_INHERITED = (
    "create table raw.t (k integer, n integer); create table raw.t0 () inherits (raw.t); "
    "create table raw.t1 (k integer, n integer); insert into raw.t0 values (0, 5); insert into raw.t1 values (1, 6)"
)
_SOURCE_KINDS = {
    "both": (
        (
            "create table raw.t as select 0 as k, 5 as n; create table raw.u as select 0 as k, 6 as n",
            ("alter table raw.t rename to w; alter table raw.u rename to t; alter table raw.w rename to u",),
        ),
        (
            "create view raw.u as select 0 as k, 5 as n; create view raw.t as select * from raw.u",
            ("create or replace view raw.u as select 1 as k, 5 as n",),
        ),
    ),
    "duckdb": (
        (
            "create table raw.t (k integer, n enum('a', 'b')); insert into raw.t values (0, 'a')",
            ("create or replace table raw.t (k integer, n enum('b', 'a')); insert into raw.t values (0, 'b')",),
        ),
    ),
    "postgres": (
        (
            _PARTITIONED,
            (
                "alter table raw.t attach partition raw.t1 for values in (1)",
                "alter table raw.t detach partition raw.t0",
                "update raw.t0 set n = 7",
            ),
        ),
        (_INHERITED, ("alter table raw.t1 inherit raw.t", "alter table raw.t0 no inherit raw.t", "truncate raw.t0")),
        (
            "create materialized view raw.t as select k, w as n from raw.p",
            ("update raw.p set w = w + 1; refresh materialized view raw.t",),
        ),
    ),
}
"""What makes `raw.t`, and its changes."""
_COLLATIONS = {"duckdb": ("nocase", "noaccent"), "postgres": ('"und-x-icu"',)}
_FILL_TEXT = "update raw.s set c = case id % 3 when 0 then 'a' when 1 then 'A' else 'ä' end"
_BY_ORDER = ("select id, x < 'B' as low, x = 'a' as same from m1", "select count(distinct x) as n from m1")
_AS_TEXT = ("select id, day, cast(x as text) as x from m1", "select id, day, x from m1")


def draw_awkward_type(dice: Dice, engine: str) -> Subject:
    kind, values = dice.choice(_VALUES["both"] + _VALUES[engine] * 2)
    first, second = dice.sample(values, 2)
    setup = f"alter table raw.s add column c {kind}; update raw.s set c = {first}"
    changes = (
        f"update raw.s set c = {second}",
        f"update raw.s set c = {second} where id = {dice.randrange(ROWS)}",
        f"update raw.s set c = {dice.choice(values)} where id in (1, 2)",
    )
    return Subject("awkward type", ("s.c",), setup=setup, changes=changes, readers=_AS_TEXT)


def draw_neighbours(dice: Dice, engine: str) -> Subject:
    """Returns a subject in which a value moves to the next column."""
    lists = ("integer[]", "array[1]", "array[]::integer[]")
    kind, full, empty = dice.choice((lists, ("text", "'a'", "''"), ("integer", "1", "null")))
    setup = (
        f"alter table raw.s add column c {kind}; alter table raw.s add column d {kind}; "
        f"update raw.s set c = {full}, d = {empty}"
    )
    changes = (
        f"update raw.s set c = d, d = c where id = {dice.randrange(ROWS)}",
        "alter table raw.s rename c to e; alter table raw.s rename d to c; alter table raw.s rename e to d",
    )
    return Subject("neighbouring columns", ("s.c",), setup=setup, changes=changes, readers=_AS_TEXT)


def draw_collation(dice: Dice, engine: str) -> Subject:
    collation = dice.choice(_COLLATIONS[engine])
    setup = f"alter table raw.s add column c text; {_FILL_TEXT}"
    if dice.chance(0.5):
        expressions = ("s.c", f"s.c collate {collation}")
        return Subject("edit of a collation", expressions, setup=setup, kinds=WHOLE, readers=_BY_ORDER)
    changes = (f"alter table raw.s alter c type text collate {collation}",)
    kinds = _list_kinds_that_allow_alter(engine)
    return Subject("source's collation", ("s.c",), setup=setup, changes=changes, kinds=kinds, readers=_BY_ORDER)


def draw_catalog_change(dice: Dice, engine: str) -> Subject:
    """Returns a subject in which a column's values change, and no row is written."""
    if engine == "postgres" and dice.chance(0.6):
        kind, value = dice.choice(
            (("raw.e", "'new'"), ("raw.e[]", "'{new}'"), ("raw.d", "'new'"), ("raw.r", "'(new)'"))
        )
        setup = (
            "create type raw.e as enum ('new', 'paid'); create domain raw.d as raw.e; create type raw.r as (e raw.e); "
            f"alter table raw.s add column c {kind} default {value}"
        )
        changes = ("alter type raw.e rename value 'new' to 'open'",)
        return Subject("enum", ("s.c",), setup=setup, changes=changes, readers=_AS_TEXT)
    setup = "alter table raw.s add column c integer default 1"
    changes = (f"alter table raw.s drop column c; alter table raw.s add column c integer default {dice.randint(2, 5)}",)
    kinds = _list_kinds_that_allow_alter(engine)
    return Subject("column added again", ("s.c",), setup=setup, changes=changes, kinds=kinds)


def draw_source_kind(dice: Dice, engine: str) -> Subject:
    """Returns a subject that reads a source whose rows come from other relations."""
    setup, changes = dice.choice(_SOURCE_KINDS["both"] + _SOURCE_KINDS[engine])
    joins = ("left join raw.t as t on t.k = s.k",)
    return Subject("kind of source", ("cast(t.n as text)",), joins, setup=setup, changes=changes)


def draw_cursor(dice: Dice, engine: str) -> Subject:
    """Returns a subject in which rows only arrive or advance, so that a cursor model has no history to keep."""
    strategy = dice.choice(("append", "merge", "delete_insert"))
    keys = f"incremental_strategy {strategy}"
    has_key = strategy == "merge" or (strategy == "delete_insert" and dice.chance(0.5))
    if has_key:
        keys += ", unique_key [id]"
    if strategy != "append" and dice.chance(0.4):
        keys += ", lookback 1d"
    times = ("'2099-01-01'", "null", "'2026-01-05'", "'2026-02-28 12:30'", "'2026-03-05'", "'2026-03-06'")
    times += ("(select max(changed) from raw.s)",)
    changes = [insert_row(draw_row(dice, 10 + n, dice.choice(DAYS), time)) for n, time in enumerate(times)]
    changes.append("update raw.s set changed = '2026-03-07' where changed is null")
    changes.append("update raw.s set changed = '2026-01-07' where changed is null")
    if has_key:
        changes.append(f"update raw.s set v = v + 7, changed = '2026-03-08' where id = {dice.randrange(ROWS)}")
    setup = insert_row(draw_row(dice, 9, DAYS[1], dice.choice(times[:3])))
    return Subject("cursor", setup=setup, changes=tuple(changes), kinds=("cursor",), keys=keys, ordinary_changes=False)


def _list_kinds_that_allow_alter(engine: str) -> tuple[str, ...]:
    """PostgreSQL refuses to drop or retype a column that a view uses."""
    return WHOLE if engine == "duckdb" else ("table",)
