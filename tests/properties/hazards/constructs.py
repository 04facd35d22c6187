"""Subjects in the text of a query: what reaches past a partition or multiplies rows, and edits that look like none."""

from properties.dice import Dice
from properties.hazards.subjects import WHOLE, Subject, draw_price_changes

_LATEST_PRICE = "select w from raw.p as q where q.k = s.k and q.day <= s.day order by q.day desc limit 1"
_JOINS = {
    "both": (
        "left join raw.p as p using (day, k)",
        "join raw.p as p on p.day <= s.day and p.k = s.k",
        "join raw.p as p on p.day = s.day or p.k = s.k",
        "left join raw.p as p on p.day + 1 = s.day",
        "left join raw.p as p on (p.day = s.day) = false",
        "natural left join raw.p as p",
        f"left join lateral ({_LATEST_PRICE}) as p on true",
        "left join (select day, sum(sum(w)) over (order by day) as w from raw.p group by day) as p using (day)",
        "left join (select distinct on (k) day, w from raw.p order by k, day desc) as p using (day)",
        "left join raw.p as p(k, day, w) on p.k = s.day",
    ),
    "duckdb": (
        "asof join raw.p as p using (k, day)",
        "asof left join raw.p as p using (k, day)",
        "asof join raw.p as p on s.k = p.k and s.day >= p.day",
        "asof left join (select day, max(w) as w from raw.p group by day) as p using (day)",
        "left join (from raw.p qualify day = max(day) over (partition by k)) as p using (day, k)",
    ),
    "postgres": ("left join (select * from raw.p order by day desc fetch first 1 row with ties) as p using (day)",),
}
_WINDOWS = (
    "sum(s.v) over (order by s.day)",
    "sum(s.v) over (partition by s.day)",
    "sum(s.v) over (partition by s.k)",
    "lag(s.v) over (order by s.day, s.id)",
    "count(*) over (order by s.day range between interval '1 day' preceding and current row)",
    "(select max(v) from raw.s as o where o.day < s.day)",
    "s.v in (select v + 1 from raw.s)",
)
_ROW_MAKERS = {
    "duckdb": ("unnest([1, 2])", "unnest(range(s.k))", "generate_subscripts([4, 5, 6], 1)", "unlist([1, 2])"),
    "postgres": (
        "generate_series(1, s.k)",
        "unnest(array[1, 2])",
        "generate_subscripts(array[4, 5, 6], 1)",
        "length(regexp_split_to_table('a b', ' '))",
        'length(jsonb_object_keys(\'{"a": 1, "b": 2}\'))',
        "length(string_to_table('a b c', ' '))",
        "jsonb_path_query('[1, 2]', '$[*]')::integer",
    ),
}
_DOCUMENT = """'{"a": {"b": 1}, "a.b": 2, "0": 3, "A": 4, "net": 5, "gross": 6, "l": [7, 8]}'"""
_LOOKALIKES = {
    "both": (
        ("s.changed + interval '1 day 03:00:00'", "s.changed + interval '1 day 05:00:00'"),
        ("s.changed + interval '1 day 2 hours'", "s.changed + interval '1 day'", "s.changed + interval '1 day ago'"),
        ("s.changed + interval '1 month -1 day'", "s.changed + interval '1 month 1 day'"),
        ("'a b'", "'a  b'", "'A b'", "'a b '"),
        ("cast(s.v / 7.0 as decimal(9, 2))", "cast(s.v / 7.0 as decimal(9, 3))", "cast(s.v / 7.0 as real)"),
        ("s.v * 1.0", "s.v * 1.00", "s.v * 1e0"),
        ("s.v - (s.k - 1)", "s.v - s.k - 1"),
        ("log(s.v + 2)", "ln(s.v + 2)", "log(2, s.v + 2)"),
        ("concat('a', nullif(s.k, 1))", "'a' || nullif(s.k, 1)"),
        ("extract(dow from s.day)", "extract(isodow from s.day)", "extract(doy from s.day)"),
        ("trim(leading 'a' from 'aba')", "trim(trailing 'a' from 'aba')", "trim(both 'a' from 'aba')"),
        ("E'a\\nb'", "'a\\nb'"),
        tuple(
            f"rank() over (order by nullif(s.k, 1) {order})" for order in ("desc", "desc nulls first", "nulls first")
        ),
    ),
    "duckdb": (
        ("s.doc ->> 'a.b'", "s.doc ->> '$.a.b'", "s.doc ->> '/a/b'", "s.doc ->> '$.\"a.b\"'"),
        ("s.doc ->> '0'", "s.doc ->> 0", "s.doc ->> '$[0]'", "s.doc ->> '$.0'"),
        ("s.doc ->> '$.l[0]'", "s.doc ->> '$.l[#-1]'", "s.doc ->> '$.l[*]'"),
        ("json_extract_string(s.doc, 'a.b')", "json_extract_string(s.doc, '$.a.b')", "json_value(s.doc, '$.a')"),
        ("s.v / 2", "s.v // 2", "divide(s.v, 2)"),
        ("strftime(s.changed, '%-d')", "strftime(s.changed, '%d')", "strftime(s.changed, '%f')"),
        ("length('é')", "strlen('é')", "bit_length('é')"),
        ("date_diff('month', date '2026-01-31', s.day)", "date_sub('month', date '2026-01-31', s.day)"),
        ("{'a': s.v}", "{'A': s.v}", "{'b': s.v}"),
    ),
    "postgres": (
        ("s.doc ->> 'a.b'", "s.doc #>> '{a,b}'", "s.doc -> 'a' ->> 'b'", "s.doc ->> 'A'"),
        ("s.doc ->> '0'", "s.doc ->> 0"),
        ("s.doc -> 'l' ->> 0", "s.doc -> 'l' ->> '0'", "s.doc -> 'l' ->> -1"),
        ("to_char(s.changed, 'Mon')", "to_char(s.changed, 'MON')", "to_char(s.changed, 'mon')"),
        ("to_char(s.changed, 'HH24')", "to_char(s.changed, 'HH12')", "to_char(s.changed, 'HH')"),
        ("date_part('second', s.changed)", "extract(second from s.changed)"),
        ("interval '1 day 03:04:05' day to hour", "interval '1 day 03:04:05' day to minute"),
        ("'abc'::char", "'abc'::bpchar", "'abc'::char(2)"),
    ),
}
_COLUMN_LISTS = {
    "both": (
        ("cross join (values (1, 2)) as t(a, b)", "cross join (values (1, 2)) as t(b, a)"),
        ("cross join (select 1 as a, 2 as b) as t", "cross join (select 1 as a, 2 as b) as t(b, a)"),
        tuple(f"cross join (with c({names}) as (select 1, 2) select * from c) as t" for names in ("a, b", "b, a")),
    ),
    "duckdb": (("cross join unnest([5, 6]) as t(a)", "cross join unnest([5, 6]) with ordinality as t(b, a)"),),
    "postgres": (
        ("cross join unnest(array[5, 6]) as t(a)", "cross join unnest(array[5, 6]) with ordinality as t(b, a)"),
        tuple(
            f"cross join lateral (select * from jsonb_to_record(s.doc) as r({key} integer)) as t(a)"
            for key in ("net", "gross")
        ),
        tuple(f"cross join jsonb_to_record('{{\"a\": 1.26}}') as t(a numeric(5, {scale}))" for scale in (1, 2)),
    ),
}


def draw_join(dice: Dice, engine: str) -> Subject:
    join = dice.choice(_JOINS["both"] + _JOINS[engine] * 2)
    kinds = ("partitioned", "partitioned", *WHOLE)
    return Subject("join", ("p.w",), joins=(join,), changes=draw_price_changes(dice), kinds=kinds)


def draw_window(dice: Dice, engine: str) -> Subject:
    return Subject("window", (dice.choice(_WINDOWS),))


def draw_row_maker(dice: Dice, engine: str) -> Subject:
    return Subject("table function in the select list", ("1", dice.choice(_ROW_MAKERS[engine])))


def draw_lookalike(dice: Dice, engine: str) -> Subject:
    expressions = dice.choice(_LOOKALIKES["both"] + _LOOKALIKES[engine] * 2)
    return Subject("edit of an expression", expressions, setup=_add_document(engine))


def draw_column_list(dice: Dice, engine: str) -> Subject:
    joins = dice.choice(_COLUMN_LISTS["both"] + _COLUMN_LISTS[engine])
    return Subject("edit of a column list", ("t.a",), joins=joins, setup=_add_document(engine))


def _add_document(engine: str) -> str:
    kind = "json" if engine == "duckdb" else "jsonb"
    return f"alter table raw.s add column doc {kind}; update raw.s set doc = {_DOCUMENT}"
