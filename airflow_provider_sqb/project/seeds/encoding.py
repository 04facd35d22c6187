"""Finds a seed's encoding."""

import codecs
import re

from airflow_provider_sqb.errors import did_you_mean
from airflow_provider_sqb.project.seeds.source import CHUNK, Source, shown

_DETECTED = ["utf_8", "utf_16", "utf_32", "cp1252"]
"""The first that fits is taken. The library's own choice would read UTF-8 with signs such as € as Windows-1252."""
_MOST_CHAOS = 0.5
"""Past this, text is too odd to be Windows-1252. A list of currency signs scores about 0.4."""
_COMMON = ("utf-8", "utf-16", "cp1250", "cp1251", "cp1252", "latin-1", "mac-roman", "shift-jis", "gb18030")
_ACCENTED_WORD = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")


def detect_encoding(source: Source, given: str | None) -> str:
    """Return a seed's encoding. A byte-order mark outranks the setting, as it shows that the file was saved again."""
    from charset_normalizer import from_bytes

    named = _look_up(source, given) if given else None
    line, sample = _read_sample(source)
    matches = from_bytes(sample, cp_isolation=_DETECTED, threshold=float("inf"), preemptive_behaviour=False)
    match = min(matches, key=lambda each: _DETECTED.index(each.encoding), default=None)
    if named and not (match and match.bom):
        return named
    if match and match.encoding != "cp1252":
        return codecs.lookup(match.encoding).name

    text = sample.decode("cp1252", "replace")
    word = _ACCENTED_WORD.search(text)
    line += text.count("\n", 0, word.start() if word else 0)
    if not match or not word or match.chaos >= _MOST_CHAOS:
        raise source.undecodable(line, "utf-8")
    remedy = f"If that is wrong, save it as UTF-8, or set {source.setting('encoding')}."
    source.note(line, f"The file is not UTF-8 and was read as Windows-1252, which gives {shown(word[0])}. {remedy}")
    return "cp1252"


def _look_up(source: Source, given: str) -> str:
    try:
        "".encode(given)
    except (LookupError, ValueError):
        remedy = did_you_mean(given.lower(), _COMMON, f"Use a name such as {', '.join(_COMMON)}.")
        raise source.diagnostic(1, f"{source.setting('encoding')} cannot be {shown(given)}. {remedy}") from None
    return codecs.lookup(given).name


def _read_sample(source: Source) -> tuple[int, bytes]:
    """Return the first part of the file that is not ASCII, and the line where it starts. A whole file may be huge."""
    line = 1
    with source.open() as file:
        while (data := file.read(CHUNK) or b"") and data.isascii():
            line += data.count(b"\n")
        sample = bytearray(data)
        while not sample[-1:].isascii() and (more := file.read(4)):  # To the end of a character.
            sample += more
    return line, bytes(sample)
