"""Snapshots from a Delta table's history: its latest commit that may have changed rows."""

from collections.abc import Sequence
from typing import NamedTuple

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.warehouses.catalog import Entry
from airflow_provider_sqb.warehouses.snapshot import Snapshot
from airflow_provider_sqb.warehouses.sql.statements import Statements
from airflow_provider_sqb.warehouses.transaction import Transaction

_RECENT = 20
_UPKEEP = {
    "OPTIMIZE",
    "REORG",
    "VACUUM START",
    "VACUUM END",
    "COMPUTE STATS",
    "CLUSTER BY",
    "SET TBLPROPERTIES",
    "UNSET TBLPROPERTIES",
    "ADD CONSTRAINT",
    "DROP CONSTRAINT",
    "UPGRADE PROTOCOL",
}
"""Any other operation counts as a change, known or not."""


class _Commit(NamedTuple):
    version: int
    time: str
    operation: str


def latest(tx: Transaction, sql: Statements, entry: Entry, last: Snapshot | None) -> Snapshot:
    query = f"DESCRIBE HISTORY {sql.relation(entry.relation)}"
    commits = _commits(tx, f"{query} LIMIT {_RECENT}")
    if len(commits) == _RECENT and _token(commits) is None:
        commits = _commits(tx, query)
    token = _token(commits) or _unmoved(commits, last) or digest(commits[0])
    return Snapshot(token, entry.columns, version=str(commits[0].version))


def _commits(tx: Transaction, query: str) -> list[_Commit]:
    """The newest comes first."""
    return [_Commit(row[0], str(row[1]), row[4]) for row in tx.rows(query)]


def _token(commits: Sequence[_Commit]) -> str | None:
    """With the time, since a table that is dropped and made again counts from 0."""
    return next((digest(commit) for commit in commits if commit.operation not in _UPKEEP), None)


def _unmoved(commits: Sequence[_Commit], last: Snapshot | None) -> str | None:
    """Its last change has expired from the history. What is left may still reach back to the last look."""
    if last and last.version and commits[-1].version - 1 <= int(last.version) <= commits[0].version:
        return last.token
    return None
