"""The project under test, its sources, and what its models hold when SQLite computes them from scratch."""

import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from typing import NamedTuple

_DAILY = "materialized incremental, grain day, partition_column day, incremental_strategy"
_CURSOR = "materialized incremental, cursor changed, replay_on_change full, incremental_strategy"
SEED = "shops"
MODELS = {
    "events": ("materialized view", "select id, day, shop, amount + {k} as amount from raw.events"),
    "daily": (
        f"{_DAILY} delete_insert, batch_size 2",
        "select e.day, sum(e.amount * r.rate) + {k} as amount{extra}"
        " from events e join raw.rates r on e.day = r.day group by e.day",
    ),
    "sales": (
        f"{_DAILY} merge, unique_key [id], batch_size 3",
        "select id, day, shop, amount + {k} as amount{extra} from raw.events",
    ),
    "peaks": (f"{_DAILY} delete_insert", "select day, max(amount) + {k} as amount{extra} from daily group by day"),
    "by_shop": (
        "materialized table",
        "select s.day, s.shop, sum(s.amount * h.weight) + {k} as amount{extra}"
        " from sales s join shops h on s.shop = h.shop group by s.day, s.shop",
    ),
    "report": (
        "materialized view",
        "select b.day, b.shop, b.amount + d.amount + {k} as amount from by_shop b join daily d on b.day = d.day",
    ),
    "ledger": (f"{_CURSOR} append", "select id, day, changed, amount + {k} as amount{extra} from raw.feed"),
    "accounts": (
        f"{_CURSOR} merge, unique_key [id]",
        "select id, day, changed, amount + {k} as amount{extra} from raw.accounts",
    ),
    "totals": (
        "materialized table",
        "select day, sum(amount) + {k} as amount{extra} from ledger group by day"
        " union all select day, sum(amount) as amount{extra} from accounts group by day",
    ),
}
NAMES = (SEED, *MODELS)
VIEWS = {name for name, (header, _) in MODELS.items() if "view" in header}
BATCHED = {name for name, (header, _) in MODELS.items() if "batch_size" in header}
SOURCES = {
    "events": "id integer, day date, shop integer, amount integer",
    "rates": "day date, rate integer",
    "feed": "id integer, day date, changed timestamp, amount integer",
    "accounts": "id integer, day date, changed timestamp, amount integer",
}
UNWATCHED = '[sources."raw.rates"]\nsnapshot = "sql"\nquery = "select 1"\n'
"""No plan sees a change of rates, so only a restatement brings one into the models."""
DAYS = [f"2026-03-{day:02}" for day in range(1, 7)]
SHOPS = range(3)


class Table(NamedTuple):
    columns: tuple[str, ...]
    rows: Counter

    @classmethod
    def of(cls, cursor):
        """Values are text, which every engine gives alike."""
        columns = tuple(column[0] for column in cursor.description)
        return cls(columns, Counter(tuple(map(str, row)) for row in cursor.fetchall()))

    def on(self, day):
        at = self.columns.index("day")
        return Table(self.columns, Counter({row: n for row, n in self.rows.items() if row[at] == day}))


def query(name, version):
    """Each edit changes every row, and two in three add or drop a column."""
    if name == SEED:
        return " union all ".join(f"select {shop} as shop, {shop + version + 1} as weight" for shop in SHOPS)
    return MODELS[name][1].format(k=version, extra=", 7 as extra" * (version % 3 == 1))


def files(code):
    """`code` has the version of each model."""
    seed = "shop,weight\n" + "".join(f"{shop},{shop + code[SEED] + 1}\n" for shop in SHOPS)
    models = {
        f"models/{name}.sql": f"MODEL ({header});\n{query(name, code[name])}\n" for name, (header, _) in MODELS.items()
    }
    return models | {f"seeds/{SEED}.csv": seed}


class Data:
    """Each change gives its statements, for the warehouse, and is kept here too."""

    def __init__(self, dice):
        self._dice, self._serial, self._statements = dice, 0, []

    def first(self):
        tables = [f"create table raw.{name} ({columns})" for name, columns in SOURCES.items()]
        rates = [f"insert into raw.rates values ('{day}', 1)" for day in DAYS]
        return self._kept([*tables, *rates, *map(self._event, DAYS * 2), *self._cursored(), *self._cursored()])

    def more(self):
        """New, changed, moved and deleted events, and later rows for the cursors."""
        dice = self._dice

        def one():
            return f"id = (select min(id) from raw.events where id >= {dice.randrange(self._serial)})"

        return self._kept(
            [
                *map(self._event, dice.sample(DAYS, dice.randint(1, 5))),
                f"update raw.events set amount = amount + 1 where {one()}",
                f"update raw.events set day = '{dice.choice(DAYS)}' where {one()}",
                f"delete from raw.events where {one()}",
                *self._cursored(),
            ]
        )

    def new_rates(self, first, last):
        return self._kept([f"update raw.rates set rate = rate + 1 where day between '{first}' and '{last}'"])

    def from_scratch(self, code, given=None):
        """Every model. The `given` tables are taken as they are."""
        with closing(sqlite3.connect(":memory:")) as db:
            db.executescript(";".join(["attach ':memory:' as raw", *self._statements]))
            for name in NAMES:
                if table := (given or {}).get(name):
                    db.execute(f"create table {name} ({', '.join(f'{column} numeric' for column in table.columns)})")
                    marks = ", ".join("?" * len(table.columns))
                    db.executemany(f"insert into {name} values ({marks})", table.rows.elements())
                else:
                    db.execute(f"create table {name} as {query(name, code[name])}")
            return {name: Table.of(db.execute(f"select * from {name}")) for name in NAMES}

    def _kept(self, statements):
        self._statements += statements
        return statements

    def _event(self, day):
        self._serial += 1
        shop, amount = self._dice.choice(SHOPS), self._dice.randrange(100)
        return f"insert into raw.events values ({self._serial}, '{day}', {shop}, {amount})"

    def _cursored(self):
        for account in self._dice.sample(range(8), 3):
            self._serial += 1
            changed = datetime(2026, 3, 7) + timedelta(minutes=self._serial)
            rest = f"'{self._dice.choice(DAYS)}', '{changed}', {self._dice.randrange(100)}"
            yield f"insert into raw.feed values ({self._serial}, {rest})"
            yield f"delete from raw.accounts where id = {account}"
            yield f"insert into raw.accounts values ({account}, {rest})"
