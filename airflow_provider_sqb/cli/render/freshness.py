"""Where each source stands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from airflow_provider_sqb.cli.output import Output
from airflow_provider_sqb.cli.render.errors import show_problem
from airflow_provider_sqb.cli.render.table import Row, show_table
from airflow_provider_sqb.cli.render.words import duration
from airflow_provider_sqb.wording import some

if TYPE_CHECKING:
    from airflow_provider_sqb.planning.staleness.freshness import SourceStatus

STYLES = {"current": "green", "failed": "bold red"}
MOST_SHOWN = 6


def show_freshness(output: Output, sources: Sequence[SourceStatus]) -> None:
    show_table(output.out, ("Source", "State", "Snapshot", "Took", "Behind"), map(_row, sources), numbers={"Took"})
    for source in sources:
        if source.error:
            show_problem(output.err, f"`{source.name}` cannot be observed: {source.error}")


def _row(source: SourceStatus) -> Row:
    behind = some(source.readers, MOST_SHOWN)
    behind += f" at {some(source.partitions, MOST_SHOWN)}" if source.partitions else ""
    state = Text(source.state, STYLES.get(source.state, "yellow"))
    return Text(source.name, "magenta"), state, source.method, duration(source.seconds), behind
