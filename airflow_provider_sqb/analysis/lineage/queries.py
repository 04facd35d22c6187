"""Traces any query: CTEs, set operations and VALUES here, and each SELECT in its own module."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from airflow_provider_sqb.analysis.lineage import ties
from airflow_provider_sqb.analysis.lineage.context import Context, require_only
from airflow_provider_sqb.analysis.lineage.expressions import traces
from airflow_provider_sqb.analysis.lineage.joins import NOTHING, renamed
from airflow_provider_sqb.analysis.lineage.scope import Fields, Scope
from airflow_provider_sqb.analysis.lineage.select import MODIFIERS, Select, limited
from airflow_provider_sqb.analysis.lineage.traces import Field, NotUnderstood, Table, mix, whole_row
from airflow_provider_sqb.limits import MOST_NESTED_RECURSIONS

_OPERATION = {"this", "expression", "distinct", "by_name"}


def trace_query(context: Context, node: exp.Expr, outer: Scope | None) -> Table:
    if clause := node.args.get("with_"):
        require_only(clause, {"expressions", "recursive"})
        for cte in clause.expressions:
            outside, context.unresolved = context.unresolved, set()
            context.ctes[id(cte)] = _cte(context, cte, outer)
            context.unresolved_in[id(cte)], context.unresolved = context.unresolved, outside
    if isinstance(node, exp.Select):
        return Select(context, node, outer).table()
    if isinstance(node, exp.SetOperation):
        table = _set_operation(context, node, outer)
    elif isinstance(node, exp.Subquery):
        require_only(node, MODIFIERS | {"this", "alias", "joins"})
        table = trace_query(context, node.this, outer)
    elif isinstance(node, exp.Values):
        table = _values(context, node, outer)
    else:
        raise NotUnderstood("PIVOT or UNPIVOT" if isinstance(node, exp.Pivot) else node.key.upper())
    return limited(table, node, Scope({}, Fields(table.fields), outer), context)


def _cte(context: Context, cte: exp.CTE, outer: Scope | None) -> Table:
    def named(table: Table) -> Table:
        return renamed(table, columns, context) if (columns := cte.args["alias"].columns) else table

    require_only(cte, {"this", "alias", "materialized"})
    tables = cte.find_all(exp.Table) if cte.parent and cte.parent.args.get("recursive") else ()
    if not any(isinstance(t.this, exp.Identifier) and context.visible.behind(t) is cte for t in tables):
        return named(trace_query(context, cte.this, outer))
    context.recursions += 1
    if context.recursions > MOST_NESTED_RECURSIONS:
        raise NotUnderstood(f"over {MOST_NESTED_RECURSIONS} recursive CTEs inside each other")
    # In a recursion anything may feed anything, so all of it decides the rows.
    anchor = cte.this.unnest()
    while isinstance(anchor, exp.SetOperation):
        anchor = anchor.this
    context.ctes[id(cte)] = named(trace_query(context, anchor, outer))
    table = named(trace_query(context, cte.this, outer))
    context.recursions -= 1
    return replace(
        table,
        rows=mix("recursive", [table.rows, whole_row(table.fields)]),
        ties=ties.loosened(table.ties, context, "a recursive CTE"),
    )


def _set_operation(context: Context, node: exp.SetOperation, outer: Scope | None) -> Table:
    """A long UNION leans left, so it is folded in a loop."""
    operations = [node]
    while isinstance(left := operations[-1].this, exp.SetOperation) and not any(map(left.args.get, MODIFIERS)):
        operations.append(left)
    table = trace_query(context, operations[-1].this, outer)
    for operation in reversed(operations):
        require_only(operation, _OPERATION | MODIFIERS)
        table = _combined(operation, table, trace_query(context, operation.expression, outer))
    return table


def _combined(operation: exp.SetOperation, left: Table, right: Table) -> Table:
    one, other = left.countable("a set operation"), right.countable("a set operation")
    pairs = _by_name(one, other) if operation.args.get("by_name") else _by_position(one, other)
    absent = mix("null")
    fields, tied, inputs = [], {}, (ties.inputs_of(left), ties.inputs_of(right))
    for first, second in pairs:
        named = first or second
        assert named
        trace = mix("set", [field.trace if field else absent for field in (first, second)])
        fields.append(Field(named.name, trace, named.spelt))
        own, theirs = (
            side.ties.get(f, frozenset()) if f else frozenset() for side, f in ((left, first), (right, second))
        )
        tied[fields[-1]] = ties.together(own, theirs, *inputs)
    distinct = bool(operation.args.get("distinct"))
    compared = [field.trace for field in fields] if distinct or not isinstance(operation, exp.Union) else []
    rows = mix((operation.key, distinct), [left.rows, right.rows, *compared])
    return Table(fields, rows, left.exact and right.exact, left.inputs | right.inputs, tied)


def _by_position(left: Sequence[Field], right: Sequence[Field]) -> list[tuple[Field | None, Field | None]]:
    if len(left) != len(right):
        raise NotUnderstood("a set operation whose sides have different numbers of columns")
    return list(zip(left, right, strict=True))


def _by_name(left: Sequence[Field], right: Sequence[Field]) -> list[tuple[Field | None, Field | None]]:
    one, other = ({field.name: field for field in side if field.name} for side in (left, right))
    if len(one) != len(left) or len(other) != len(right):
        raise NotUnderstood("UNION BY NAME over columns without a name of their own")
    return [(one.get(name), other.get(name)) for name in one | other]


def _values(context: Context, node: exp.Values, outer: Scope | None) -> Table:
    require_only(node, MODIFIERS | {"expressions", "alias", "joins"})
    scope = NOTHING.scope(outer)
    rows = [
        traces(context, scope, row.expressions if isinstance(row, exp.Tuple) else [row]) for row in node.expressions
    ]
    return Table([Field(None, mix("values", column)) for column in zip(*rows, strict=False)], mix(len(rows)))
