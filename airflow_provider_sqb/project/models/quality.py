"""What a model may declare of its own rows: columns, audits and hooks."""

import re
from typing import Annotated, Any, Literal, get_args

from msgspec import Struct

from airflow_provider_sqb.errors import did_you_mean
from airflow_provider_sqb.project.formats.fields import Flag, Name, Names, Text, Unreadable, read_by, strictly

Severity = Literal["error", "warn"]
AuditKind = Literal["not_null", "unique", "accepted_values", "relationships", "expression"]

_SHORT = {"accepted_values": "values", "relationships": "to", "expression": "expression"}
"""The argument that each needs, and that may stand alone. For the others it is `columns`."""
_ALIASES = {"expression_is_true": "expression", "relationship": "relationships"}
_REWRITES = re.compile(
    r"\b(update|delete(\s+from)?|into|alter\s+table|truncate(\s+table)?|overwrite|copy|replace\s+table)\s+(only\s+)?__this\b",
    re.IGNORECASE,
)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _values(value: Any) -> tuple[str, ...]:
    if any(isinstance(each, list | dict) or each is None for each in _listed(value)):
        raise Unreadable("`values` takes a list of plain values, such as [new, paid].")
    return tuple(str(each).lower() if isinstance(each, bool) else str(each) for each in _listed(value))


class Audit(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: AuditKind
    name: Text = ""
    severity: Severity = "error"
    columns: Names = ()
    values: Annotated[tuple[str, ...], read_by(_values)] = ()
    to: Text = ""
    field: Text = ""
    expression: Text = ""
    where: Text = ""
    """Only the rows that meet this are audited."""


def _audit(item: Any) -> Audit:
    if not (isinstance(item, str) or (isinstance(item, dict) and len(item) == 1)):
        raise Unreadable(f"`{item}` is not an audit. Write such as not_null, or accepted_values (values [a, b]).")
    written, given = (item, {}) if isinstance(item, str) else next(iter(item.items()))
    kind, kinds = _ALIASES.get(written.lower(), written.lower()), get_args(AuditKind)
    if kind not in kinds:
        raise Unreadable(
            f"`{written}` is not an audit. {did_you_mean(kind, kinds, 'Use one of: ' + ', '.join(kinds) + '.')}"
        )
    given = given if isinstance(given, dict) else {_SHORT.get(kind, "columns"): given} if given else {}
    audit = Audit(**strictly(given | {"kind": kind}, Audit, f"a key of `{kind}`"))
    if kind in _SHORT and not getattr(audit, _SHORT[kind]):
        raise Unreadable(f"`{kind}` needs its `{_SHORT[kind]}`. Write `{kind} ({_SHORT[kind]} ...)`.")
    if stray := [key for other, key in (*_SHORT.items(), ("relationships", "field")) if other != kind and key in given]:
        raise Unreadable(f"`{stray[0]}` is not a key of `{kind}`. Remove it.")
    return audit


def _column_audits(value: Any) -> tuple[Audit, ...]:
    return tuple(map(_audit, _listed(value)))


def _model_audits(value: Any) -> tuple[Audit, ...]:
    audits = _column_audits(value)
    for audit in audits:
        most = len(audit.columns) if audit.kind in ("not_null", "unique") else 1
        if audit.kind != "expression" and not 1 <= len(audit.columns) <= most:
            raise Unreadable(
                f"`{audit.kind}` needs its column. Write `{audit.kind} (columns [id])`, or list it under `columns`."
            )
    return audits


class Declared(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A column, as its model says that it is."""

    type: Name | None = None
    nullable: Flag = True
    description: Text = ""
    audits: Annotated[tuple[Audit, ...], read_by(_column_audits)] = ()


def _columns(value: Any) -> dict[str, Declared]:
    if not isinstance(value, dict):
        raise Unreadable("Write each column with its keys, such as (id (type integer, audits [unique])).")
    given = {name: {"type": keys} if isinstance(keys, str) and keys else keys or {} for name, keys in value.items()}
    return {name: Declared(**strictly(keys, Declared, f"a key of the column `{name}`")) for name, keys in given.items()}


class Hook(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    sql: str = ""
    python: str = ""
    identity: str = ""
    """Of the Python function's code."""

    @property
    def may_rewrite(self) -> bool:
        """Whether it may change its model's rows, in ways that no analysis follows."""
        return bool(self.python or _REWRITES.search(self.sql))


def _hook(item: Any) -> Hook:
    kind, text = ("sql", item) if not isinstance(item, dict) or len(item) != 1 else next(iter(item.items()))
    if kind not in ("sql", "python") or not isinstance(text, str) or not text.strip():
        raise Unreadable(f'`{item}` is not a hook. Write a statement in quotes, or python("function").')
    return Hook(**{kind: text.strip()})


Audits = Annotated[tuple[Audit, ...], read_by(_model_audits)]
Columns = Annotated[dict[str, Declared], read_by(_columns)]
Hooks = Annotated[tuple[Hook, ...], read_by(lambda value: tuple(map(_hook, _listed(value))))]
