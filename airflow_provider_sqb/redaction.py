"""Finds the passwords in URLs and connection strings, however they are mistyped, and hides them."""

import re

_VARIABLE = r"\$\{\w+\}"
_PORT_AND_QUERY = r"\d+(?:/[\w.-]*)?\?\w+="
_SECRET_KEY = r"pass(?:word|wd|phrase)|pwd|secret|token|(?:private|api|access)[_-]?key|credentials(?:_base64|_info)?"
_SECRET = re.compile(
    rf"""
    # scheme://user:SECRET@host, also with a slash or the colon missing. The last @ ends it.
      ( (?: ://? | // ) [^\s:/]{{0,200}} : ) (?!{_VARIABLE}@|{_PORT_AND_QUERY}) .{{1,2000}} (?=@)
    # scheme://user:SECRET, with the host forgotten.
    | ( :// [\w.-]{{1,200}} : ) (?! \d+(?![\w!#$%^&*+=~-]) | \$\{{ | [\s/`<] ) [^\s`]+
    # user:SECRET@host, which is neither a selector, a member of a grant nor a port.
    | ( (?<=\w) (?<!\btag) (?<!\bpath) (?<!\bsource) (?<!\bgroup) (?<!\bserviceAccount) : )
      (?! [\s/\\:] | \d+[/?] | {_VARIABLE}@ )
      (?: .{{1,200}} (?=@[\w.-]+[:/]) | \S{{1,200}} (?=@\w) )
    # password=SECRET in a query or a libpq string, and a key of JSON or of a printed table.
    | ( (?:{_SECRET_KEY}) (?:=|['"]:\ ?+) | password\ *=\ *+ ) (?! ['"]?{_VARIABLE} | [\s`&] ) .+
    """,
    re.IGNORECASE | re.VERBOSE,
)


def holds_secret(text: str) -> bool:
    """Return whether a text has a password or a token in it. A `${VARIABLE}` in its place is none."""
    return bool(_SECRET.search(text))


def redact(text: str) -> str:
    """Return a text with `***` for each secret. Where the end of one is in doubt, more is hidden."""
    return _SECRET.sub(lambda match: f"{match[match.lastindex or 0]}***", text)
