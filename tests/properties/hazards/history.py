"""Draws a project of two or three models around a subject, and a short history of it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from properties.dice import Dice
from properties.events import ByHand, Declare, Event, Load, Run, Write
from properties.hazards import constructs, routines, values
from properties.hazards.subjects import DAYS, Model, Subject, create_sources, draw_row_change


def _draw_plain(dice: Dice, engine: str) -> Subject:
    return Subject("plain", ("s.v", "s.v + s.k"))


SUBJECTS = {
    constructs.draw_join: 3,
    constructs.draw_window: 1,
    constructs.draw_row_maker: 1,
    constructs.draw_lookalike: 3,
    constructs.draw_column_list: 1,
    values.draw_awkward_type: 4,
    values.draw_neighbours: 1,
    values.draw_collation: 1,
    values.draw_catalog_change: 1,
    values.draw_cursor: 3,
    routines.draw_routine: 3,
    routines.draw_project_function: 1,
    routines.draw_hook: 2,
    routines.draw_hidden_read: 1,
    routines.draw_indirect_call: 1,
    values.draw_source_kind: 1,
    _draw_plain: 3,
}
_FORMS = ("{}", "{}", "with q as ({}) select * from q", "select id, day, k, v, changed, x from ({}) as q")
_READERS = (
    "select id, day, x from m1",
    "select id, day, x from m1",
    "select day, k, v from m1",
    "select day, count(*) as n, sum(v) as v from m1 group by day",
    "select day, id from m1 where x is not null and v > 1",
    "select * from m1",
)
_OUTSIDE_VIEW = "create view raw.outside as select id, day, k, v, cast(x as text) as x from analytics.m1"


def history(seed: int, engine: str = "duckdb") -> list[Event]:
    return list(_Author(Dice(f"hazards/{engine}/{seed}"), engine).draw_events())


class _Author:
    """`m1` reads `raw.s`, maybe through `m0` or a source view. `m2` reads `m1`, or else `a2` does through a view."""

    def __init__(self, dice: Dice, engine: str) -> None:
        self.dice = dice
        self.engine = engine
        self.serials = count()
        self.subject = subject = dice.weighted(SUBJECTS)(dice, engine)
        self.changes = dice.sample(subject.changes, len(subject.changes))
        self.kind = dice.choice(subject.kinds)
        self.form = dice.choice(_FORMS)
        self.versions = {"x": subject.expressions, "join": subject.joins, "hook": subject.hooks}
        if subject.functions:
            self.versions["function"] = subject.functions
        self.chosen = {part: dice.choice(versions) for part, versions in self.versions.items()}
        self.alters_source = any("alter table" in change for change in subject.changes)
        self.source = "raw.s"
        if not self.alters_source:
            self.source = dice.weighted({"raw.s": 7, "raw.through": 1.5, "m0": 1.5})
        self.models: dict[str, Model] = {}

    def draw_events(self) -> Iterator[Event]:
        dice = self.dice
        yield Load("raw", create_sources(dice))
        forgets = self.subject.ordinary_changes and self.source != "raw.through" and dice.chance(0.1)
        if forgets:
            yield Declare("raw.s", 'retention = "forever"')
        if self.subject.setup:
            yield Load("raw", self.subject.setup)
        if self.source == "raw.through":
            yield Load("raw", "create view raw.through as select * from raw.s")
        if self.source == "m0":
            self.models["m0"] = Model("select * from raw.s", dice.choice(("table", "view")))
        self.models |= self._make_subject_models()
        has_outside_view = self.kind != "view" and "collation" not in self.subject.label and dice.chance(0.06)
        if not has_outside_view:
            self.models["m2"] = self._draw_reader()
        yield Write(self.subject.label, dict(self.models))
        yield Run()
        if has_outside_view:
            yield from self._add_outside_view()
        if forgets:
            yield Load("raw", f"delete from raw.s where day <= '{dice.choice(DAYS)}'")
        for _ in range(2 if dice.chance(0.25 if self.kind == "cursor" else 0.05) else 1):
            yield from self._draw_round()

    def _draw_round(self) -> Iterator[Event]:
        dice = self.dice
        is_plain = self.subject.label == "plain"
        first = self._draw_by_hand() if is_plain else self._draw_change()
        yield first
        if dice.chance(0.04):
            yield Run(stop_after=1)
        if dice.chance(0.35):
            yield self._draw_by_hand() if dice.chance(0.25) and not isinstance(first, ByHand) else self._draw_change()
        yield Run()

    def _make_subject_models(self) -> dict[str, Model]:
        chosen = self.chosen
        x = chosen["x"]
        if self._needs_fixed_type():
            x = f"cast({x} as text)"
        query = f"select s.id, s.day, s.k, s.v, s.changed, {x} as x from {self.source} as s {chosen['join']}".strip()
        model = Model(self.form.format(query), self.kind, self.subject.keys, chosen["hook"], self.subject.unobservable)
        if "m1" in self.models:
            model = replace(model, outside_view=self.models["m1"].outside_view)
        if "function" in chosen:
            return {"pf": chosen["function"], "m1": model}
        return {"m1": model}

    def _needs_fixed_type(self) -> bool:
        """An incremental model refuses some changes of type, and so does a table under someone else's view."""
        if self.subject.readers:
            return False
        return len(self.subject.expressions) > 1 or len(self.subject.joins) > 1

    def _draw_reader(self) -> Model:
        query = self.dice.choice(self.subject.readers or _READERS)
        kinds = {"table": 6, "view": 1}
        if "day" in query:
            kinds["partitioned"] = 3
        return Model(query, self.dice.weighted(kinds))

    def _add_outside_view(self) -> Iterator[Event]:
        """Its reader has a name that sorts before the model's, so that only an edge can put it after."""
        yield ByHand("a source view over a model", _OUTSIDE_VIEW)
        self.models["m1"] = replace(self.models["m1"], outside_view=_OUTSIDE_VIEW)
        self.models["a2"] = Model("select * from raw.outside")
        yield Write("a reader of that view", {name: self.models[name] for name in ("m1", "a2")})
        yield Run()

    def _draw_change(self) -> Event:
        dice = self.dice
        editable = [part for part, versions in self.versions.items() if len(versions) > 1]
        share = 0.55 if editable else 0.9
        if self.changes and (not self.subject.ordinary_changes or dice.chance(share)):
            return Load("raw", self.changes.pop())
        if editable and dice.chance(0.9):
            part = dice.choice(editable)
            self.chosen[part] = dice.choice([other for other in self.versions[part] if other != self.chosen[part]])
            edited = self._make_subject_models()
            self.models |= edited
            return Write(f"edit of the {part}", edited)
        return Load("raw", draw_row_change(dice, next(self.serials)))

    def _draw_by_hand(self) -> Event:
        dice = self.dice
        if self.subject.ordinary_changes and dice.chance(0.35):
            return self._draw_source_swap()
        name = dice.choice([name for name, model in self.models.items() if model.folder == "models"])
        model = self.models[name]
        if model.kind == "view":
            query = model.query.replace(" m0", " analytics.m0").replace(" m1", " analytics.m1")
            query = query.replace("pf(", "analytics.pf(")
            sql = f"create or replace view analytics.{name} as select * from ({query}) as own limit 1"
            return ByHand("our view replaced", sql)
        if "a2" not in self.models and dice.chance(0.2):
            return ByHand("our table dropped", f"drop table analytics.{name} cascade")
        return ByHand("our table emptied", f"{dice.choice(('truncate', 'delete from'))} analytics.{name}")

    def _draw_source_swap(self) -> Load:
        serial = next(self.serials)
        if self.source == "raw.through":
            rows = f"select * from raw.s where day = '{DAYS[0]}' or id % 3 <> {serial % 3}"
            return Load("raw", f"create or replace view raw.through as {rows}")
        statements = (
            "create table raw.fresh as select * from raw.s",
            f"update raw.fresh set v = v + 1 where id <= {self.dice.randrange(6)}",
            f"alter table raw.s rename to old{serial}",
            "alter table raw.fresh rename to s",
        )
        return Load("raw", "; ".join(statements))
