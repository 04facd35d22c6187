"""The kinds of history. A seed means one history in each, on each engine."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from properties import databases, history, play
from properties.events import Event
from properties.hazards import history as hazards_history
from properties.hazards import play as hazards_play
from properties.partitions import history as partitions_history
from properties.partitions import play as partitions_play

Play = Callable[[Sequence[Event], Path], Counter]
ENGINES = {"columns": ("duckdb",), "partitions": ("duckdb", "postgres"), "hazards": ("duckdb", "postgres")}
"""The engines whose SQL each family writes."""


def draw_history(family: str, engine: str, seed: int) -> list[Event]:
    if family == "hazards":
        return hazards_history.history(seed, engine)
    if family == "partitions":
        return partitions_history.history(seed, engine)
    return history.history(seed)


@contextmanager
def open_player(family: str, folder: Path, server_url: str | None = None) -> Iterator[Play]:
    """Gives a function that plays the family's histories: on the PostgreSQL server if there is one, else on DuckDB."""
    if family == "columns":
        yield play.play
    elif server_url:
        with databases.open_postgres(server_url) as opened:
            yield partial(hazards_play.play if family == "hazards" else partitions_play.play_on_postgres, opened)
    elif family == "partitions":
        yield partitions_play.play
    else:
        with tempfile.TemporaryDirectory(dir=folder) as own, databases.open_duckdb(Path(own)) as opened:
            yield partial(hazards_play.play, opened)
