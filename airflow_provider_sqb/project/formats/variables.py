"""Fills in the `${VARIABLES}` of sqb.toml, at the last moment, so that nothing which is kept holds a secret."""

import os
import re
from urllib.parse import quote

from airflow_provider_sqb.errors import UsageError

_BEFORE_CREDENTIAL = re.compile(r"(://[^/?]*|:)\Z")
_AFTER_CREDENTIAL = re.compile(r"[^/?]*@")
_BEFORE_QUERY_VALUE = re.compile(r"[?&][\w.-]+=[^&]*\Z")


def expand_variables(text: str, what: str) -> str:
    """Return a text with the value of each `${VARIABLE}` from the environment in its place.

    In a URL's user, password or query value it is percent-encoded, so that it arrives as it is. Elsewhere it may be
    several parts of a URL, or all of it. `what` names the text in an error.
    """

    def look_up(variable: re.Match[str]) -> str:
        name = variable[1]
        if name not in os.environ:
            raise UsageError(f"{what} needs the environment variable {name}, which is not set. Set it.")
        before = text[: variable.start()]
        after = text[variable.end() :]
        is_credential = _BEFORE_CREDENTIAL.search(before) and _AFTER_CREDENTIAL.match(after)
        if is_credential or _BEFORE_QUERY_VALUE.search(before):
            # The colon stays, since one variable may hold both the user and the password.
            return quote(os.environ[name], safe=":", errors="surrogateescape")
        return os.environ[name]

    return re.sub(r"\$\{(\w+)\}", look_up, text)
