"""How an environment differs from prod."""

import pytest

from airflow_provider_sqb import Request
from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.execution.environments.diff import ColumnDiff
from airflow_provider_sqb.warehouses.comparing import ChangedRow
from support.environments import Environment
from support.site import partitioned

KEYED = "MODEL (unique_key [id]); "


def values(rows):
    return f"select * from (values {rows}) as t (id, word)"


def compared(site, before, after, **request):
    site.build(**before)
    site.write(**after)
    dev = Environment(site, "dev")
    dev.run(**request)
    return {model.name: model for model in dev.workspace.diff().models}


def counts(model):
    return model.rows.before, model.rows.after, model.rows.added, model.rows.removed, model.rows.changed


def test_rows_are_matched_by_key_or_else_whole(site):
    old, new = values("(1, 'a'), (2, 'b'), (3, null), (null, 'n')"), values("(1, 'a'), (3, ''), (4, 'd'), (null, 'm')")
    twice = values("(1, 'a'), (1, 'a'), (1, 'a'), (2, null)")
    found = compared(
        site,
        {"keyed": KEYED + old, "whole": old, "twice": KEYED + values("(1, 'a'), (2, null)"), "quiet": old},
        {"keyed": KEYED + new, "whole": "MODEL (materialized view); " + new, "twice": KEYED + twice},
    )
    assert {name: counts(model) for name, model in found.items()} == {
        "keyed": (4, 4, 1, 1, 2),
        "whole": (4, 4, 3, 3, None),
        "twice": (2, 4, 2, 0, None),
    }
    rows = found["keyed"].rows
    assert (rows.added_samples, rows.removed_samples) == (({"id": "4", "word": "d"},), ({"id": "2", "word": "b"},))
    assert ChangedRow({"id": "3"}, {"word": None}, {"word": ""}) in rows.changed_samples
    assert ChangedRow({"id": None}, {"word": "n"}, {"word": "m"}) in rows.changed_samples
    assert rows.changed_by_column == {"word": 2}
    assert "not unique" in found["twice"].notes[0]
    (one,) = Environment(site, "dev").workspace.diff(Request(select=("whole",)), samples=1).models
    assert (one.rows.added, len(one.rows.added_samples)) == (3, 1)


def test_columns_of_any_type_are_compared(site):
    nested = """select 1 as id, cast('{{"a": {}}}' as json) as doc, array[1, {}] as list"""
    found = compared(
        site,
        {
            "typed": "select 1 as id, 2 as n, 'x' as gone",
            "nested": KEYED + nested.format(1, 2),
            "alike": nested.format(1, 2),
            "apart": "select 1 as a",
            "large": "select cast(9007199254740993 as bigint) as n",
        },
        {
            "typed": 'select cast(1 as bigint) as id, cast(2 as decimal(9, 2)) as n, true as "New one"',
            "nested": KEYED + nested.format(2, 3),
            "alike": nested.format(1, "1 + 1"),
            "apart": "select 1 as b",
            "large": "select cast(9007199254740992 as decimal(20, 0)) as n",
        },
    )
    changes = {column.name: (bool(column.before), bool(column.after)) for column in found["typed"].columns}
    assert changes == {"id": (True, True), "n": (True, True), "gone": (True, False), "New one": (False, True)}
    assert (found["typed"].state, counts(found["typed"])) == ("changed", (1, 1, 0, 0, None))
    assert found["nested"].rows.changed_by_column == {"doc": 1, "list": 1}
    assert found["alike"].state == "same"
    assert found["apart"].columns[0] == ColumnDiff("a", found["apart"].columns[1].after, None)
    assert counts(found["large"]) == (1, 1, 1, 1, None)


def test_new_removed_and_renamed_models(site):
    one = values("(1, 'a')")
    found = compared(
        site,
        {"old": one, "gone": one},
        {"old": None, "gone": None, "fresh": KEYED + one, "new": "MODEL (migrate_from old); " + values("(1, 'b')")},
    )
    assert {name: model.state for name, model in found.items()} == {
        "fresh": "added",
        "gone": "removed",
        "new": "changed",
    }
    assert (counts(found["fresh"]), counts(found["new"])) == ((0, 1, 1, 0, 0), (1, 1, 1, 1, None))


def test_a_preview_is_compared_within_its_range(site):
    daily = "select day, sum(pages) + {} as pages from raw.visits group by day"
    found = compared(
        site,
        {"daily": partitioned(daily.format(0)), "total": "select sum(pages) as pages from daily"},
        {"daily": partitioned(daily.format(1))},
        start="2026-03-02",
        end="2026-03-03",
    )
    assert counts(found["daily"]) == (2, 2, 2, 2, None)
    assert all("preview" in found[name].notes[0] for name in ("daily", "total"))


def test_it_needs_an_environment_that_has_run(duck):
    duck.write(one="select 1 as n")
    with pytest.raises(UsageError, match="--env"):
        duck.workspace.diff()
    with pytest.raises(UsageError, match="never run"):
        Environment(duck, "dev").workspace.diff()
