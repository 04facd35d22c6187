"""How an environment differs from prod, model by model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from airflow_provider_sqb.cli.output import Screen
from airflow_provider_sqb.cli.render.table import show_table
from airflow_provider_sqb.reports.phrases import column_change, printable, samples, tally
from airflow_provider_sqb.wording import some

if TYPE_CHECKING:
    from airflow_provider_sqb.execution.environments.diff import Diff, ModelDiff
    from airflow_provider_sqb.warehouses.comparing import RowDiff

STATE_STYLES = {"added": "green", "removed": "red", "changed": "yellow", "same": "dim"}


def show_diff(screen: Screen, diff: Diff) -> None:
    screen.say((f"{diff.environment} against prod: {tally(diff)}", "bold"))
    for model in diff.models:
        screen.line()
        _show_model(screen, model)


def _show_model(screen: Screen, model: ModelDiff) -> None:
    screen.say((model.name, "bold cyan"), "  ", (model.state, STATE_STYLES[model.state]))
    for note in model.notes:
        screen.say("  ", (note, "yellow"))
    for column in model.columns:
        screen.say("  ", (f"column {printable(column.name)}: ", "dim"), column_change(column))
    if model.rows is not None:
        _show_rows(screen, model.rows)


def _show_rows(screen: Screen, rows: RowDiff) -> None:
    counts = f"{rows.before:,} -> {rows.after:,}, {rows.added:,} added, {rows.removed:,} removed"
    changed = f", {rows.changed:,} changed (by {', '.join(rows.key)})" if rows.key else " (as whole rows)"
    screen.say("  ", ("rows: ", "dim"), counts + changed)
    if rows.changed_by_column:
        columns = [f"{printable(name)} ({size:,})" for name, size in rows.changed_by_column.items()]
        screen.say("  ", ("changed in: ", "dim"), some(columns))
    for headers, table in samples(rows):
        screen.line()
        cells = ([Text("NULL", "dim") if cell is None else printable(cell) for cell in row] for row in table)
        show_table(screen, list(map(printable, headers)), cells)
