"""Finds a seed's encoding."""

import codecs
import re

from airflow_provider_sqb.errors import did_you_mean
from airflow_provider_sqb.project.formats.files import detect_bom_encoding
from airflow_provider_sqb.project.seeds.source import CHUNK, Source, shown

_OTHER_FILES = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "This is a workbook or an archive, not CSV. Export the table as CSV.",
    (b"\x1f\x8b",): "This file is compressed. Unpack it.",
    (b"version https://git-lfs",): "This is a Git LFS pointer, not the data. Run `git lfs pull`.",
}
_COMMON = ("utf-8", "utf-16", "cp1250", "cp1251", "cp1252", "latin-1", "mac-roman", "shift-jis", "gb18030")
# Bytes of another code page, read as Windows-1252, give long runs of accents, or odd signs beside letters.
_NOT_WESTERN = re.compile(
    r"[^\x00-\x7f]{3}|[\x80-\x9f\ufffd¤¦¨¬¯¸¶ÐÝÞðýþƒ†‡ˆ‰‹›˜ŠšŽžŸ]|[Â-ß][\xa1-\xbf]|[£¥¹³¼½¾±¿¡][a-zà-ÿ]|[a-z][À-Þ¹¿]"  # noqa: RUF001
)
_ACCENTED_WORD = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")


def detect_encoding(source: Source, given: str | None) -> str:
    """A byte-order mark outranks the setting, since it shows that the file was saved again."""
    with source.open() as file:
        start = file.read(4096) or b""
    for marks, message in _OTHER_FILES.items():
        if start.startswith(marks):
            raise source.diagnostic(1, message)
    named = _named(source, given) if given else None
    known = detect_bom_encoding(start) or ("utf-8" if start.startswith(codecs.BOM_UTF8) else named or _utf_16(start))
    line = _undecodable_line(source, known or "utf-8")
    if line is None:
        return known or "utf-8"
    if known is None and (word := _western_word(source)):
        remedy = f"If that is wrong, save it as UTF-8, or set {source.setting('encoding')}."
        source.note(line, f"The file is not UTF-8 and was read as Windows-1252, which gives {shown(word)}. {remedy}")
        return "cp1252"
    remedy = f"Save the file as UTF-8, or name its encoding with {source.setting('encoding')}."
    raise source.diagnostic(line, f"This line is not {(known or 'utf-8').upper()}. {remedy}")


def _named(source: Source, given: str) -> str:
    try:
        "".encode(given)
    except (LookupError, ValueError):
        remedy = did_you_mean(given.lower(), _COMMON, f"Use a name such as {', '.join(_COMMON)}.")
        raise source.diagnostic(1, f"{source.setting('encoding')} cannot be {shown(given)}. {remedy}") from None
    return codecs.lookup(given).name


def _utf_16(start: bytes) -> str | None:
    """Without a mark, it shows in the zero half of each ASCII character."""
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) <= len(start) / 4:
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _undecodable_line(source: Source, encoding: str) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    with source.open() as file:
        try:
            while data := file.read(CHUNK):
                line += decoder.decode(data).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].decode(error.encoding, "replace").count("\n")
        except UnicodeError:
            return line
    return None


def _western_word(source: Source) -> str | None:
    """A word with an accent, if the whole file is plausible as Windows-1252."""
    word, tail = None, ""
    with source.open() as file:
        while data := file.read(CHUNK):
            text = tail + data.decode("cp1252", "replace")
            if _NOT_WESTERN.search(text) or not data.decode("utf-8", "ignore").isascii():
                return None
            word, tail = word or (None if text.isascii() else _ACCENTED_WORD.search(text)), text[-2:]
    return word[0] if word else None
