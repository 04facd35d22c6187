from datetime import UTC, datetime

import pytest

from support.site import SOURCES, Site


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
def clock(monkeypatch):
    """Stops the product's clock at noon, until a test advances it."""

    class Clock:
        time = datetime(2026, 3, 5, 12, tzinfo=UTC)

        def advance(self, by):
            self.time += by

    stopped = Clock()
    monkeypatch.setattr("airflow_provider_sqb.clock.now", lambda: stopped.time)
    return stopped
