"""Which columns keep a change of an input in its place.

A column is tied to an input's column if a change within some values of that one can only alter rows
within the matching values of this one. Partitions map across an edge by its ties.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from zoneinfo import available_timezones

from sqlglot import exp

from airflow_provider_sqb.analysis.flows import ROWS, Tie
from airflow_provider_sqb.analysis.lineage.context import Context
from airflow_provider_sqb.analysis.lineage.scope import Scope
from airflow_provider_sqb.analysis.lineage.traces import Field, Table, Ties, Trace

Chain = tuple[Field, tuple[str, ...]]
"""A column, and the steps that an expression applies to it."""

_GRAINS = ("hour", "day", "week", "month", "quarter", "year")
_CASTS: dict[exp.DType, tuple[str, ...]] = {
    exp.DType.DATE: ("floor day", "date"),
    exp.DType.TIMESTAMPTZ: ("zoned",),
    **dict.fromkeys((exp.DType.TIMESTAMP, exp.DType.TIMESTAMPNTZ, exp.DType.DATETIME), ("timestamp",)),
    **dict.fromkeys((exp.DType.TEXT, exp.DType.VARCHAR), ("text",)),
}


def chain(context: Context, scope: Scope, node: exp.Expr) -> Chain | None:
    path: tuple[str, ...] = ()
    while not isinstance(node, exp.Column):
        steps = _steps(node)
        if steps is None:
            return None
        path, node = (*steps, *path), node.this
    field = None if node.is_star else scope.field([context.names.of(part) for part in node.parts])
    return (field, path) if field else None


def _steps(node: exp.Expr) -> tuple[str, ...] | None:
    others = {key for key, value in node.args.items() if value} - {"this"}
    if isinstance(node, exp.Paren):
        return ()
    if type(node) is exp.Cast and others == {"to"} and not node.to.expressions:
        return _CASTS.get(node.to.this)
    if isinstance(node, exp.Date) and not others and node.this:
        return _CASTS[exp.DType.DATE]
    if isinstance(node, exp.TimestampTrunc | exp.DateTrunc) and "zone" not in others:
        unit = node.text("unit").lower()
        return (f"floor {unit}",) if unit in _GRAINS else None
    if isinstance(node, exp.AtTimeZone) and node.args["zone"].is_string and node.text("zone") in _zones():
        return (f"zone {node.text('zone')}",)
    return None


@cache
def _zones() -> set[str]:
    """Listing them reads hundreds of files."""
    return available_timezones()


def along(ties: Iterable[Tie], path: Sequence[str]) -> frozenset[Tie]:
    return frozenset(Tie(tie.input, tie.column, (*tie.path, *path)) for tie in ties)


def depends(traces: Iterable[Trace]) -> set[str]:
    """The inputs that were scanned to compute these."""
    return {name for trace in traces for name, column in trace.reads if column == ROWS}


def inputs_of(table: Table) -> set[str]:
    return depends([table.rows, *(field.trace for field in table.fields)])


def loosened(ties: Ties, context: Context, why: str, inputs: set[str] | None = None) -> Ties:
    """Without the ties to these inputs, or to any."""
    kept = {f: frozenset(t for t in held if inputs is not None and t.input not in inputs) for f, held in ties.items()}
    return noting(ties, kept, context, why)


def noting(before: Ties, after: Ties, context: Context, why: str) -> Ties:
    """Remembers why ties were lost, for the plan to say."""
    for field, held in before.items():
        context.widened |= {(tie.input, tie.column, why) for tie in held - after.get(field, frozenset())}
    return {field: held for field, held in after.items() if held}


def together(own: frozenset[Tie], other: frozenset[Tie], here: set[str], there: set[str]) -> frozenset[Tie]:
    """Of a column that is fed from two sides. Each side that reads an input must tie it in the same way."""
    return (own & other) | {t for t in own if t.input not in there} | {t for t in other if t.input not in here}


def equalities(condition: exp.Expr | None, *, null_safe: bool) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    """Both ways round, those that a condition requires. With `null_safe`, IS NOT DISTINCT FROM is one too."""
    stack = [condition] if condition else []
    while stack:
        node = stack.pop()
        if isinstance(node, exp.And | exp.Paren | exp.Where):
            stack += node.iter_expressions()
        elif isinstance(node, exp.EQ) or (null_safe and isinstance(node, exp.NullSafeEQ)):
            yield from ((node.left, node.right), (node.right, node.left))


def side_of_join(side: Table, other: Table, matches: Sequence[tuple[Chain, Chain]]) -> Ties:
    """The ties of one side's columns after a join that never fills them with NULLs."""
    gained: dict[Field, frozenset[Tie]] = {}
    for (field, path), (match, its_path) in matches:
        if (back := _inverse(path)) is not None:
            gained[field] = gained.get(field, frozenset()) | along(other.ties.get(match, ()), (*its_path, *back))
    here, there, none = inputs_of(side), inputs_of(other), frozenset[Tie]()
    return {f: together(side.ties.get(f, none), gained.get(f, none), here, there) for f in {**side.ties, **gained}}


def _inverse(path: Sequence[str]) -> list[str] | None:
    """From a truncated value back to all that truncate to it."""
    if any(step.startswith("zone ") for step in path):
        return None
    return [step.replace("floor", "within") for step in reversed(path) if step.startswith("floor ")]


def within_groups(ties: Ties, chains: Mapping[Field, Chain], keys: Sequence[Chain | None]) -> Ties:
    """The ties that survive a computation over groups of rows: those of columns that are constant in each."""
    known = [key for key in keys if key]

    def constant(field: Field) -> bool:
        column, path = chains[field]
        return any(column is key and path[: len(start)] == start for key, start in known)

    return {field: held for field, held in ties.items() if constant(field)}
