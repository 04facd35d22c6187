"""The kinds of history. A seed means one history in each."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from properties import history, play
from properties.events import Event
from properties.partitions import history as partitions_history
from properties.partitions import play as partitions_play


class Family(NamedTuple):
    history: Callable[[int], list[Event]]
    play: Callable[[Sequence[Event], Path], Counter]


FAMILIES = {
    "columns": Family(history.history, play.play),
    "partitions": Family(partitions_history.history, partitions_play.play),
}
