"""What the sensor and the trigger both wait for."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import repeat
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from msgspec import Struct

from airflow_provider_sqb.dag_building.layout import filled_by
from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.project.environments import PROD
from airflow_provider_sqb.task_runtime.selection import Selectors, request, selectors

if TYPE_CHECKING:
    from airflow_provider_sqb.planning.staleness.freshness import SourceStatus
    from airflow_provider_sqb.workspace import Workspace

Require = Literal["any", "all"]
Duration = float | timedelta
Tokens = Mapping[str, str | None]

_SETTLE_ROUNDS = 10


class WatchResult(Struct, frozen=True):
    """The sources at one moment."""

    statuses: tuple[SourceStatus, ...]

    @property
    def tokens(self) -> Tokens:
        return {status.name: status.token for status in self.statuses}

    @property
    def observable(self) -> list[SourceStatus]:
        """The others count as moved in every plan, which is nothing to wait for."""
        return [status for status in self.statuses if status.state != "unobservable"]

    @property
    def problems(self) -> list[str]:
        return [
            f"`{status.name}` cannot be observed, so it does not count as moved. {status.error or ''}".strip()
            for status in self.statuses
            if status.state in ("failed", "unobservable")
        ]

    def moved(self, announced: Tokens) -> list[SourceStatus]:
        """The sources that a model has yet to consume, but for the changes already announced."""
        moved = (status for status in self.statuses if status.state == "moved")
        return [status for status in moved if (status.name, status.token) not in announced.items()]

    def report(self, announced: Tokens) -> dict[str, Any]:
        return {
            status.name: {"token": status.token, "partitions": list(status.partitions), "readers": list(status.readers)}
            for status in self.moved(announced)
        }


class Watch(Struct, frozen=True, kw_only=True):
    sources: tuple[str, ...]
    select: tuple[str, ...]
    exclude: tuple[str, ...]
    require: Require
    settle: float
    settle_limit: float

    @classmethod
    def of(
        cls,
        sources: Selectors,
        select: Selectors,
        exclude: Selectors,
        require: Require,
        settle: Duration,
        settle_limit: Duration | None,
    ) -> Self:
        if require not in get_args(Require):
            raise UsageError(f"`{require}` is not a value of `require`. Use one of: {', '.join(get_args(Require))}.")
        quiet = seconds("settle", settle)
        limit = quiet * _SETTLE_ROUNDS if settle_limit is None else seconds("settle_limit", settle_limit)
        if limit < quiet:
            raise UsageError("`settle_limit` is shorter than `settle`. Raise it, or leave it out.")
        return cls(
            sources=selectors(sources),
            select=selectors(select),
            exclude=selectors(exclude),
            require=require,
            settle=quiet,
            settle_limit=limit,
        )

    def look(self, workspace: Workspace) -> WatchResult:
        """It blocks, and has released the warehouse when it returns."""
        wanted = request("auto", self.select, self.exclude)
        statuses, own = workspace.freshness(self.sources, wanted, remember=True), self._loaded(workspace)
        result = WatchResult(tuple(status for status in statuses if status.name.lower() not in own))
        if statuses and not result.statuses:
            raise UsageError("There is no source to wait for: the run's own loaders fill them. Use a `schedule`.")
        if not result.observable:
            raise UsageError("There is no source to wait for: these models read none that can be observed.")
        return result

    def _loaded(self, workspace: Workspace) -> set[str]:
        """The sources that the run itself fills. To wait for them is to wait for ever, or to start run after run."""
        graph = workspace.graph
        selected = graph.select(self.select, self.exclude) if workspace.environment == PROD else ()
        return {source.lower() for source in filled_by(graph, selected).values()}

    def is_met(self, result: WatchResult, announced: Tokens) -> bool:
        return len(result.moved(announced)) >= (len(result.observable) if self.require == "all" else 1)

    def pauses(self) -> Iterator[float]:
        """The waits between looks, until two agree. They end, so that a steady stream of rows is refreshed too."""
        return repeat(self.settle, round(self.settle_limit / self.settle) if self.settle else 0)


def seconds(name: str, value: Duration) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not 0 <= number < math.inf:
        raise UsageError(f"`{name}` cannot be {value!r}. Give seconds, 0 or more, or a timedelta.")
    return float(number)
