"""Warehouses for every test, and an environment that keeps tests away from the user's own files."""

import gc
import os
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

import pytest

from support import machine, postgres, trino
from support.cli import Folder, Sqb
from support.site import SOURCES, Site
from support.sketch import Sketch

pytest_plugins = ["support.dag_runs"]


def pytest_configure(config: pytest.Config) -> None:
    """Runs before collection, since Airflow reads its home and settings when it is first imported."""
    folder = tempfile.TemporaryDirectory(
        prefix="sqb-tests-", dir=machine.find_memory_folder(), ignore_cleanup_errors=True
    )
    patch = pytest.MonkeyPatch()
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)
    for name in list(os.environ):
        if name.startswith(("AIRFLOW_", "SQB_", "OPENLINEAGE")) or name in (
            "FORCE_COLOR",
            "TTY_COMPATIBLE",
            "TTY_INTERACTIVE",
        ):
            patch.delenv(name)
    machine.shrink_duckdb(patch)
    patch.setenv("PYTEST_DEBUG_TEMPROOT", folder.name)  # To keep the tests' files afterwards, pass --basetemp.
    patch.setenv("AIRFLOW_HOME", str(Path(folder.name, "airflow")))
    patch.setenv("TRINO_PREFIX", str(trino.PREFIX))  # Workers inherit the cache folder that is set next.
    patch.setenv("XDG_CACHE_HOME", str(Path(folder.name, "cache")))
    patch.setenv("AIRFLOW__CORE__LOAD_EXAMPLES", "False")
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    patch.setenv("DO_NOT_TRACK", "1")
    patch.setenv("OPENLINEAGE_DISABLED", "true")


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups.
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Sends every test that uses Trino, by a fixture or by the parameter "trino", to one worker and so one server.

    Likewise those that use Airflow's database, which each worker would have to migrate. A test that is marked
    `any_engine` is `thorough` on each engine but DuckDB.
    """
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else []
        if item.get_closest_marker("any_engine") and item.callspec.params["warehouse_url"] != "duckdb":
            item.add_marker(pytest.mark.thorough)
        if "trino_server" in item.fixturenames or any(isinstance(p, str) and p == "trino" for p in parameters):
            item.add_marker(pytest.mark.xdist_group("trino"))
        elif "airflow_home" in item.fixturenames and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("airflow"))


def pytest_collection_finish() -> None:
    """Spares the garbage collector from walking every imported module again and again."""
    gc.freeze()


def _missing(reason: str) -> NoReturn:
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[str]:
    """The administrator's URL of a server that lives as long as the test session."""
    binaries = postgres.find_binaries()
    if binaries is None:
        _missing(postgres.MISSING)
    with postgres.server(binaries) as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server: str) -> Iterator[str]:
    """An empty PostgreSQL database."""
    with postgres.database(postgres_server) as url:
        yield url


@pytest.fixture(scope="session")
def trino_server() -> Iterator[str]:
    """The URL of a server that lives as long as the test session, or of the running one that TRINO_URL names."""
    if running := os.environ.get("TRINO_URL"):
        yield running
        return
    if not trino.is_installed():
        _missing(trino.MISSING)
    with trino.server() as url:
        yield url


@pytest.fixture(scope="session")
def _trino_lake(trino_server: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with trino.lake(trino_server, tmp_path_factory.mktemp("lake")) as url:
        yield url


@pytest.fixture(scope="session")
def _trino_shared(
    trino_server: str, postgres_server: str, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[trino.Shared]:
    folder = tmp_path_factory.mktemp("shared")
    with postgres.database(postgres_server) as database, trino.shared(trino_server, folder, database) as catalog:
        yield catalog


@pytest.fixture
def trino_url(_trino_lake: str) -> Iterator[str]:
    """An empty Iceberg catalog."""
    yield _trino_lake
    trino.empty(_trino_lake)


@pytest.fixture
def trino_shared(_trino_shared: trino.Shared) -> Iterator[trino.Shared]:
    """An empty Iceberg catalog that pyiceberg can open too. It has no views."""
    yield _trino_shared
    trino.empty(_trino_shared.url)


@pytest.fixture
def duckdb_url(tmp_path: Path) -> str:
    """A DuckDB file that does not exist yet."""
    return f"duckdb:///{tmp_path / 'warehouse.duckdb'}"


@pytest.fixture(params=["duckdb", "postgres"])
def warehouse_url(request: pytest.FixtureRequest) -> str:
    """An empty warehouse, once for each engine that holds its own state."""
    return request.getfixturevalue(f"{request.param}_url")


def _site(root, url):
    site = Site(root, url)
    site.sql(SOURCES)
    return site


@pytest.fixture
def site(tmp_path, warehouse_url):
    """On each engine."""
    return _site(tmp_path, warehouse_url)


@pytest.fixture
def duck(tmp_path, duckdb_url):
    return _site(tmp_path, duckdb_url)


@pytest.fixture
def pg(tmp_path, postgres_url):
    return _site(tmp_path, postgres_url)


@pytest.fixture
def sketch(tmp_path):
    """On assumed state, with no warehouse."""
    return Sketch(tmp_path)


@pytest.fixture
def clock(monkeypatch):
    """Stops the product's clock at noon, until a test advances it."""

    class Clock:
        time = datetime(2026, 3, 5, 12, tzinfo=UTC)

        def advance(self, by):
            self.time += by

    stopped = Clock()
    monkeypatch.setattr("airflow_provider_sqb.clock.now", lambda: stopped.time)
    return stopped


@pytest.fixture
def sqb(capsys: pytest.CaptureFixture[str], tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Sqb:
    """The command, run from the folder that `shop` and `local_shop` fill."""
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    return Sqb(capsys)


@pytest.fixture
def shop(sqb: Sqb, tmp_path: Path, warehouse_url: str) -> Folder:
    """raw.orders -> orders -> total, and raw.users -> people, on each engine."""
    return Folder(tmp_path / "shop", warehouse_url).create()


@pytest.fixture
def local_shop(sqb: Sqb, tmp_path: Path, duckdb_url: str) -> Folder:
    """The same project, for behaviour that no engine changes."""
    return Folder(tmp_path / "shop", duckdb_url).create()
