"""Traces one expression."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from airflow_provider_sqb.analysis.flows import ROWS
from airflow_provider_sqb.analysis.lineage.allowed import classify_call, is_read_as_table, require_known
from airflow_provider_sqb.analysis.lineage.context import Context
from airflow_provider_sqb.analysis.lineage.scope import Scope
from airflow_provider_sqb.analysis.lineage.traces import NotUnderstood, Trace, mix, whole_row
from airflow_provider_sqb.analysis.volatility import Keys, depends_on_ties, is_volatile, picks_a_spelling

_QUERIES = (exp.Query, exp.Values)
_UNITS = ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "DOW", "EPOCH")


@dataclass
class Expression:
    """A walk over an expression. It keeps its own stack, since a long sum is a deep tree."""

    context: Context
    scope: Scope
    select: exp.Expr | None = None
    alias_too: bool = False
    aggregates: bool = False
    multiplies: bool = False
    """It returns a set, or calls something that may."""
    may_aggregate: list[str] = field(default_factory=list)
    """The functions that it calls which may be aggregates or windows."""
    ungrouped: list[Trace] = field(default_factory=list)
    """The columns that it reads outside any aggregate."""
    _words: list[object] = field(default_factory=list)
    _parts: list[Trace] = field(default_factory=list)
    _volatile: bool = False

    def trace(self, root: exp.Expr) -> Trace:
        root = root.unnest() if isinstance(root, exp.Paren) else root
        stack: list[tuple[Any, bool]] = [(root, False)]
        while stack:
            item, grouped = stack.pop()
            if isinstance(item, list):
                self._words.append(len(item))
                stack += ((each, grouped) for each in reversed(item))
            elif not isinstance(item, exp.Expr):
                self._words.append(str(item))
            elif (leaf := self._leaf(item)) is not None:
                self._words.append(None)
                self._parts.append(leaf)
                self.ungrouped += [] if grouped else [leaf]
            else:
                grouped |= self._enter(item)
                keys = sorted(key for key, value in item.args.items() if value is not None and value != [])
                self._words.append((item.key, *keys))
                stack += ((item.args[key], grouped) for key in reversed(keys))
        if isinstance(root, exp.Column):
            return self._parts[0]
        return mix(self._words, self._parts, volatile=self._volatile)

    def _leaf(self, node: exp.Expr) -> Trace | None:
        if isinstance(node, exp.Column):
            return self._column(node)
        if isinstance(node, _QUERIES):
            if _aggregates_outer_rows(node):
                raise NotUnderstood("an aggregate in a subquery with no FROM")
            table = self.context.query(node, self.scope)
            values = () if isinstance(node.parent, exp.Exists) else [whole_row(table.fields)]
            return mix("subquery", [table.rows, *values])
        if isinstance(node, exp.PositionalColumn):
            return mix(node.name, [self.scope.everything()])
        if isinstance(node, exp.Columns):
            raise NotUnderstood("COLUMNS()")
        if isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count | exp.Dot):
            raise NotUnderstood("a star inside an expression")
        return None

    def _column(self, column: exp.Column) -> Trace:
        parts = [self.context.names.of(part) for part in column.parts]
        if column.is_star:
            table = self.scope.table(parts[-2])
            return whole_row(table.all) if table else self.scope.find(parts[:-1]) or self.scope.everything()
        # A struct takes the names of its columns, and JSON keys keep their case.
        self._words.append([part.name for part in column.parts[1:]] if len(parts) > 2 else parts[-1])
        if (found := self.scope.find(parts, alias_too=self.alias_too)) is not None:
            return mix(column.name, [found]) if column.table and not self.scope.table(parts[-2]) else found
        offset = column.this.meta.get("start", 0)
        self.context.unresolved |= {(name, parts[-1], offset) for name in self.scope.inputs_behind(parts)}
        return mix(parts, [self.scope.everything()], volatile=parts[-1] in ("rowid", "ctid", "xmin"))

    def _enter(self, node: exp.Expr) -> bool:
        """Notes what an inner node means beyond its shape. Tells whether it is an aggregate."""
        require_known(node)
        if isinstance(node, exp.Collate):
            self._volatile |= picks_a_spelling(node)
        elif isinstance(node, exp.Identifier | exp.Var):
            self._stray_name(node)
        elif isinstance(node, exp.Window):
            self._window(node)
        elif isinstance(node, exp.Literal):
            self._volatile |= is_volatile(node)
        elif isinstance(node, exp.Func):
            return self._call(node)
        return isinstance(node, exp.Filter | exp.WithinGroup)

    def _stray_name(self, node: exp.Expr) -> None:
        """sqlglot reads `doc -> 'a'` as a lambda, `x.lower()` as a schema and `date_trunc(u, t)` as a unit."""
        labels = isinstance(node.parent, exp.PropertyEQ | exp.Window) or (
            node.arg_key == "expression" and isinstance(node.parent, exp.Dot)
        )
        if isinstance(node, exp.Var):
            labels = node.name.upper().removesuffix("S") in _UNITS
        name = self.context.names.of(node)
        if not labels and (found := self.scope.find([name], alias_too=self.alias_too)):
            self._parts.append(found)

    def _call(self, call: exp.Func) -> bool:
        behaviour = classify_call(self.context, call)
        self._volatile |= is_volatile(call) or behaviour in ("volatile", "window")
        self._volatile |= behaviour == "aggregate" and isinstance(call, exp.Anonymous)
        self._volatile |= behaviour == "unknown" and not is_read_as_table(call)
        self.multiplies |= behaviour in ("set", "unknown")
        if isinstance(call, exp.Anonymous) and (name := self.context.input_of(call)):
            self._parts.append(Trace(name, frozenset({(name, ROWS)})))
        else:
            name = self.context.written(call)
            self._words.append(name)
        if _is_windowed(call):
            return False
        if behaviour == "window":
            self.may_aggregate.append(name)
        self.aggregates |= behaviour == "aggregate"
        return behaviour == "aggregate"

    def _window(self, window: exp.Window) -> None:
        clauses = window_clauses(window, self.select)
        for named in clauses[1:]:
            parts = [*named.args.get("partition_by", ()), named.args.get("order"), named.args.get("spec")]
            self._parts += traces(self.context, self.scope, filter(None, parts), alias_too=self.alias_too)
            self._parts.append(self.context.wording.add_section(mix("named"), self.select, "windows"))
        spec = next((clause.args["spec"] for clause in clauses if clause.args.get("spec")), None)
        keys = [key for clause in clauses for key in clause.args.get("partition_by") or ()]
        keys += [key for clause in clauses if (order := clause.args.get("order")) for key in order.expressions]
        self._volatile |= depends_on_ties(window, spec) and not Keys(self.select or window).without_ties(keys)


def window_clauses(window: exp.Window, select: exp.Expr | None) -> list[exp.Window]:
    """A window, and the named windows that it builds on."""
    named = {each.name.lower(): each for each in (select.args.get("windows") or ())} if select else {}
    clauses = [window]
    while (base := clauses[-1].args.get("alias")) is not None and base.name.lower() in named:
        clauses.append(named.pop(base.name.lower()))
    return clauses


def _aggregates_outer_rows(query: exp.Expr) -> bool:
    """Whether a subquery is like `(select sum(n))`, whose aggregate belongs to the query around it."""
    select = query.unnest()
    if not isinstance(select, exp.Select) or select.args.get("from_"):
        return False
    inside = select.walk(prune=lambda node: node is not select and isinstance(node, exp.Query))
    return any(isinstance(node, exp.AggFunc) and not _is_windowed(node) for node in inside)


def _is_windowed(call: exp.Expr) -> bool:
    while call.arg_key == "this" and isinstance(
        call.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup
    ):
        call = call.parent
    return call.arg_key == "this" and isinstance(call.parent, exp.Window)


def traces(
    context: Context,
    scope: Scope,
    nodes: Iterable[exp.Expr],
    select: exp.Expr | None = None,
    *,
    alias_too: bool = False,
) -> list[Trace]:
    return [Expression(context, scope, select, alias_too).trace(node) for node in nodes]
