"""Traces one SELECT: its columns, and every clause that decides its rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from airflow_provider_sqb.analysis.lineage import ties
from airflow_provider_sqb.analysis.lineage.allowed import classify_call, may_hide_window
from airflow_provider_sqb.analysis.lineage.context import Context, require_only
from airflow_provider_sqb.analysis.lineage.expressions import Expression, traces, window_clauses
from airflow_provider_sqb.analysis.lineage.joins import NOTHING, From
from airflow_provider_sqb.analysis.lineage.scope import Fields, Scope
from airflow_provider_sqb.analysis.lineage.traces import Field, NotUnderstood, Table, Ties, Trace, mix, whole_row
from airflow_provider_sqb.analysis.volatility import Keys

MODIFIERS = {"with_", "order", "limit", "offset"}
_CLAUSES = {"expressions", "from_", "joins", "where", "group", "having", "qualify", "windows", "distinct"}
_GROUPINGS = (exp.Group, exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple, exp.Paren)


class Select:
    def __init__(self, context: Context, node: exp.Select, outer: Scope | None) -> None:
        require_only(node, _CLAUSES | MODIFIERS | {"hint", "locks", "sample"})
        self.context, self.node = context, node
        start = node.args.get("from_")
        self.source = (
            From(context, outer, node.args.get("where")).joined(start.this, node.args.get("joins") or ())
            if start
            else NOTHING
        )
        self.scope = self.source.scope(outer)
        self.fields: list[Field] = []
        self.ungrouped: list[Trace] = []
        self.multipliers: list[Trace] = []
        self.chains: dict[Field, ties.Chain] = {}
        self.aggregates = False
        self.may_aggregate: set[str] = set()
        self.inputs: frozenset[str] = frozenset()

    def table(self) -> Table:
        for projection in self.node.expressions:
            self.fields += (fields := self._project(projection))
            self.context.count(len(fields), len(self.fields))
        table = Table(
            self.fields, self.source.table.rows, self.source.table.exact and not self.multipliers, self.inputs
        )
        clauses = [mix(name, found) for name, found in self._clauses(table) if found]
        collapses = None if self.node.args.get("group") else (self.aggregates, sorted(self.may_aggregate))
        rows = mix(collapses, [table.rows, *clauses], volatile=self._picks())
        rows = self.context.wording.add_section(rows, self.node, "rows")
        tied = self._ties([*clauses, *(field.trace for field in self.fields if field not in self.chains)])
        return limited(replace(table, rows=rows, ties=tied), self.node, self.scope, self.context)

    def _ties(self, computed: Sequence[Trace]) -> Ties:
        """A plain column is constant within a group, so grouping keeps its ties. A window may not."""
        context, node, source = self.context, self.node, self.source.table.ties
        tied: Ties = {
            f: ties.along(source[column], path) for f, (column, path) in self.chains.items() if column in source
        }
        tied = ties.loosened(tied, context, "a subquery", ties.depends(computed))
        group, distinct = node.args.get("group"), node.args.get("distinct")
        if node.args.get("sample") or (group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets)):
            return ties.loosened(tied, context, "a sample or a grand total")
        inside = list(node.walk(prune=lambda each: each is not node and isinstance(each, exp.Query | exp.With)))
        for each in inside:
            if may_hide_window(context, each):
                return ties.loosened(tied, context, f"a call of `{context.written(each)}`")
        groups = [
            (
                "a window function",
                [key for clause in window_clauses(each, node) for key in clause.args.get("partition_by") or ()],
            )
            for each in inside
            if isinstance(each, exp.Window) and each.arg_key != "windows"
        ]
        if distinct and (on := distinct.args.get("on")):
            shadowed = self.scope.aliases
            groups.append(
                (
                    "DISTINCT ON",
                    [key for key in Keys(node).resolved(on.expressions) if key.name.lower() not in shadowed],
                )
            )
        for why, keys in groups:
            chains = [ties.chain(context, self.scope, key) for key in keys]
            tied = ties.noting(tied, ties.within_groups(tied, self.chains, chains), context, why)
        return tied

    def _project(self, projection: exp.Expr) -> list[Field]:
        if isinstance(projection, exp.Star) or (isinstance(projection, exp.Column) and projection.is_star):
            fields = self._star(projection)
            self.ungrouped += (field.trace for field in fields)
            self.chains |= {field: (field, ()) for field in fields if field in self.source.table.ties}
            return fields
        field = self._field(projection)
        if chain := ties.chain(self.context, self.scope, projection.unalias()):
            self.chains[field] = chain
        return [field]

    def _field(self, projection: exp.Expr) -> Field:
        value = projection.unalias()
        trace = self._value(value, partial(self.context.wording.add_item, projection=projection))
        if isinstance(projection, exp.Alias):
            return self._aliased(projection.args["alias"], trace)
        if isinstance(value, exp.Column):
            name = self.context.names.of(value.this)
            is_row = not value.table and name in self.scope.tables and not self.scope.star.named(name)
            spelt = next((field.spelt for field in self.scope.star.named(name)), self.context.names.spelt(value.this))
            return Field(name, trace, name if is_row else spelt)
        # The warehouse names it after its text, so the text is part of it.
        return Field(
            None, mix(value.sql(comments=False), [trace]), many=value.is_star or isinstance(value, exp.Explode)
        )

    def _value(self, value: exp.Expr, add_words: Callable[[Trace], Trace]) -> Trace:
        walk = Expression(self.context, self.scope, self.node)
        trace = add_words(walk.trace(value))
        self.aggregates |= walk.aggregates
        self.may_aggregate.update(walk.may_aggregate)
        self.ungrouped += walk.ungrouped if walk.aggregates else [trace]
        self.multipliers += [trace] if walk.multiplies else []
        return trace

    def _aliased(self, alias: exp.Expr, trace: Trace) -> Field:
        name, aliases = self.context.names.of(alias), self.scope.aliases
        aliases[name] = mix("either", [aliases[name], trace]) if name in aliases else trace
        return Field(name, trace, self.context.names.spelt(alias))

    def _star(self, projection: exp.Expr) -> list[Field]:
        names, source = self.context.names, self.scope.star
        if isinstance(projection, exp.Column):
            table = self.scope.table(names.of(projection.args["table"]))
            if table is None:
                return [
                    Field(
                        None,
                        self._value(projection, partial(self.context.wording.add_item, projection=projection)),
                        many=True,
                    )
                ]
            source = table
        star = projection.this if isinstance(projection, exp.Column) else projection
        require_only(star, {"except_", "replace", "rename"})
        self.inputs |= source.inputs
        changed: dict[Field, Field | None] = {}
        for column in star.args.get("except_") or ():
            changed |= dict.fromkeys(self._starred(source, column))
        for item in star.args.get("replace") or ():
            for field in self._starred(source, item.args["alias"]):
                trace = self._value(
                    item.this, partial(self.context.wording.add_replacement, star=projection, item=item)
                )
                changed[field] = self._aliased(item.args["alias"], trace)
        for item in star.args.get("rename") or ():
            for field in self._starred(source, item.this, required=False):
                changed[field] = renamed = self._aliased(item.args["alias"], field.trace)
                self.chains[renamed] = (field, ())
        return [kept for field in source.all if (kept := changed.get(field, field))]

    def _starred(self, source: Fields, name: exp.Expr, *, required: bool = True) -> Sequence[Field]:
        """The columns that EXCLUDE, REPLACE or RENAME names."""
        column = name if isinstance(name, exp.Column) else exp.column(name.copy())
        qualifier = self.scope.table(self.context.names.of(column.args["table"])) if column.table else source
        found = (qualifier or source).named(self.context.names.of(column.this))
        if source.named(None) or not set(found) <= set(source.all):
            raise NotUnderstood("a star with EXCLUDE, REPLACE or RENAME over columns that are not known")
        if required:
            Expression(self.context, self.scope).trace(column)  # notes it, if it is missing
        return found

    def _clauses(self, table: Table) -> Iterator[tuple[str, Sequence[Trace]]]:
        args = self.node.args
        for name in ("where", "sample", "having", "qualify"):
            nodes = filter(None, [args.get(name)])
            yield name, traces(self.context, self.scope, nodes, self.node, alias_too=name in ("having", "qualify"))
        if group := args.get("group"):
            require_only(group, {"expressions", "rollup", "cube", "grouping_sets", "all"})
            yield "group", [mix("all", self.ungrouped)] if _is_all(group) else self._group(group, table)
        if distinct := args.get("distinct"):
            on = distinct.args.get("on")
            keys = sort_keys(on.expressions or [on], table, self.node, self.scope, self.context) if on else None
            yield "distinct", keys or [field.trace for field in self.fields]
        yield "sets", self.multipliers

    def _group(self, group: exp.Group, table: Table) -> list[Trace]:
        inner = group.walk(prune=lambda node: not isinstance(node, _GROUPINGS))
        positions = [at_position(node, table) for node in inner if _is_position(node)]
        plain = [key for key in group.expressions if not _is_position(key)]
        others = [node for node in group.iter_expressions() if node.arg_key != "expressions"]
        return [*positions, *traces(self.context, self.scope, [*plain, *others], self.node), mix(len(positions))]

    def _picks(self) -> bool:
        """Whether it keeps some rows by chance, or by an order that may have ties."""
        distinct, order = self.node.args.get("distinct"), self.node.args.get("order")
        if distinct and (on := distinct.args.get("on")):
            return not Keys(self.node).without_ties([*on.expressions, *(order.expressions if order else ())])
        return bool(self.node.args.get("sample"))


def _is_all(group: exp.Group) -> bool:
    return bool(group.args.get("all")) and not group.expressions


def _is_position(node: exp.Expr) -> bool:
    return isinstance(node, exp.PositionalColumn) or (isinstance(node, exp.Literal) and node.is_int)


def at_position(node: exp.Expr, table: Table) -> Trace:
    fields, at = table.countable("a column's position"), int(node.name)
    return fields[at - 1].trace if 0 < at <= len(fields) else mix(at, [whole_row(fields)])


def sort_keys(keys: Sequence[exp.Expr], table: Table, node: exp.Expr, scope: Scope, context: Context) -> list[Trace]:
    """Here a position or a bare name means an output column first."""
    outputs, found = Fields(table.fields), []
    for item in keys:
        key = item.this if isinstance(item, exp.Ordered) else item
        key = key.unnest() if isinstance(key, exp.Paren) else key
        name = context.names.of(key.this) if isinstance(key, exp.Column) and not key.table else None
        if _is_position(key):
            parts = [at_position(key, table)]
        elif isinstance(key, exp.Var | exp.Star):
            parts = [whole_row(table.fields)]
        elif name and outputs.named(name):
            parts = [field.trace for field in outputs.named(name)]
        else:
            parts = traces(context, scope, [key], node, alias_too=True) + (outputs.maybe(name) if name else [])
            parts += [whole_row(table.fields)] if isinstance(key, exp.Collate) else []
        found.append(mix((bool(item.args.get("desc")), bool(item.args.get("nulls_first"))), parts))
    return found


def limited(table: Table, node: exp.Expr, scope: Scope, context: Context) -> Table:
    """ORDER BY decides rows under a LIMIT or DISTINCT ON, and wherever a reader could see the order."""
    order, distinct = node.args.get("order"), node.args.get("distinct")
    keys = sort_keys(order.expressions, table, node, scope, context) if order else []
    limits = traces(context, scope, filter(None, [node.args.get("limit"), node.args.get("offset")]))
    picks = isinstance(distinct, exp.Distinct) and distinct.args.get("on")
    if not limits and not (order and (picks or node is not context.root or _changes_rows(order, context))):
        return table
    total = order is not None and (Keys(node).without_ties(order.expressions) or _covers(order, table, context))
    tied = (
        ties.loosened(table.ties, context, "a LIMIT")
        if limits
        else ties.loosened(table.ties, context, "a subquery", ties.depends(keys))
    )
    rows = mix("order", [table.rows, *keys, *limits], volatile=bool(limits) and not total)
    return replace(table, rows=context.wording.add_section(rows, node, "order"), ties=tied)


def _changes_rows(order: exp.Expr, context: Context) -> bool:
    """Whether an ORDER BY calls something that may collapse or multiply the rows."""
    return any(classify_call(context, call) not in ("scalar", "volatile") for call in order.find_all(exp.Func))


def _covers(order: exp.Expr, table: Table, context: Context) -> bool:
    """If the order is by every column, rows that tie are equal."""
    keys = [item.this for item in order.expressions]
    names = {context.names.of(key.this) for key in keys if isinstance(key, exp.Column) and not key.table}
    positions = {int(key.name) for key in keys if _is_position(key)}
    listed = (field.name in names or at in positions for at, field in enumerate(table.fields, 1))
    return any(isinstance(key, exp.Var) for key in keys) or all(listed)
