"""Warehouses for every test, and an environment that keeps tests away from the user's own files."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from support import postgres


def pytest_configure(config: pytest.Config) -> None:
    """Runs before collection, since Airflow reads its home and settings when it is first imported."""
    folder = tempfile.TemporaryDirectory(prefix="sqb-tests-", ignore_cleanup_errors=True)
    patch = pytest.MonkeyPatch()
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)
    for name in list(os.environ):
        if name.startswith(("AIRFLOW_", "SQB_")) or name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
            patch.delenv(name)
    patch.setenv("AIRFLOW_HOME", str(Path(folder.name, "airflow")))
    patch.setenv("XDG_CACHE_HOME", str(Path(folder.name, "cache")))
    patch.setenv("AIRFLOW__CORE__LOAD_EXAMPLES", "False")
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    patch.setenv("DO_NOT_TRACK", "1")


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[str]:
    """The administrator's URL of a server that lives as long as the test session."""
    binaries = postgres.find_binaries()
    if binaries is None:
        if os.environ.get("CI") == "true":
            pytest.fail(postgres.MISSING, pytrace=False)
        pytest.skip(postgres.MISSING)
    with postgres.server(binaries) as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server: str) -> Iterator[str]:
    """An empty PostgreSQL database."""
    with postgres.database(postgres_server) as url:
        yield url


@pytest.fixture
def duckdb_url(tmp_path: Path) -> str:
    """A DuckDB file that does not exist yet."""
    return f"duckdb:///{tmp_path / 'warehouse.duckdb'}"


@pytest.fixture(params=["duckdb", "postgres"])
def warehouse_url(request: pytest.FixtureRequest) -> str:
    """An empty warehouse, once for each engine."""
    return request.getfixturevalue(f"{request.param}_url")
