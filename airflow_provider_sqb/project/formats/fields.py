"""Checks users' keys and values against a struct, one key at a time, so that every mistake is found."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from airflow_provider_sqb.errors import did_you_mean
from airflow_provider_sqb.redaction import holds_secret

Report = Callable[[str, str], None]
"""Takes a key and a sentence that says what is wrong with it."""


class InvalidValueError(Exception):
    """A value that its field cannot take. The message says why, and what would do."""


def read_by(read: Callable[[Any], Any]) -> msgspec.Meta:
    """Annotate a field whose value people write in several ways.

    `read` takes the value as it was written. It returns the form that is kept, or raises `InvalidValueError`.
    """
    return msgspec.Meta(extra={"read": read})


def expecting(text: str, **limits: Any) -> msgspec.Meta:
    """Annotate a field with msgspec's limits, and with the words in which error messages say what it takes."""
    return msgspec.Meta(description=text, **limits)


Name = Annotated[str, expecting("a name", min_length=1)]
Text = Annotated[str, expecting("a text in quotes")]
Names = Annotated[tuple[str, ...], expecting("a list, such as [a, b]")]
Flag = Annotated[bool, expecting("true or false")]


def check_fields(given: Mapping[str, Any], struct: type, what: str, report: Report) -> dict[str, Any]:
    """Return the valid values among those given, converted to their fields' types, and report the rest.

    `what` ends the sentence about an unknown key, as "a header key" does in "`grian` is not a header key."
    """
    hints = _field_hints(struct)
    valid = {}
    for key, value in given.items():
        if key not in hints:
            remedy = did_you_mean(key, hints, f"Known: {', '.join(hints)}.")
            report(key, f"`{key}` is not {what}. {remedy}")
            continue
        try:
            valid[key] = _convert(value, hints[key])
        except InvalidValueError as error:
            report(key, f"In `{key}`: {error}")
        except msgspec.ValidationError:
            shown = "this value, which holds a password" if holds_secret(str(value)) else f"`{value}`"
            report(key, f"`{key}` cannot be {shown}. {_suggest_value(value, hints[key])}")
    return valid


def check_nested_fields(given: Any, struct: type, what: str) -> dict[str, Any]:
    """Return the converted values of a nested group, or raise `InvalidValueError` at its first mistake.

    It is for the functions that are given to `read_by`.
    """

    def refuse(_key: str, message: str) -> None:
        raise InvalidValueError(message)

    if not isinstance(given, dict):
        raise InvalidValueError(f"`{given}` is not a group of keys and values. Write it as (key value, key value).")
    return check_fields(given, struct, what, refuse)


@cache
def _field_hints(struct: type) -> dict[str, Any]:
    """Return each field's type, without the None that only means "not given"."""
    hints = {}
    for key, hint in get_type_hints(struct, include_extras=True).items():
        is_optional = type(None) in get_args(hint)
        hints[key] = get_args(hint)[0] if is_optional else hint
    return hints


def _convert(value: Any, hint: Any) -> Any:
    meta = hint.__metadata__[0] if get_origin(hint) is Annotated else None
    if meta and meta.extra and "read" in meta.extra:
        return meta.extra["read"](value)
    return msgspec.convert(_normalize(value, hint, meta), hint, strict=False)


def _normalize(value: Any, hint: Any, meta: msgspec.Meta | None) -> Any:
    """Accept the loose ways of writing a value: a choice in capitals, a name for a list, a number for its text."""
    if isinstance(value, str):
        if get_origin(hint) is Literal or hint == Flag:
            return value.lower()
        if hint == Names:
            return [value]
    takes_digits = meta and meta.pattern and r"\d" in meta.pattern
    if takes_digits and type(value) in (str, int):
        return str(value).lower()
    return value


def _suggest_value(value: Any, hint: Any) -> str:
    if get_origin(hint) is Literal:
        choices = get_args(hint)
        return did_you_mean(str(value), choices, f"Use one of: {', '.join(choices)}.")
    return f"It takes {hint.__metadata__[0].description}."
