"""The choices that make a model. An edit makes one of them again."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from properties.dice import Dice
from properties.partitions.data import DATED
from properties.partitions.shapes import BY_ID, KEEPING, SHAPES, Shape
from properties.project import Model
from properties.tree import node

STRATEGIES = ("delete_insert", "insert_overwrite", "replace_where", "append", "merge")
VALUES = ("t.v", "t.v", "t.v + 1", "t.v * 2", "t.v % 3", "coalesce(t.v, 0) + t.k")
FILTERS = ("", "", "", "where t.v > 1", "where t.k <> 1", "where t.day >= date '2026-02-25'", "where t.day is not null")
EDITS = {
    "change a column": (("v",), 4),
    "change a filter": (("where",), 2),
    "rewrite": (("shape", "a", "b", "truncated"), 2),
    "change the materialization": (("materialized",), 1),
    "change the grain": (("grain",), 1),
    "change other settings": (("strategy", "keyed", "batch_size", "declares"), 1),
}
"""The choices that each makes again, and its weight."""


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    a: str
    b: str
    v: str
    where: str
    truncated: bool
    """Whether `day` is the first of its partition."""
    materialized: str
    grain: str
    strategy: str
    keyed: bool
    batch_size: int | None
    declares: bool
    """Whether it has a `window`, if its shape has a true one."""

    @property
    def model(self) -> Model:
        day = f"cast(date_trunc('{self.grain}', t.day) as date)" if self.truncated else "t.day"
        sql = self.shape.sql.format(a=self.a, b=self.b, day=day, v=self.v, where=self.where)
        settings = self._settings() if self.materialized == "incremental" else ()
        return Model(node("query", " ".join(sql.split())), self.materialized, settings=settings)

    def lands_on(self, day: date) -> date:
        """The `day` that a row of its input gets, if its shape follows that input."""
        back = {"day": 0, "week": day.weekday(), "month": day.day - 1}[self.grain]
        return day - timedelta(back) if self.truncated and "{day}" in self.shape.sql else day

    def _settings(self) -> tuple[tuple[str, str], ...]:
        key, back = self.shape.key, self.shape.looks_back
        strategy = "merge" if key and self.keyed and self.strategy != "delete_insert" else self.strategy
        settings = {
            "incremental_strategy": strategy if key or strategy != "merge" else "delete_insert",
            "grain": self.grain,
            "partition_column": "day",
            "unique_key": key and (self.keyed or strategy == "merge") and f"[{key}]",
            "batch_size": self.batch_size,
            "window": back and self.declares and f"({self.a} {back + 1 if self.grain == 'day' else 2})",
        }
        return tuple((name, str(value)) for name, value in settings.items() if value)


def draw(dice: Dice, parents: list[str]) -> Recipe:
    inputs = [*DATED, *parents, *parents, *parents[-2:]]
    a = dice.choice(inputs)
    shape = dice.weighted(SHAPES if parents else {shape: shape.weight for shape in KEEPING})
    return Recipe(
        shape=BY_ID if a in DATED and dice.chance(0.2) else shape,
        a=a,
        b=dice.choice(inputs),
        v=dice.choice(VALUES),
        where=dice.choice(FILTERS),
        truncated=dice.chance(0.4),
        materialized=dice.weighted({"incremental": 7, "table": 1.5, "view": 1.5}),
        grain=dice.weighted({"day": 6, "week": 2.5, "month": 1.5}),
        strategy=dice.choice(STRATEGIES),
        keyed=dice.chance(0.5),
        batch_size=dice.weighted({None: 4, 1: 1, 2: 2, 5: 1.5}),
        declares=dice.chance(0.8),
    )


def edit(dice: Dice, recipe: Recipe, parents: list[str]) -> tuple[str, Recipe]:
    """A label, and a recipe for another file."""
    while True:
        label, fresh = dice.weighted({label: weight for label, (_, weight) in EDITS.items()}), draw(dice, parents)
        edited = replace(recipe, **{choice: getattr(fresh, choice) for choice in EDITS[label][0]})
        if edited.model.text != recipe.model.text:
            return label, edited
