"""Lists as a message gives them."""

from collections.abc import Sequence


def some(names: Sequence[str], most: int = 10, separator: str = ", ") -> str:
    return separator.join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
