"""The statements that a plan shows, for those who run its SQL elsewhere. They need no look at the warehouse."""

from dataclasses import dataclass, replace

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import Diagnostic, ProjectError, SqbError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.plan.plan import Sql
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.planning.inputs.columns import Shape
from airflow_provider_sqb.planning.strategies.queries import cursor_cap, cursor_clear, cursor_range, whole_query
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.state.axes import ModelMismatchError, axis_with
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.sql.narrowing import CursorRange, partition_query
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.sql.upsert import Upsert


@dataclass(frozen=True)
class Table:
    """What is known of the relation that a step writes."""

    axis: Axis | None = None
    columns: Shape = None
    """Those that the query gives."""
    reshaped: bool = False
    empty: bool | None = False
    """None if it is not known."""
    guessed: bool = False
    """The kind of the axis is a guess, by which no table may be laid out."""
    had: Shape = None
    """Given if the statements are to fit the table's columns to the query's."""


def by_hand(work: Work, table: Table, sql: Statements) -> tuple[Sql | None, str | None]:
    """Also what a reader could see in the middle of them, if they are not atomic. A seed needs a query of its rows."""
    if work.definition.code and not work.ready:
        return None, None if work.is_action else sql.gap_in_replace(work.kind, work.found, True)
    write_scope, gap = work.write_scope, None
    statements = list(sql.move(work.found or "table", work.moves_from, work.relation) if work.moves_from else ())
    moved = "it is copied before the old one is dropped" if len(statements) > 1 and not sql.transactional else None
    layout = table.axis if work.definition.settings.partitioned and not table.guessed else None
    if work.copies_from:
        copied = sql.all_of(work.copies_from)
        statements += sql.replace("table", work.relation, copied, None if work.pointer else "view", True, layout)
    if signature := work.definition.signature:
        statements += [_function(work, signature, sql)] if sql.stores_functions else []
    elif write_scope.anew and not work.ready:
        gap = sql.gap_in_replace(work.kind, work.found, table.reshaped)
        if not work.query:
            return None, gap
        query = _whole(work, table.axis, sql)
        statements += sql.replace(work.kind, work.relation, query, work.found, table.reshaped, layout)
    elif table.axis and write_scope.mode != "nothing" and not work.ready:
        query, upsert = _partial_write(work, table.axis, table, sql)
        fitting, upsert = _fitted(work, table, upsert, layout, sql)
        statements += [sql.stage(upsert.stage, query), *fitting, *sql.upsert(upsert), sql.drop("table", upsert.stage)]
        changing = "its columns change before its rows do" if fitting and not sql.transactional else None
        gap = sql.gap_in_upsert(upsert) or changing
    if write_scope.mode != "nothing":
        before, after = ([hook.sql for hook in hooks if hook.sql] for hooks in work.hooks)
        statements = [*before, *statements, *after]
    if work.pointer:
        statements += sql.replace("view", work.pointer, sql.all_of(work.relation), work.pointer_found, table.reshaped)
    return Sql(sql.dialect, tuple(statements), not (gap or moved)), gap or moved


def _function(work: Work, signature: Signature, sql: Statements) -> str:
    from airflow_provider_sqb.compiler.translation import translated

    try:
        return sql.create_function(work.relation, translated(signature, work.definition.dialect, sql), work.query)
    except SqbError as error:
        raise ProjectError([Diagnostic(work.path, work.line, str(error))]) from None


def _whole(work: Work, axis: Axis | None, sql: Statements) -> str:
    settings = work.definition.settings
    if not settings.ordered_by:
        return work.query
    guess = axis_with(settings, settings.ordered_by, "number" if (settings.grain or "").isdigit() else "timestamp")
    return whole_query(sql, work, axis or guess)


def _partial_write(work: Work, axis: Axis, table: Table, sql: Statements) -> tuple[str, Upsert]:
    settings, write_scope, stage = work.definition.settings, work.write_scope, sql.stage_for(work.relation)
    column, staged, columns = sql.name(axis.column), sql.relation(stage), table.columns
    spelt = {name.lower(): name for name in columns or ()}
    key = [name if name in spelt.values() else spelt.get(name.lower(), name) for name in settings.key]
    if write_scope.mode != "cursor":
        spans = ~write_scope.keeps if write_scope.mode == "whole" else write_scope.spans
        clear = ranges.within(sql, axis, spans)
        if write_scope.keeps_older:
            clear = f"({clear}) AND ({column} >= (SELECT min({column}) FROM {staged}) OR {column} IS NULL)"
        layout = axis if settings.partitioned and not table.guessed else None
        upsert = Upsert(work.relation, stage, columns, key, clear=clear, axis=layout)
        return partition_query(sql, work.query, axis, spans), upsert
    high = None if table.empty else f"(SELECT max({column}) FROM {sql.relation(work.relation)})"
    taken = cursor_range(sql, work, axis, high, cursor_cap(sql, work))
    taken = _FromAnyTable(**vars(taken)) if table.empty is None else taken
    cleared = cursor_clear(taken, work, f"EXISTS (SELECT 1 FROM {staged} WHERE {column} IS NULL)")
    merge = settings.incremental_strategy == "merge"
    return taken.query(work.query), Upsert(work.relation, stage, columns, key, clear=cleared, merge=merge)


class _FromAnyTable(CursorRange):
    """The table may turn out to have no highest value. Then it takes what a first build would."""

    @property
    def _first(self) -> CursorRange:
        return CursorRange(self.sql, self.axis, self.cap, keeps=self.keeps)

    def test(self, *, new: bool = True) -> str:
        usual = super().test(new=new)
        return f"({usual}) OR ({self.high} IS NULL AND {self._first.test()})" if new else usual

    def _bounds(self) -> dict[str, str]:
        bounds, first = super()._bounds(), self._first._bounds()
        return bounds | {name: f"coalesce({bounds[name]}, {first[name]})" for name in ("cursor_start", "start_ds")}


def _fitted(work: Work, table: Table, upsert: Upsert, layout: Axis | None, sql: Statements) -> tuple[list[str], Upsert]:
    """Follows `on_schema_change`, as far as names tell. The rows are staged by then."""
    if not (table.had and table.columns):
        return [], upsert
    old, new = ({name.lower(): name for name in names} for names in (table.had, table.columns))
    added, removed = [new[name] for name in new if name not in old], [old[name] for name in old if name not in new]
    policy = work.definition.settings.on_schema_change
    if policy == "fail" and (added or removed):
        changed = ", ".join((*added, *removed))
        raise ModelMismatchError(
            f"Its columns changed ({changed}) under `on_schema_change fail`. Refresh it fully, or change that key."
        )
    if policy == "ignore":
        return [], replace(upsert, columns=[name for name in table.columns if name not in added], others=removed)
    widening = _widened(upsert, added, layout, sql) if added else []
    if policy == "sync_all_columns":
        return [*widening, *sql.alter(upsert.table, (), [Column(name, "") for name in removed], ())], upsert
    return widening, replace(upsert, others=removed)


def _widened(upsert: Upsert, added: list[str], layout: Axis | None, sql: Statements) -> list[str]:
    """ALTER would need the new columns' types, so the table is copied, with those of the staged rows."""
    copy = Relation(upsert.table.schema, f"sqb_wide_{digest(upsert.table)}")
    columns = ", ".join(f"sqb_new.{sql.name(name)}" for name in added)
    blank = f"(SELECT * FROM {sql.relation(upsert.stage)} LIMIT 0)"
    rows = (
        f"SELECT sqb_old.*, {columns} FROM {sql.relation(upsert.table)} AS sqb_old LEFT JOIN {blank} AS sqb_new ON TRUE"
    )
    return [
        sql.create("table", copy, rows),
        *sql.replace("table", upsert.table, f"SELECT * FROM {sql.relation(copy)}", "table", True, layout),
        sql.drop("table", copy),
    ]
