"""Distances on the line: `3d` for time, a plain number for integers."""

import re

PATTERN = r"\d{1,12}[smhdw]?"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def distance(text: str | None) -> int:
    return int(text.rstrip("smhdw")) * _SECONDS.get(text[-1], 1) if text else 0


def is_time(text: str) -> bool:
    return bool(re.search("[smhdw]$", text))
