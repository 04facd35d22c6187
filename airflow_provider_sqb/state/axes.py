"""The axis that a model's settings and columns give it."""

from collections.abc import Iterable, Sequence

from airflow_provider_sqb.errors import SqbError, did_you_mean
from airflow_provider_sqb.partitions.axis import Axis, Kind, kind_of
from airflow_provider_sqb.project.models.incremental import find_wrong_distances
from airflow_provider_sqb.project.models.settings import Settings
from airflow_provider_sqb.relation import Column


class ModelMismatchError(SqbError):
    """A setting that does not fit the model's columns. The message does not name the model."""


def find_column(name: str, names: Iterable[str], key: str, owner: str = "the query") -> str:
    """Returns the column that the header key `key` names, as the warehouse spells it."""
    known = list(names)
    if name in known:
        return name
    for column in known:
        if column.lower() in (name.lower(), f'"{name.lower()}"'):
            return column
    raise ModelMismatchError(f"`{key}` names `{name}`, which {owner} lacks. {did_you_mean(name, known, 'Select it.')}")


def check_names(settings: Settings, names: Sequence[str]) -> None:
    """Checks that the model's partition column or cursor, and its unique key, are among the columns."""
    if settings.ordered_by:
        find_column(settings.ordered_by, names, "partition_column" if settings.partitioned else "cursor")
    for name in settings.key:
        find_column(name, names, "unique_key")


def make_axis(settings: Settings, column: str, kind: Kind) -> Axis:
    """Returns the model's axis along a column whose kind is known."""
    default_grain = "1" if kind == "number" else "day"
    grain = settings.grain or default_grain
    return Axis.make(column, kind, int(grain) if grain.isdigit() else grain, settings.timezone)


def derive_axis(settings: Settings, columns: Sequence[Column]) -> Axis:
    """Returns the model's axis, once it has checked that the settings fit the columns."""
    types = {column.name: column.type for column in columns}
    check_names(settings, list(types))
    name = find_column(settings.ordered_by or "", types, "")
    kind = kind_of(types[name])
    if kind is None:
        raise ModelMismatchError(
            f"`{name}` is of type {types[name]}, which has no order to go by. Use a date, time, text or number."
        )
    axis = make_axis(settings, name, kind)
    lacks_numbers = axis.line == "integer" and kind != "number"
    lacks_hours = axis.grain == "hour" and kind in ("date", "number")
    if lacks_numbers or lacks_hours:
        raise ModelMismatchError(
            f"`grain {axis.grain}` does not fit `{name}`, which is of type {types[name]}. Change one of them."
        )
    wrong = next(find_wrong_distances(settings, time=axis.line == "time"), None)
    if wrong:
        _, message = wrong
        raise ModelMismatchError(message)
    return axis
