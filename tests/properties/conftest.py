import pytest


@pytest.fixture(autouse=True)
def _marks_advance_at_once(monkeypatch):
    """These histories are too short to get there otherwise."""
    monkeypatch.setattr("airflow_provider_sqb.planning.steps.advances.MOST_BEHIND", 0)
