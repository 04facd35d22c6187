"""Brings a model's old table to where its step writes."""

from collections.abc import Sequence

from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.spans import NOTHING, Spans
from airflow_provider_sqb.plan.work import TableWork, Work
from airflow_provider_sqb.plan.write_scope import AllRows
from airflow_provider_sqb.planning.strategies.operations import (
    Announcement,
    CreateIndexes,
    Describe,
    Execute,
    LookUp,
    Move,
    Operation,
    Publish,
    Replace,
)
from airflow_provider_sqb.planning.strategies.parts.checks import check_rows
from airflow_provider_sqb.planning.strategies.parts.columns import choose_layout, find_axis, find_key
from airflow_provider_sqb.planning.strategies.strategy import TableFacts
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.warehouses.catalog import Kind


def prepare_table(work: Work, table: TableFacts) -> list[Operation]:
    """Return what most writes begin with: drop an unfinished rebuild, check a new key, and bring the old table."""
    operations = drop_shadow(table)
    if table.remaining is not None:  # an earlier batch has done the rest
        return operations
    if isinstance(work, TableWork) and work.new_key and not isinstance(work.write_scope, AllRows):
        key = find_key(work.settings, table.columns)
        operations += check_rows(table.sql, work.settings, work.placement.old_relation, table.known_axis, key)
    return operations + bring_old_table(work, table)


def drop_shadow(table: TableFacts) -> list[Operation]:
    """Drop the table of an unfinished rebuild, if there is one."""
    if table.shadow is None:
        return []
    return [Execute(table.sql.drop("table", table.shadow.relation))]


def bring_old_table(work: Work, table: TableFacts) -> list[Operation]:
    """Copy or move the model's old relation to where the step writes, unless it is there already."""
    placement = work.placement
    if placement.copies_from:
        return copy_table(work, table, placement.copies_from, replaced=NOTHING)
    if placement.moves_from and placement.found:
        return _move(table, Move(placement.found, placement.moves_from, placement.relation))
    return []


def _move(table: TableFacts, move: Move) -> list[Operation]:
    def clear_the_way(in_the_way: Kind | None) -> list[Operation]:
        return [Execute(table.sql.drop(in_the_way, move.new))] if in_the_way else []

    announcement = Announcement(NOTHING, atomic=False, moves_from=move.old)
    return [Publish(announcement, [LookUp(move.new, clear_the_way, assumed=None), move])]


def copy_table(work: Work, table: TableFacts, source: Relation, *, replaced: Spans | None) -> list[Operation]:
    """Make the model's relation hold another table's rows. `replaced` is what that changes for the model's readers."""
    sql = table.sql
    settings = work.settings
    # A table that is not a version takes the place of the view that showed one.
    assumed: Kind | None = None if work.placement.pointer else "view"

    def copy(layout: Axis | None) -> Operation:
        def replace(found: Kind | None) -> list[Operation]:
            announcement = Announcement(replaced, atomic=sql.gap_in_replace("table", found, True) is None)
            return [Publish(announcement, [Replace("table", work.relation, sql.all_of(source), found, layout)])]

        return LookUp(work.relation, replace, assumed)

    def copy_incremental(columns: tuple[Column, ...]) -> list[Operation]:
        axis = find_axis(settings, columns, table)
        return [copy(choose_layout(settings, axis, table)), index_table(work, axis, columns)]

    if settings.keeps_rows:
        return [Describe(source, copy_incremental, assumed=table.columns)]
    return [copy(None)]


def index_table(work: Work, axis: Axis, columns: Sequence[Column]) -> CreateIndexes:
    """Index an incremental model's new table for the writes to come: by its axis, and by its key."""
    keys = [[axis.column]]
    if key := find_key(work.settings, columns):
        keys.append(key)
    return CreateIndexes(work.relation, keys)
