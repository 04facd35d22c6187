"""What running a plan reports."""

from typing import Literal

from msgspec import Struct

from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.planning.plan import Step

Status = Literal["built", "already_done", "failed", "blocked"]


class Outcome(Struct, frozen=True):
    """How one step ended. A blocked step did not run, because one upstream failed."""

    name: str
    status: Status
    rows: int | None = None
    seconds: float = 0
    error: SqbError | None = None


class RunResult(Struct, frozen=True):
    outcomes: tuple[Outcome, ...]
    """One for each step, in the plan's order."""

    @property
    def errors(self) -> list[SqbError]:
        return [outcome.error for outcome in self.outcomes if outcome.error]

    @property
    def exit_code(self) -> int:
        """0 on success. A real failure outranks a step whose state moved."""
        return min((error.exit_code for error in self.errors), default=0)


class Listener:
    """Hears how a run goes. Calls may come from any of its threads."""

    def started(self, step: Step) -> None:
        """The step is about to take its lock."""

    def statement(self, step: Step, sql: str) -> None:
        """The step is about to run a statement that writes."""

    def batch(self, step: Step, done: int, total: int) -> None:
        """One of a step's several batches has committed."""

    def finished(self, step: Step, outcome: Outcome) -> None:
        """The step has ended, or is blocked."""
