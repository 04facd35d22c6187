"""Templates of queries. Each gives `day`, `k` and `v`, and has one right result.

`{a}` and `{b}` are inputs, `{day}` is `t.day` or its week or month, `{v}` is made of `t.v`, `{where}` may filter `t`.
"""

from typing import NamedTuple


class Shape(NamedTuple):
    weight: float
    sql: str
    key: str = ""
    """Columns that are unique in its result, whatever its inputs hold."""
    looks_back: int | None = None
    """If known, a row of day d reads only so many days of `{a}` before d, and none after."""
    follows: bool = False
    """Whether each day of `{a}` is read for the same day of the result."""


def _rows(joins: str = "", v: str = "{v}", day: str = "{day}", k: str = "t.k", rest: str = "") -> str:
    return f"select {day} as day, {k} as k, cast({v} as bigint) as v from {{a}} as t {joins} {{where}} {rest}"


def _summed(weight: float, joins: str = "", day: str = "{day}", k: str = "t.k", **facts) -> Shape:
    v = "sum(coalesce({v}, 1) + coalesce(u.v, 2))" if " as u" in joins else "sum({v})"
    return Shape(weight, _rows(joins, v, day, k, "group by 1, 2"), "day, k", **facts)


def _windowed(weight: float, function: str, **facts) -> Shape:
    return Shape(weight, _rows(v=function), **facts)


def _filtered(weight: float, test: str) -> Shape:
    return Shape(weight, _rows().replace("{where}", f"where {test}"))


def _combined(weight: float, operator: str, day: str = "day") -> Shape:
    return Shape(weight, f"{_rows()} {operator} select {day}, k, v from {{b}}")


_WEEK = "cast(date_trunc('week', t.day) as date)"
_BY_WEEK = "(select date_trunc('week', day) as week, sum(v) as v from {b} group by 1)"
_BY_DAY = "(select day, sum(v) as v from {b} group by day)"
_PAIR = "coalesce({v}, 1) + coalesce(u.v, 2)"

KEEPING = (
    Shape(8, _rows(), follows=True),
    Shape(2, "select t.* from {a} as t {where}", follows=True),
    Shape(1, _rows().replace("select", "select distinct"), follows=True),
    Shape(1, f"with c as ({_rows()}) select day, k, v + 1 as v from c", follows=True),
    Shape(1, _rows().replace(" from", ", t.k + 1 as w from"), follows=True),
    _summed(6, follows=True),
    _summed(1, day=_WEEK),
    _summed(1, day="cast(date_trunc('month', t.day) as date)"),
    _summed(0.5, day=f"cast(date_trunc('month', {_WEEK}) as date)"),
    _summed(0.5, day="cast(cast(t.day as timestamp) as date)"),
)
MOVING = (
    _summed(2, day="t.day + 2", looks_back=2),
    _summed(1, day="t.day - 1"),
    Shape(1, _rows(day="t.day + 5").replace(" from", ", t.day as origin from")),
    _summed(0.5, day="coalesce(t.day, date '2026-03-01')"),
    _summed(0.5, day="case when t.v > 3 then t.day end"),
    Shape(1.5, _rows(v="sum({v})", day="max(t.day)", rest="group by 2"), "k"),
    Shape(0.5, _rows(v="sum({v})", day="t.day", k="0", rest="group by rollup (t.day)")),
)
JOINS = (
    *(_summed(1, f"{kind} join {{b}} as u on t.day = u.day") for kind in ("inner", "left", "right", "full")),
    *(_summed(0.8, f"{kind} join {{b}} as u using (day)", day="day") for kind in ("inner", "left", "full")),
    _summed(0.7, "full join {b} as u on t.day = u.day", day="coalesce(t.day, u.day)"),
    _summed(0.7, "left join {b} as u on t.day = u.day and t.k = u.k", day="u.day"),
    _summed(0.5, "left join {b} as u on t.day is not distinct from u.day"),
    _summed(0.5, "join {b} as u on t.day = u.day or t.k = u.v"),
    _summed(0.7, "left join {b} as u on t.day = u.day + 1"),
    _summed(1, "left join {b} as u on t.k = u.k"),
    _summed(0.5, "join {b} as u using (k)", day="u.day"),
    _summed(1, f"left join {_BY_WEEK} as u on date_trunc('week', t.day) = u.week"),
    _summed(0.5, "left join {b} as u on date_trunc('month', t.day) = u.day"),
    _summed(2, "left join raw.s2 as u on t.k = u.k", follows=True),
    _summed(3, "left join {a} as u on u.day between t.day - 3 and t.day", looks_back=3),
    Shape(1, _rows(f", {_BY_DAY} as u", _PAIR).replace("{where}", "where u.day = t.day")),
    Shape(1, _rows("left join {b} as u using (day, k)", _PAIR)),
    Shape(0.5, _rows("anti join {b} as u on t.day = u.day and t.k = u.k")),
)
WINDOWS = (
    _windowed(2, "sum({v}) over (partition by t.day)"),
    _windowed(1, "rank() over (partition by t.day, t.k order by {v})"),
    _windowed(1, "sum({v}) over (partition by date_trunc('week', t.day) order by t.day)"),
    _windowed(1, "sum({v}) over (order by t.day)"),
    _windowed(1, "max({v}) over (partition by t.k)"),
    _windowed(
        2, "sum({v}) over (order by t.day range between interval '2 days' preceding and current row)", looks_back=2
    ),
    Shape(1, _rows(v="lag(sum({v})) over (order by t.day)", day="t.day", k="0", rest="group by t.day"), "day"),
    Shape(1, _rows(rest="qualify rank() over (partition by t.k order by t.day desc) <= 2")),
    Shape(0.5, _rows(rest="qualify rank() over (partition by t.day order by t.v) = 1")),
)
NESTED = (
    _filtered(1, "t.v >= (select avg(v) from {b})"),
    _filtered(1, "exists (select 1 from {b} as q where q.day = t.day and q.v > 1)"),
    _filtered(0.5, "t.day in (select day + 1 from {b})"),
    _filtered(0.5, "t.day > (select max(day) - 9 from {a})"),
    _filtered(0.5, "t.k in (select k from raw.s2 where v > 1)"),
    Shape(1, _rows(v="(select count(*) from {b} as q where q.day <= t.day)")),
    _combined(2, "union all"),
    _combined(1, "union"),
    _combined(0.7, "except"),
    _combined(1, "union all", "day + 1"),
    Shape(1.5, _rows(rest="order by 3 desc, 1, 2 limit 6")),
    Shape(0.5, _rows().replace("{a}", "(select * from {a} order by day desc, k, v limit 8)")),
)
SHAPES = {shape: shape.weight for shape in (*KEEPING, *MOVING, *JOINS, *WINDOWS, *NESTED)}
BY_ID = Shape(0, _rows(k="t.id"), "k", follows=True)
"""Over a source. Its key stays with a row that moves to another day."""
