"""The entry to the pass."""

from collections import Counter
from collections.abc import Mapping, Sequence

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError

from airflow_provider_sqb.analysis.flows import Lineage, Traits
from airflow_provider_sqb.analysis.lineage.allowed import classify_body
from airflow_provider_sqb.analysis.lineage.context import Context
from airflow_provider_sqb.analysis.lineage.queries import trace_query
from airflow_provider_sqb.analysis.lineage.scope import Fields, Scope
from airflow_provider_sqb.analysis.lineage.traces import Field, NotUnderstood, Table, mix, whole_row
from airflow_provider_sqb.analysis.lineage.wording import Wording
from airflow_provider_sqb.analysis.syntax import Names


def lineage(
    sql: str,
    dialect_name: str,
    inputs_at: Mapping[int, str],
    columns: Mapping[str, Sequence[str] | None],
    traits: Traits,
    *,
    stored: bool = True,
    arguments: Sequence[str] | None = None,
) -> Lineage:
    """`inputs_at` gives the input whose name ends at an offset, and `columns` each input's, or None if unknown.

    `stored` says that the rows go into a table, where their order is lost. With `arguments` it is a
    function's body, which changes as one thing: its columns are folded into its rows.
    """
    dialect = Dialect.get_or_raise(dialect_name)
    whole = arguments is not None
    given = Scope({}, Fields([Field(name, mix(name), name) for name in arguments or ()]))
    try:
        wording = Wording(sql, dialect)
        tree = wording.parsed.tree
        names = Names(traits, wording.parsed.markers)
        if whole and not isinstance(tree, exp.Query | exp.Values):
            tree = exp.Select(expressions=[tree])
        context = Context(sql, wording, names, traits, inputs_at, columns, trace_query, tree if stored else None)
        return _summary(context.query(tree, given if whole else None), context, tree, whole)
    except NotUnderstood as construct:
        return Lineage(opaque=str(construct))
    except SqlglotError:
        return Lineage(opaque="SQL that could not be parsed")
    except RecursionError:
        return Lineage(opaque="very deep nesting")


def _summary(table: Table, context: Context, tree: exp.Expr, whole: bool) -> Lineage:
    uses = Counter(field.name for field in table.fields)
    named = {} if whole else {field.name: field for field in table.fields if field.name and uses[field.name] == 1}
    others = [mix(at, [whole_row([field])]) for at, field in enumerate(table.fields) if field.name not in named]
    return Lineage(
        columns={name: field.trace.flow() for name, field in named.items()},
        rows=context.wording.add_rest(mix("rows", [table.rows, *others])).flow(),
        inputs=frozenset(context.placed),
        complete=table.exact and not others,
        ties={name: tuple(sorted(table.ties[field])) for name, field in named.items() if table.ties.get(field)},
        widened=tuple(sorted(context.widened)),
        spelling={name: field.spelt for name, field in named.items() if field.spelt != name},
        behaviour=classify_body(context, tree) if whole else "scalar",
        unresolved=tuple(sorted(context.unresolved)),
    )
