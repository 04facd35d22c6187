"""Reads arguments as a DAG file gives them: paths that are relative to the file, and Jinja templates."""

import inspect
from pathlib import Path


def find_dag_file() -> Path:
    """Returns the file that Python is loading, even if it makes its DAG through a function in another file.

    The project is read while the DAG is made, and Airflow has no public way to name the file until it has loaded. Its
    own `DAG` looks at its caller too.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "<module>":
            return Path(frame.f_code.co_filename).absolute()
        frame = frame.f_back
    return Path("<unknown>").absolute()


def is_template(text: str) -> bool:
    """Returns whether the text holds Jinja, so that only a run can tell its value."""
    return "{{" in text or "{%" in text
