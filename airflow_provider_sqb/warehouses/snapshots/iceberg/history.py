"""A table's commits. Iceberg calls them snapshots, a word that is taken here."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

from msgspec import Struct


class Commit(Struct, frozen=True):
    id: int
    parent: int | None
    """It may have expired."""
    operation: str
    added_rows: int
    added_files: int
    removed_files: int
    adds_deletes: bool
    """Whether it may have written delete files, which hide rows of the data files."""
    has_deletes: bool
    """Whether the table may hold any after it."""
    keeps_rows: bool
    """Whether it is known to have changed no row, like a compaction."""

    @classmethod
    def of(cls, commit_id: int, parent: int | None, operation: str | None, summary: Mapping[str, str]) -> Self:
        """Writers may leave the counts out of a summary. Then the worst is assumed."""

        def count(key: str) -> int:
            return int(summary.get(key, 0))

        counted = "total-data-files" in summary and "total-delete-files" in summary
        added = count("added-data-files") + count("added-delete-files")
        removed = count("deleted-data-files") + count("removed-delete-files")
        return cls(
            id=commit_id,
            parent=parent,
            operation=operation or "",
            added_rows=count("added-records"),
            added_files=added,
            removed_files=removed,
            adds_deletes=operation not in ("append", "replace") and (count("added-delete-files") > 0 or not counted),
            has_deletes=not counted or count("total-delete-files") > 0,
            keeps_rows=operation == "replace" or (counted and not added and not removed),
        )


History = Mapping[int, Commit]


class Path(NamedTuple):
    """From one commit to another. Both lists have the newest first."""

    undone: list[Commit]
    """What a rollback left behind."""
    made: list[Commit]

    @property
    def writes(self) -> list[Commit]:
        return [commit for commit in (*self.undone, *self.made) if not commit.keeps_rows]

    @property
    def only_appends(self) -> bool:
        """Compactions apart."""
        return not self.undone and all(commit.operation == "append" for commit in self.writes)


def path(history: History, start: int | None, end: int | None) -> Path | None:
    """None if no ancestor joins them: the table was replaced, or commits between them have expired."""
    before, after = list(_ancestry(history, start)), list(_ancestry(history, end))
    depths = {commit: depth for depth, commit in enumerate(before)}
    for depth, commit in enumerate(after):
        if commit in depths:
            return Path([history[each] for each in before[: depths[commit]]], [history[each] for each in after[:depth]])
    return None


def origin(history: History, head: int | None, known: Mapping[int | None, int | None]) -> int | None:
    """The commit that gave the table its rows. `known` has that of commits seen earlier, which may have expired."""
    found = head
    for found in _ancestry(history, head):
        if found in known:
            return known[found]
        if found in history and not history[found].keeps_rows:
            break
    return found


def _ancestry(history: History, commit: int | None) -> Iterator[int]:
    """The last one may have expired."""
    while commit is not None:
        yield commit
        commit = history[commit].parent if commit in history else None
