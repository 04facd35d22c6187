"""Keeps the tests from waiting for the disk, and from competing for cores."""

import os
import shutil
from pathlib import Path
from typing import Any

import duckdb
import pytest

MEMORY = Path("/dev/shm")
LEAST_FREE_BYTES = 2 << 30
SMALL_DUCKDB = {"threads": "1", "default_block_size": "16384"}
"""The tests' tables have a few rows. More threads only spin, and blocks of 256 KB make each file megabytes large."""


def find_memory_folder() -> Path | None:
    """Returns a folder where `fsync` costs nothing, if one has room and lets programs run, and TMPDIR is not set."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK):
        return None
    if os.statvfs(MEMORY).f_flag & os.ST_NOEXEC or shutil.disk_usage(MEMORY).free < LEAST_FREE_BYTES:
        return None
    return MEMORY


def shrink_duckdb(patch: pytest.MonkeyPatch) -> None:
    """Makes `SMALL_DUCKDB` the default in this process. The processes that tests start keep DuckDB's own defaults."""
    connect = duckdb.connect

    def connect_small(*arguments: Any, config: dict[str, Any] | None = None, **options: Any) -> Any:
        return connect(*arguments, config=SMALL_DUCKDB | (config or {}), **options)

    patch.setattr(duckdb, "connect", connect_small)
