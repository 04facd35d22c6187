"""What a history is about, and the models and tables that it is made of."""

import json
import re
from dataclasses import dataclass

from properties.dice import Dice

DAYS = ("2026-02-27", "2026-02-28", "2026-03-01", "2026-03-02")
ROWS = 6
WHOLE = ("table", "view")
ANY_KIND = ("table", "view", "partitioned")
_MODEL_NAME = re.compile(r"\b(?:[am]\d|pf)\b")


@dataclass(frozen=True)
class Model:
    """A file of the project, with all that is needed to build it without the product."""

    query: str
    kind: str = "table"
    """`table`, `view`, `partitioned`, `cursor`, `function` or `table function`."""
    keys: str = ""
    """Further keys of its header."""
    hook: str = ""
    unobservable: bool = False
    """Whether it reads something that may count as moved in every plan."""
    outside_view: str = ""
    """Makes someone else's view over this model, which other models read as a source."""

    @property
    def folder(self) -> str:
        return "functions" if "function" in self.kind else "models"

    @property
    def text(self) -> str:
        if self.folder == "functions":
            return f"FUNCTION (arguments (n integer), returns {self.returns}); {self.query}"
        keys = [_HEADERS[self.kind]]
        if self.keys:
            keys.append(self.keys)
        if self.hook:
            keys.append(f"post_hooks [{json.dumps(self.hook)}]")
        return f"MODEL ({', '.join(keys)}); {self.query}"

    @property
    def returns(self) -> str:
        return "integer" if self.kind == "function" else "table (part integer)"

    @property
    def inputs(self) -> set[str]:
        return set(_MODEL_NAME.findall(self.text))


_HEADERS = {
    "table": "materialized table",
    "view": "materialized view",
    "partitioned": "materialized incremental, incremental_strategy delete_insert, grain day, partition_column day",
    "cursor": "materialized incremental, cursor changed, replay_on_data_change full, replay_on_upstream_change full",
}


@dataclass(frozen=True)
class Subject:
    """The model `m1` selects the columns of `raw.s` and one more, `x`. A subject says how, and what may then change."""

    label: str
    expressions: tuple[str, ...] = ("s.v",)
    """For `x`. An edit goes from one to another, as it does with `joins`, `hooks` and `functions`."""
    joins: tuple[str, ...] = ("",)
    """What follows `from raw.s as s`."""
    hooks: tuple[str, ...] = ("",)
    functions: tuple[Model, ...] = ()
    """Versions of the project's function `pf`."""
    setup: str = ""
    changes: tuple[str, ...] = ()
    """Statements that can run in any order, each at most once."""
    kinds: tuple[str, ...] = ANY_KIND
    keys: str = ""
    readers: tuple[str, ...] = ()
    """Queries over `m1` that show the subject's changes, if the usual ones do not."""
    unobservable: bool = False
    ordinary_changes: bool = True
    """Whether any rows of `raw.s` may change too."""


def create_sources(dice: Dice) -> str:
    """Returns SQL that makes `raw.s` and `raw.p`. Each has a row on the oldest day, which ordinary changes leave."""
    facts = [draw_row(dice, 0, DAYS[0])]
    facts += [draw_row(dice, number, dice.choice(DAYS)) for number in range(1, ROWS)]
    prices = [f"('{DAYS[0]}', {k}, {dice.randint(0, 5)})" for k in range(2)]
    return (
        "create schema raw; create table raw.s (id integer, day date, k integer, v integer, changed timestamp); "
        f"insert into raw.s values {', '.join(facts)}; "
        f"create table raw.p (day date, k integer, w integer); insert into raw.p values {', '.join(prices)}"
    )


def draw_row(dice: Dice, number: int, day: str, changed: str = "") -> str:
    changed = changed or f"'{day} 1{number % 10}:00:00'"
    return f"({number}, '{day}', {dice.randrange(3)}, {dice.randint(0, 5)}, {changed})"


def insert_row(row: str) -> str:
    return f"insert into raw.s (id, day, k, v, changed) values {row}"


def draw_row_change(dice: Dice, serial: int) -> str:
    """Returns an ordinary change of `raw.s`. `serial` differs from call to call."""
    one = f"id = {dice.randrange(1, ROWS)}"
    changes = (
        insert_row(draw_row(dice, 100 + serial, dice.choice(DAYS))),
        f"update raw.s set v = v + 7 where id = {dice.randrange(ROWS)}",
        f"update raw.s set k = (k + 1) % 3 where {one}",
        f"update raw.s set day = '{dice.choice(DAYS)}' where {one}",
        f"delete from raw.s where {one}",
    )
    return dice.choice(changes)


def draw_price_changes(dice: Dice) -> tuple[str, ...]:
    """Returns changes of `raw.p`, after which no two of its rows have the same `day` and `k`."""
    return (
        f"insert into raw.p values ('{DAYS[1]}', {dice.randrange(3)}, 9)",
        f"insert into raw.p values ('{DAYS[2]}', {dice.randrange(3)}, 8)",
        f"update raw.p set w = w + 3 where k = {dice.randrange(2)}",
    )
