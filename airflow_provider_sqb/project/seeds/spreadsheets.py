"""What spreadsheets and exports write in place of a value."""

import re
from datetime import datetime, timedelta
from decimal import Decimal

NULL_WORDS = frozenset(("NULL", "null", "Null", "(null)", "\\N", "None", "NA", "N/A", "n/a", "#N/A", "<NA>"))
"""They mean NULL in a column of any type that cannot hold them as values."""

# Five digits span 1927 to 2173. Fewer may be a year, and more a date without its dashes.
_DAY_NUMBER = re.compile(r"([1-9]\d{4})(?:[.,](\d+))?", re.ASCII)
_DAY_ZERO = datetime.fromisoformat("1899-12-30")
_DECIMALS_OF_A_MILLISECOND = 9
_SHORTENED = re.compile(r"\d(?:[.,](\d+))?E\+(1[1-9]|2\d)", re.ASCII)


def parse_day_number(cell: str) -> datetime | None:
    """Return the moment that a spreadsheet counts as so many days, or None if the cell is no such number."""
    found = _DAY_NUMBER.fullmatch(cell)
    if not found:
        return None
    fraction = found[2] or "0"
    seconds = Decimal(f"0.{fraction}") * 86400
    digits = 3 if len(fraction) >= _DECIMALS_OF_A_MILLISECOND else 0
    return _DAY_ZERO + timedelta(days=int(found[1]), milliseconds=int(round(seconds, digits) * 1000))


def is_shortened(cell: str) -> bool:
    """Return whether a cell is a long whole number as a spreadsheet saves it, without its last digits."""
    found = _SHORTENED.fullmatch(cell)
    return found is not None and len(found[1] or "") < int(found[2])
