"""What a metric is. It holds text and no hashes, so state keeps it as it is."""

from typing import Literal

from msgspec import Struct

Aggregation = Literal["sum", "count", "count_distinct", "avg", "min", "max"]
GRAINS = ("hour", "day", "week", "month", "quarter", "year")


class Dimension(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An expression that a measure can be grouped by."""

    expression: str
    time: bool = False
    """Whether it can be grouped by a grain."""
    description: str = ""


class Measure(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """An aggregate over the rows of one model."""

    model: str
    aggregation: Aggregation
    expression: str = ""
    """Empty for a count of rows."""
    filter: str = ""
    dimensions: dict[str, Dimension] = {}
    dialect: str

    @property
    def texts(self) -> dict[tuple[str, ...], str]:
        """Each piece of the measure's SQL, by the YAML keys that lead to it."""
        texts: dict[tuple[str, ...], str] = {("expression",): self.expression, ("filter",): self.filter}
        for name, dimension in self.dimensions.items():
            texts["dimensions", name] = dimension.expression
        return {keys: text for keys, text in texts.items() if text}


class Metric(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A measure, or a ratio of two."""

    name: str
    measure: Measure | None = None
    ratio: tuple[str, ...] = ()
    """The names of its numerator and its denominator."""
    description: str = ""
    owner: str = ""


def make_state_name(name: str) -> str:
    """Return the name under which state keeps a metric, apart from any model of the same name."""
    return f"metric:{name}"
