"""Adds to the player what only partitioned models need: restatements, and a count of partitions."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import duckdb
import psycopg

from airflow_provider_sqb.plan.request import Restatement
from properties import play as plain
from properties.databases import Databases
from properties.events import Event, Restate, Run
from properties.partitions.tally import tally
from properties.scratch import Contents, read


def play(events: Sequence[Event], folder: Path) -> Counter:
    return plain.play(events, folder, _Player)


def play_on_postgres(databases: Databases, events: Sequence[Event], folder: Path) -> Counter:
    return plain.play_on_postgres(databases, events, folder, _Player)


class _Player(plain.Player):
    def play(self, event: Event) -> None:
        if isinstance(event, Restate):
            self._restate(event)
        else:
            super().play(event)

    def _restate(self, event: Restate) -> None:
        self.db.execute(event.damage)
        if event.spreads:
            self._run(Run({"select": (f"{event.damaged}+",), "exclude": (event.damaged,), "full_refresh": True}))
        request = self.workspace().restating(Restatement(**event.scope))
        self._run(
            Run({"select": request.select, "restate": request.restate}, stop_after=0 if event.left_pending else None)
        )
        self.settled = None
        kind = "model" if event.damaged in event.scope["models"] else "source"
        self.counts[f"restate: a {kind}{', left pending' if event.left_pending else ''}"] += 1

    def _run(self, run: Run) -> list[str]:
        """Counts the partitions of a whole run's steps, but for first builds."""
        grains = {name: dict(model.settings)["grain"] for name, model in self.models.items() if model.settings}
        before = {name: self._holds(name) for name in grains} if run.is_whole else {}
        built = super()._run(run)
        for step in self.plan.models:
            if before.get(step.name) and step.reason != "first_run":
                self.counts += tally(step, grains[step.name], before[step.name], self.expected[step.name])
        return built

    def _holds(self, name: str) -> Contents | None:
        try:
            return read(self.db, f"analytics.{name}")
        except (duckdb.CatalogException, duckdb.BinderException, psycopg.errors.UndefinedTable):
            return None
