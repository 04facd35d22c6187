"""Fills in the `${VARIABLES}` of sqb.toml, at the last moment, so that nothing which is kept holds a secret."""

import os
import re
from urllib.parse import quote

from airflow_provider_sqb.errors import UsageError


def expand_variables(text: str, what: str) -> str:
    """Return a text with the value of each `${VARIABLE}` from the environment in its place.

    A value that stands as a URL's password is percent-encoded. `what` names the text in an error.
    """

    def look_up(variable: re.Match[str]) -> str:
        name = variable[1]
        if name not in os.environ:
            raise UsageError(f"{what} needs the environment variable {name}, which is not set. Set it.")
        before = text[: variable.start()]
        after = text[variable.end() :]
        is_password = "://" in before and before.endswith(":") and "@" in after
        if is_password:
            return quote(os.environ[name], safe="%")
        return os.environ[name]

    return re.sub(r"\$\{(\w+)\}", look_up, text)
