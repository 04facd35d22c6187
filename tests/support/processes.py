"""Processes that start at once, for tests that kill them."""

import io
import multiprocessing
import os
import sys
from pathlib import Path

PRELOADED = [
    "airflow_provider_sqb.execution.runner",
    "airflow_provider_sqb.planning.planner",
    "airflow_provider_sqb.warehouses.engines.duckdb.warehouse",
    "airflow_provider_sqb.warehouses.engines.postgres.warehouse",
    "airflow_provider_sqb.workspace",
    "duckdb_sqlalchemy",
    "psycopg",
    "pytest",
    "sqlalchemy.dialects.sqlite",
    "sqlglot",
]
"""Importing these is most of what a new interpreter would do. A name that is missing costs only time."""


def run_script(script: str, cwd: Path, stdin: bytes = b"") -> int | None:
    """Runs Python code in a process of its own, and returns its exit code, which is negative after a signal.

    The process is forked from a server that has opened no warehouse, so it shares no connection with the test.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    process = context.Process(target=_execute, args=(script, cwd, stdin, dict(os.environ)))
    process.start()
    try:
        process.join()
    finally:
        process.kill()
    return process.exitcode


def _execute(script: str, cwd: Path, stdin: bytes, environment: dict[str, str]) -> None:
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.stdin = io.TextIOWrapper(io.BytesIO(stdin), encoding="utf-8")
    exec(script, {"__name__": "__main__"})
