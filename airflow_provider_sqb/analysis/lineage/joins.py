"""Traces a FROM clause: its tables, and how they are joined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from sqlglot import exp

from airflow_provider_sqb.analysis.flows import ALL, ROWS, UNMATCHED_JOIN, Tie
from airflow_provider_sqb.analysis.lineage import ties
from airflow_provider_sqb.analysis.lineage.context import Context, require_only
from airflow_provider_sqb.analysis.lineage.expressions import Expression, traces
from airflow_provider_sqb.analysis.lineage.scope import Fields, Scope
from airflow_provider_sqb.analysis.lineage.traces import Field, NotUnderstood, Table, Ties, Trace, mix

_TABLE = {"this", "db", "catalog", "alias", "joins", "only", "ordinality", "sample", "hints"}
_JOIN = {"this", "on", "side", "kind", "using", "method"}
_BY_ORDER = ("POSITIONAL", "ASOF")
_JOIN_WORDS = {"", "LEFT", "RIGHT", "FULL", "INNER", "OUTER", "CROSS", "SEMI", "ANTI", "NATURAL", *_BY_ORDER}


@dataclass(frozen=True)
class Joined:
    tables: dict[str, Fields]
    table: Table
    """Its fields are what `*` gives."""

    def scope(self, outer: Scope | None, *, soft: bool = False) -> Scope:
        return Scope(self.tables, Fields(self.table.fields, self.table.inputs), outer, soft)


NOTHING = Joined({}, Table((), mix("one row")))


class From:
    def __init__(self, context: Context, outer: Scope | None, where: exp.Expr | None) -> None:
        self._where = where
        self.context, self.outer = context, outer
        self._depth, self._positions = outer.depth if outer else 0, count()

    def joined(self, first: exp.Expr, joins: Sequence[exp.Join], siblings: Joined = NOTHING) -> Joined:
        """A comma binds less tightly than JOIN, so USING sees only the tables since the last one."""
        before, current = NOTHING, self._item(first, siblings)
        for join in (*(first.args.get("joins") or ()), *joins):
            require_only(join, _JOIN)
            for word in sorted({join.method, join.side, join.kind} - _JOIN_WORDS):
                raise NotUnderstood(f"{word} JOIN")
            right = self.joined(join.this, (), _beside(siblings, _beside(before, current)))
            width = sum(len(each.table.fields) for each in (before, current, right))
            self.context.count(width, width)
            if any(join.args.get(key) for key in _JOIN - {"this"}):
                current = self._join(current, right, join, _beside(siblings, before))
            else:
                before, current = self._crossed(before, current), right
        return self._crossed(before, current)

    def _crossed(self, left: Joined, right: Joined) -> Joined:
        both = _beside(left, right)
        if left is NOTHING:
            return both
        return Joined(both.tables, replace(both.table, ties=self._ties(left, right, exp.Join(), {})))

    def _ties(self, left: Joined, right: Joined, join: exp.Join, merged: Mapping[str | None, Field]) -> Ties:
        """A change on one side stays in place on the other only where the join makes their columns equal."""
        if join.method in _BY_ORDER:
            return self._ties_by_order(left, right.table, join, merged)
        scopes, sides = (left.scope(None), right.scope(None)), (left.table, right.table)
        equal = list(ties.equalities(join.args.get("on"), null_safe=True))
        if join.kind not in ("SEMI", "ANTI"):  # WHERE cannot see their right side.
            equal += ties.equalities(self._where, null_safe=not join.side)
        found = [
            (ties.chain(self.context, scopes[0], one), ties.chain(self.context, scopes[1], other))
            for one, other in equal
        ]
        shared = {name: [scope.field([name or ""]) for scope in scopes] for name in merged}
        found += [((one, ()), (other, ())) for one, other in shared.values() if one and other]
        matches = [(one, other) for one, other in found if one and other]
        on_left = ties.side_of_join(*sides, matches)
        on_right = ties.side_of_join(*sides[::-1], [(other, one) for one, other in matches])
        kept = {merged[name]: on_left.get(one, frozenset()) for name, (one, _) in shared.items() if one}
        kept |= on_left if join.side not in ("RIGHT", "FULL") else {}
        kept |= on_right if join.side not in ("LEFT", "FULL") and join.kind not in ("SEMI", "ANTI") else {}
        still = {(tie.input, tie.column) for held in kept.values() for tie in held}
        for tie in {tie for side in sides for held in side.ties.values() for tie in held}:
            if (tie.input, tie.column) not in still:
                self.context.widened.add((tie.input, tie.column, UNMATCHED_JOIN))
        return {field: held for field, held in kept.items() if held}

    def _ties_by_order(self, left: Joined, right: Table, join: exp.Join, merged: Mapping[str | None, Field]) -> Ties:
        """A row on the right of an ASOF join reaches any later row. Under POSITIONAL, any row moves all others."""
        why = f"the {join.method} join"
        ties.loosened(right.ties, self.context, why)
        if join.method == "POSITIONAL" or join.side in ("RIGHT", "FULL"):
            return ties.loosened(left.table.ties, self.context, why)
        kept = dict(ties.loosened(left.table.ties, self.context, why, ties.inputs_of(right)))
        for name, field in merged.items():
            if (own := left.scope(None).field([name or ""])) and own in kept:
                kept[field] = kept[own]
        return kept

    def _join(self, left: Joined, right: Joined, join: exp.Join, siblings: Joined) -> Joined:
        both, kind = _beside(left, right), join.kind if join.kind not in ("INNER", "OUTER") else ""
        merged = self._merged(left, right, join)
        scope = both.scope(siblings.scope(self.outer, soft=True))
        conditions = traces(self.context, scope, filter(None, [join.args.get("on")]))
        conditions += (field.trace for field in merged.values())
        by_order = join.method in _BY_ORDER
        rows = mix((join.side, kind, join.method), [both.table.rows, *conditions], volatile=by_order)
        tied = ties.loosened(
            self._ties(left, right, join, merged), self.context, "a subquery", ties.depends(conditions)
        )
        if kind in ("SEMI", "ANTI"):
            return Joined(left.tables, replace(left.table, rows=rows, ties=tied))
        others = [field for field in right.table.fields if field.name not in merged]
        if self.context.traits.using_first:
            fields = [*merged.values(), *(field for field in left.table.fields if field.name not in merged), *others]
        else:
            fields = [*(merged.get(field.name, field) for field in left.table.fields), *others]
        return Joined(both.tables, replace(both.table, fields=fields, rows=rows, ties=tied))

    def _merged(self, left: Joined, right: Joined, join: exp.Join) -> dict[str | None, Field]:
        """The columns of USING or NATURAL, each of which stands for both sides'."""
        sides = [left.scope(None), right.scope(None)]
        keys = [
            exp.column(key.this if isinstance(key, exp.Column) else key, copy=True)
            for key in join.args.get("using") or ()
        ]
        if join.method == "NATURAL":
            if any(side.star.named(None) for side in sides):
                raise NotUnderstood("NATURAL JOIN over columns that are not known")
            keys = [exp.column(f.name or "", quoted=True) for f in left.table.fields if sides[1].star.named(f.name)]
        merged: dict[str | None, Field] = {}
        for key in keys:
            name = self.context.names.of(key.this)
            pair = [Expression(self.context, side).trace(key) for side in sides]
            merged[name] = Field(name, mix("using", pair), next((f.spelt for f in sides[0].star.named(name)), name))
        return merged

    def _item(self, node: exp.Expr, siblings: Joined) -> Joined:
        if isinstance(node, exp.Subquery) and isinstance(node.unnest(), exp.Table):
            require_only(node, {"this", "alias", "joins"})
            inner = self.joined(node.this, (), siblings)
            return self._named(inner.table, node) if node.alias else inner
        table = self._table(node, siblings.scope(self.outer, soft=True))
        self.context.count(len(table.fields), len(table.fields))
        # The same table twice is two things, so each column remembers where in the query it entered.
        place = (self._depth, next(self._positions))
        fields = [replace(field, trace=mix(place, [field.trace])) for field in table.fields]
        return self._named(table.with_fields(fields), node)

    def _named(self, table: Table, node: exp.Expr) -> Joined:
        alias = node.args.get("alias") or (node.this.args.get("alias") if isinstance(node, exp.Lateral) else None)
        alias = alias if isinstance(alias, exp.TableAlias) else None
        if alias and alias.columns and _is_query(node):
            table = renamed(table, alias.columns, self.context)
        name = alias.this if alias and alias.this else node.this
        key = self.context.names.of(name) if isinstance(name, exp.Identifier | exp.Anonymous) else ""
        return Joined({key: Fields(table.fields, table.inputs)} if key else {}, table)

    def _table(self, node: exp.Expr, scope: Scope) -> Table:
        if not _is_query(node):
            return self._function(node, scope)
        if isinstance(node, exp.Lateral):
            require_only(node, {"this", "alias"})
            return self.context.query(node.this, scope)
        if not isinstance(node, exp.Table):
            return self.context.query(node, scope)
        require_only(node, _TABLE)
        table = self._stored(node)
        sample = traces(self.context, scope, filter(None, [node.args.get("sample")]))
        table = replace(table, ties=ties.loosened(table.ties, self.context, "a sample")) if sample else table
        return replace(table, rows=mix(bool(node.args.get("only")), [table.rows, *sample], volatile=bool(sample)))

    def _stored(self, node: exp.Table) -> Table:
        if name := self.context.input_of(node.this):
            return _input(name, self.context)
        cte = self.context.visible.behind(node)
        if cte is None or id(cte) not in self.context.ctes:
            raise NotUnderstood(f"the reference to `{node.name}`")
        self.context.unresolved |= self.context.unresolved_in.get(id(cte), set())
        return self.context.ctes[id(cte)]

    def _function(self, node: exp.Expr, scope: Scope) -> Table:
        """Its arguments decide its rows, and so all of its columns."""
        if isinstance(node, exp.Table):
            require_only(node, _TABLE - {"sample"})
        elif isinstance(node, exp.Lateral):
            require_only(node, {"this", "alias", "view", "outer", "ordinality"})
        else:
            require_only(node, {"expressions", "alias", "offset", "explode_array", "joins"})
        call = node if isinstance(node, exp.Unnest) else node.this
        arguments = call.expressions if isinstance(call, exp.Unnest) else [call]
        numbered = node.args.get("ordinality") or call.args.get("offset")
        rows = mix(bool(numbered), traces(self.context, scope, arguments))
        alias = node.args.get("alias") or call.args.get("alias")
        columns = [*(alias.columns if alias else ()), *([numbered] if isinstance(numbered, exp.Identifier) else ())]
        fields = [_field(column, mix(at, [rows]), self.context) for at, column in enumerate(columns)]
        simple = isinstance(call, exp.Unnest | exp.GenerateSeries) and len(fields) == len(arguments) + bool(numbered)
        return Table(fields if simple else [*fields, Field(None, rows, many=True)], rows)


def _is_query(node: exp.Expr) -> bool:
    if isinstance(node, exp.Table | exp.Lateral):
        return isinstance(node.this, exp.Identifier | exp.Subquery)
    return not isinstance(node, exp.Unnest)


def _beside(left: Joined, right: Joined) -> Joined:
    if left is NOTHING or right is NOTHING:
        return right if left is NOTHING else left
    one, other = left.table, right.table
    rows = mix("cross", [one.rows, other.rows])
    table = Table([*one.fields, *other.fields], rows, one.exact and other.exact, one.inputs | other.inputs)
    twice = {
        name: Fields([*left.tables[name].all, *right.tables[name].all]) for name in left.tables.keys() & right.tables
    }
    return Joined(left.tables | right.tables | twice, table)


def _input(name: str, context: Context) -> Table:
    def trace(column: str) -> Trace:
        return Trace(repr((name, column)), frozenset({(name, column)}))

    columns, fold = context.columns.get(name), context.names.fold
    fields = [Field(fold(column), trace(fold(column)), column) for column in columns or ()]
    unknown = [Field(None, trace(ALL), ALL, many=True)] if columns is None else []
    tied = {field: frozenset({Tie(name, field.name or "")}) for field in fields}
    return Table([*fields, *unknown], trace(ROWS), inputs=frozenset({name}), ties=tied)


def _field(name: exp.Expr, trace: Trace, context: Context) -> Field:
    identifier = name.this if isinstance(name, exp.ColumnDef) else name
    return Field(context.names.of(identifier), trace, context.names.spelt(identifier))


def renamed(table: Table, names: Sequence[exp.Expr], context: Context) -> Table:
    """A list of aliases names a table's first columns."""
    fields = table.countable("a list of column aliases")
    first = [_field(name, field.trace, context) for name, field in zip(names, fields, strict=False)]
    return table.with_fields([*first, *fields[len(first) :]])
