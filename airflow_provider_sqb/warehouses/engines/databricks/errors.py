"""Sorts Databricks' errors by their SQLSTATE, which the driver gives only inside the message."""

import re

from airflow_provider_sqb.errors import TransientError, WarehouseError

_SQLSTATE = re.compile(r"SQLSTATE: (\w{5})")
_PASSING = ("08", "2D", "40", "53", "57", "58", "HY008", "KD", "XX")
"""Connections, clashing commits, resources, cancellation, storage and faults in the service."""


def classify(error: BaseException) -> type[WarehouseError]:
    """A refusal has a code, or at least a class in brackets. What has neither is mostly the network's."""
    text = str(error)
    if states := _SQLSTATE.findall(text):
        return TransientError if states[0].startswith(_PASSING) else WarehouseError
    named = re.match(r"\s*\[([A-Z_.]+)]", text)
    return WarehouseError if named and "CONCURRENT" not in named[1] else TransientError


def message(error: BaseException) -> str:
    """Without the server's stack, or its copy of the statement."""
    return re.split(r"\n\s+at |\n+== SQL|\n+JVM stacktrace", str(error))[0].strip()
