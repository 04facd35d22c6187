"""Finds what a query compares with `@end_ds`. That is a date, so any timestamp later on that day lies past it."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError

from airflow_provider_sqb.analysis.syntax import parse

_PASSING = (exp.Paren, exp.AtTimeZone, exp.Add, exp.Sub, exp.Min, exp.Max, exp.Window, exp.DateAdd, exp.DateSub)
_MAKE_TIMES = (exp.UnixToTime, exp.StrToTime, exp.TimeStrToTime)
_WITHIN_A_DAY = ("hour", "minute", "second", "millisecond", "microsecond")


class Origin(NamedTuple):
    """A column whose time of day a value keeps. With no `column`, the query itself makes a time of day."""

    column: str = ""
    table_end: int | None = None
    """Where the name of the column's table ends, if the query says which table it is."""
    parsed: bool = False
    """Whether it is cast to a timestamp on the way, so that a text has a time of day too."""


def find_compared(sql: str, dialect: str) -> Iterator[tuple[int, Origin]]:
    """Yields the offset of each `@end_ds` that is an upper limit, with each origin of the value that it limits."""
    try:
        parsed = parse(sql, Dialect.get_or_raise(dialect))
    except SqlglotError:
        return
    for literal in parsed.tree.find_all(exp.Literal):
        marker = parsed.markers.get(literal.meta.get("start", -1))
        if marker and marker.written == "end_ds" and (value := _find_limited(literal)):
            for origin in _trace(value, set()):
                yield marker.start, origin


def find_origins(sql: str, dialect: str, column: str) -> list[Origin]:
    """Returns the origins of one of a query's own columns."""
    try:
        tree = parse(sql, Dialect.get_or_raise(dialect)).tree
    except SqlglotError:
        return []
    selected = tree.selects if isinstance(tree, exp.Query) else []
    named = [each.unalias() for each in selected if each.alias_or_name.lower() == column]
    if named:
        return list(_trace(named[0], set()))
    return list(_trace_name(tree, exp.column(column), set()))


def _find_limited(end: exp.Expr) -> exp.Expr | None:
    while isinstance(end.parent, exp.Paren | exp.Cast | exp.Date):
        end = end.parent
    test = end.parent
    if isinstance(test, exp.Between) and end.arg_key == "high":
        limited: exp.Expr = test.this
        return limited
    if isinstance(test, exp.LTE | exp.LT | exp.EQ) and end is test.right:
        return test.left
    if isinstance(test, exp.GTE | exp.GT | exp.EQ) and end is test.left:
        return test.right
    return None


def _trace(value: exp.Expr, seen: set[int]) -> Iterator[Origin]:
    if isinstance(value, exp.Column):
        yield from _trace_name(value.root(), value, seen)
    elif isinstance(value, exp.Cast):
        if value.to.is_type(*exp.DataType.TEMPORAL_TYPES) and not value.to.is_type("date"):
            yield from (origin._replace(parsed=True) for origin in _trace(value.this, seen))
    elif isinstance(value, exp.TimestampTrunc | exp.DateTrunc):
        if value.text("unit").lower() in _WITHIN_A_DAY:
            yield from _trace(value.this, seen)
    elif isinstance(value, exp.Coalesce | exp.Greatest | exp.Least):
        for operand in value.iter_expressions():
            yield from _trace(operand, seen)
    elif isinstance(value, _PASSING):
        yield from _trace(value.this, seen)
    elif isinstance(value, _MAKE_TIMES) and "%H" in (value.text("format") or "%H"):
        yield Origin()


def _trace_name(tree: exp.Expr, column: exp.Column, seen: set[int]) -> Iterator[Origin]:
    """A name means what a CTE or a subquery calls so, or else a column of an input."""
    name = column.name.lower()
    ctes = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    for table in tree.find_all(exp.Table):
        if column.table and table.alias_or_name.lower() == column.table.lower() and table.name.lower() not in ctes:
            yield Origin(name, table.this.meta.get("end", -2) + 1)
            return
    aliases = [
        alias
        for alias in tree.find_all(exp.Alias)
        if alias.alias.lower() == name and id(alias) not in seen and _can_see(column, alias, tree)
    ]
    if not aliases:
        yield Origin(name)
    seen.update(map(id, aliases))
    for alias in aliases:
        yield from _trace(alias.this, seen)


def _can_see(column: exp.Column, alias: exp.Alias, tree: exp.Expr) -> bool:
    """Whether an alias is given in a subquery of the column's SELECT, or in a CTE that comes before the column."""
    select = column.parent_select or tree
    around = alias.parent_select
    if around is select:
        return False
    while around is not None and around is not select:
        around = around.parent_select
    if around is select:
        return True
    is_earlier = alias.args["alias"].meta.get("start", 0) < column.this.meta.get("start", 0)
    return is_earlier and alias.find_ancestor(exp.CTE) is not None
