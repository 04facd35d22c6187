"""Finds the DAG file, which a project's folder is relative to."""

import inspect
from pathlib import Path


def dag_file() -> Path:
    """The file that Python is loading, even if it makes its DAG through a function in another file."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return Path(frame.f_code.co_filename if frame else "<unknown>").absolute()
