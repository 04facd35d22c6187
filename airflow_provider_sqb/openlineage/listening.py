"""Tells whether Airflow's OpenLineage provider is on, without importing it."""

import sys


def is_listening() -> bool:
    """Returns whether the provider is installed and enabled. If installed, Airflow loads it before a task starts."""
    settings = sys.modules.get("airflow.providers.openlineage.conf")
    return settings is not None and not settings.is_disabled()
