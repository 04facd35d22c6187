"""Checks users' keys and values against a struct, one key at a time, so that every mistake is found."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from airflow_provider_sqb.errors import did_you_mean

Report = Callable[[str, str], None]
"""Takes the key and a sentence about it."""


class Unreadable(Exception):
    """A value that its field cannot take. The message says why, and what would do."""


def read_by(read: Callable[[Any], Any]) -> msgspec.Meta:
    """For a field whose value people write in several ways. The function gives the one that is kept."""
    return msgspec.Meta(extra={"read": read})


def expecting(text: str, **limits: Any) -> msgspec.Meta:
    """Says, for error messages, what a field takes."""
    return msgspec.Meta(description=text, **limits)


Name = Annotated[str, expecting("a name", min_length=1)]
Text = Annotated[str, expecting("a text in quotes")]
Names = Annotated[tuple[str, ...], expecting("a list, such as [a, b]")]
Flag = Annotated[bool, expecting("true or false")]


def check_fields(given: Mapping[str, Any], struct: type, what: str, report: Report) -> dict[str, Any]:
    """The valid values among those given, converted. The rest are reported."""
    hints, valid = _hints(struct), {}
    for key, value in given.items():
        if key not in hints:
            report(key, f"`{key}` is not {what}. {did_you_mean(key, hints, 'Known: ' + ', '.join(hints) + '.')}")
            continue
        hint = hints[key]
        try:
            read = (hint.__metadata__[0].extra or {}).get("read") if get_origin(hint) is Annotated else None
            valid[key] = read(value) if read else msgspec.convert(_loosen(value, hint), hint, strict=False)
        except Unreadable as error:
            report(key, f"In `{key}`: {error}")
        except msgspec.ValidationError:
            report(key, f"`{key}` cannot be `{value}`. {_remedy(value, hint)}")
    return valid


def strictly(given: Any, struct: type, what: str) -> dict[str, Any]:
    """Like `check_fields`, inside a function for `read_by`."""

    def refuse(_: str, message: str) -> None:
        raise Unreadable(message)

    if not isinstance(given, dict):
        raise Unreadable(f"`{given}` is not a group of keys and values. Write it as (key value, key value).")
    return check_fields(given, struct, what, refuse)


@cache
def _hints(struct: type) -> dict[str, Any]:
    """Each field's type, less the None that only means "not given"."""
    hints = get_type_hints(struct, include_extras=True)
    return {key: get_args(hint)[0] if type(None) in get_args(hint) else hint for key, hint in hints.items()}


def _loosen(value: Any, hint: Any) -> Any:
    patterned = get_origin(hint) is Annotated and hint.__metadata__[0].pattern and r"\d" in hint.__metadata__[0].pattern
    if isinstance(value, str) and (get_origin(hint) is Literal or hint == Flag):
        return value.lower()
    if patterned and type(value) in (str, int):
        return str(value).lower()
    return [value] if isinstance(value, str) and hint == Names else value


def _remedy(value: Any, hint: Any) -> str:
    if get_origin(hint) is Literal:
        choices = get_args(hint)
        return did_you_mean(str(value), choices, f"Use one of: {', '.join(choices)}.")
    return f"It takes {hint.__metadata__[0].description}."
