"""Two sources with a date, one without, and their random changes.

A row whose `id` is 0 or less is never moved or deleted, and the oldest day always has one: unless a source's
`retention` is `forever`, its readers keep its oldest partitions when those vanish. Only `lose_oldest` takes them.
"""

from datetime import date, timedelta

from properties.dice import Dice
from properties.events import Load

DATED = ("raw.s0", "raw.s1")
DIMENSION = "raw.s2"
FIRST = date(2026, 2, 21)
DAYS = 14
"""They span three weeks and two months."""
ROWS = 16


def day(dice: Dice, days: int = DAYS) -> date | None:
    return None if dice.chance(0.1) else FIRST + timedelta(dice.randrange(days))


def literal(value: date | None) -> str:
    return f"date '{value}'" if value else "null"


def create(dice: Dice, source: str) -> Load:
    if source == DIMENSION:
        columns, rows = "k integer, v bigint", [f"({k}, {dice.randint(0, 5)})" for k in range(3)]
    else:
        columns = "id integer, day date, k integer, v bigint"
        rows = [_row(dice, number, day(dice) if number else FIRST) for number in range(ROWS)]
    table = f"create schema if not exists raw; create table {source} ({columns})"
    return Load(source, f"{table}; insert into {source} values {', '.join(rows)}")


def change(dice: Dice, serial: int) -> Load:
    """`serial` differs from call to call."""
    if dice.chance(0.12):
        return Load(DIMENSION, f"update {DIMENSION} set v = (v + 2) % 5 where k = {dice.randrange(3)}")
    source, one = dice.choice(DATED), f"id = {dice.randrange(1, ROWS)}"
    whole_day = f"id > 0 and day is not distinct from {literal(day(dice))}"
    forms = {
        f"insert into {source} values {_row(dice, ROWS + serial, day(dice))}": 3,
        f"insert into {source} values {_row(dice, ROWS + serial, FIRST + timedelta(DAYS + dice.randrange(5)))}": 1,
        f"insert into {source} values {_row(dice, -serial, FIRST - timedelta(dice.randint(1, 8)))}": 0.4,
        f"update {source} set v = coalesce(v, 0) + {dice.randint(1, 4)} where {one}": 3,
        f"update {source} set k = (k + 1) % 4 where {one}": 1,
        f"update {source} set day = {literal(day(dice, DAYS + 3))} where {one}": 3,
        f"delete from {source} where {one}": 1.5,
        f"delete from {source} where {whole_day}": 1,
        f"delete from {source} where id > 0 and day = (select max(day) from {source})": 0.5,
    }
    return Load(source, dice.weighted(forms))


def lose_oldest(dice: Dice, source: str) -> Load:
    """Returns a change that removes the oldest day, or all days."""
    oldest = f"day = (select min(day) from {source})"
    forms = {
        f"delete from {source} where {oldest}": 3,
        f"update {source} set day = {literal(day(dice))} where {oldest}": 2,
        f"delete from {source}": 1,
    }
    return Load(source, dice.weighted(forms))


def _row(dice: Dice, number: int, when: date | None) -> str:
    return f"({number}, {literal(when)}, {dice.randrange(4)}, {'null' if dice.chance(0.08) else dice.randint(0, 5)})"
