"""A walk over edges. Airflow's own starts from a single task, and networkx is too slow to import in a parse."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def find_reachable(start: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    """Returns `start` and all that it leads to."""
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(neighbours(pending.pop())) - reached
        reached |= new
        pending.extend(new)
    return reached
