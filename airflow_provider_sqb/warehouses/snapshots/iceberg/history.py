"""A table's commits. Iceberg calls them snapshots, a word that is taken here."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

from msgspec import Struct


class Commit(Struct, frozen=True):
    """One commit, and what its summary says that it did."""

    id: int
    parent: int | None
    """The commit before this one, which may have expired."""
    operation: str
    added_rows: int
    added_files: int
    removed_files: int
    adds_deletes: bool
    """Whether it may have written delete files, which hide rows of the data files."""
    has_deletes: bool
    """Whether the table may hold any delete files after it."""
    keeps_rows: bool
    """Whether it is known to have changed no row, like a compaction."""

    @classmethod
    def from_summary(
        cls, commit_id: int, parent: int | None, operation: str | None, summary: Mapping[str, str]
    ) -> Self:
        """Read a commit from its summary. Writers may leave the counts out, and then the worst is assumed."""

        def count(key: str) -> int:
            return int(summary.get(key, 0))

        has_counts = "total-data-files" in summary and "total-delete-files" in summary
        added_files = count("added-data-files") + count("added-delete-files")
        removed_files = count("deleted-data-files") + count("removed-delete-files")
        may_delete = operation not in ("append", "replace")
        is_empty = has_counts and not added_files and not removed_files
        return cls(
            id=commit_id,
            parent=parent,
            operation=operation or "",
            added_rows=count("added-records"),
            added_files=added_files,
            removed_files=removed_files,
            adds_deletes=may_delete and (not has_counts or count("added-delete-files") > 0),
            has_deletes=not has_counts or count("total-delete-files") > 0,
            keeps_rows=operation == "replace" or is_empty,
        )


History = Mapping[int, Commit]
"""The commits that have not expired, by id."""


class Path(NamedTuple):
    """The commits that lead from one state of a table to another. Both lists have the newest first."""

    undone: list[Commit]
    """The commits that a rollback left behind."""
    made: list[Commit]

    @property
    def writes(self) -> list[Commit]:
        """The commits, undone or made, that may have changed rows."""
        return [commit for commit in (*self.undone, *self.made) if not commit.keeps_rows]

    @property
    def only_appends(self) -> bool:
        """Whether nothing was undone and every commit is an append, compactions apart."""
        return not self.undone and all(commit.operation == "append" for commit in self.writes)


def find_path(history: History, start: int | None, end: int | None) -> Path | None:
    """Find the path from one commit to another, through their nearest common ancestor.

    Return None if they have none: the table was replaced, or commits between them have expired.
    """
    start_ancestry = list(_walk_ancestry(history, start))
    end_ancestry = list(_walk_ancestry(history, end))
    start_depths = {commit_id: depth for depth, commit_id in enumerate(start_ancestry)}
    for end_depth, ancestor in enumerate(end_ancestry):
        if ancestor in start_depths:
            undone = [history[commit_id] for commit_id in start_ancestry[: start_depths[ancestor]]]
            made = [history[commit_id] for commit_id in end_ancestry[:end_depth]]
            return Path(undone, made)
    return None


def find_origin(history: History, head: int | None, known: Mapping[int | None, int | None]) -> int | None:
    """Find the commit that gave the table the rows that it has at `head`.

    `known` has the origins of commits that were seen earlier, and may have expired since.
    """
    origin = head
    for origin in _walk_ancestry(history, head):
        if origin in known:
            return known[origin]
        if origin in history and not history[origin].keeps_rows:
            break
    return origin


def _walk_ancestry(history: History, commit_id: int | None) -> Iterator[int]:
    """Yield the ids of a commit and of its ancestors, newest first. The last one may have expired."""
    while commit_id is not None:
        yield commit_id
        if commit_id not in history:
            return
        commit_id = history[commit_id].parent
