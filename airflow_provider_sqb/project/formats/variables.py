"""Fills in the `${VARIABLES}` of sqb.toml, at the last moment, so that nothing which is kept holds a secret."""

import os
import re
from urllib.parse import quote

from airflow_provider_sqb.errors import UsageError


def expanded(text: str, what: str) -> str:
    """`what` names the text in an error. A value that stands as a URL's password is percent-encoded."""

    def value(found: re.Match[str]) -> str:
        name, before, after = found[1], text[: found.start()], text[found.end() :]
        if name not in os.environ:
            raise UsageError(f"{what} needs the environment variable {name}, which is not set. Set it.")
        is_password = "://" in before and before.endswith(":") and "@" in after
        return quote(os.environ[name], safe="%") if is_password else os.environ[name]

    return re.sub(r"\$\{(\w+)\}", value, text)
