"""Cursor models, changes of their columns, and renames."""

import pytest

from airflow_provider_sqb.plan.request import Restatement
from support.site import cursored, partitioned

QUERY = "select id, amount, changed from raw.payments"
VIEW = "MODEL (materialized view); "


@pytest.fixture
def site(site):
    site.sql(
        "create table raw.payments (id integer, amount integer, changed timestamp);"
        "insert into raw.payments values (1, 10, '2026-03-01 10:00'), (2, 20, '2026-03-05 10:00'),"
        " (3, 30, '2026-03-09 10:00')"
    )
    return site


def amounts(site, name="kept"):
    return dict(site.rows(f"select id, amount from analytics.{name}"))


@pytest.mark.parametrize(
    ("strategy", "extra", "ids"),
    [
        ("merge", "", [1, 2, 3, 4, 5, 8]),
        ("delete_insert", "", [1, 2, 3, 4, 5, 8]),
        ("delete_insert", "unique_key [id]", [1, 2, 3, 4, 5, 8]),
        ("delete_insert", "lookback 2d", [1, 2, 3, 4, 5, 6, 8]),
        ("append", "", [1, 2, 3, 4, 5, 8]),
        ("append", "lookback 2d", [1, 2, 3, 4, 5, 8]),
    ],
)
def test_which_rows_a_step_takes(site, strategy, extra, ids):
    site.build(kept=cursored(QUERY, strategy, extra))
    site.sql(
        "insert into raw.payments values (4, 0, '2026-03-09 10:00:00.000001'), (5, 0, '2026-03-09 10:00'),"
        " (6, 0, '2026-03-07 10:00'), (7, 0, '2026-03-07 09:59'), (8, 0, null)"
    )
    site.run()
    site.run(force=True)
    assert site.rows("select id from analytics.kept") == [(each,) for each in ids]


def test_an_empty_first_build_and_inputs_that_lag_or_are_empty(site):
    site.sql("create table raw.fees (id integer, booked timestamp)")
    query = "select id, amount, changed from raw.payments left join raw.fees using (id)"
    query += " where changed < __cursor_end() and changed >= __cursor_start()"
    site.build(kept=cursored(query, "append", "cursor_inputs (payments changed, raw.fees booked)"))
    assert amounts(site) == {}
    for row, ids in (("(1, '2026-03-05 10:00')", {1, 2}), ("(2, '2026-04-01')", {1, 2, 3})):
        site.sql(f"insert into raw.fees values {row}")
        site.run()
        assert site.rows("select id from analytics.kept") == [(each,) for each in sorted(ids)]


@pytest.mark.parametrize("strategy", ["merge", "append"])
def test_a_replay_replaces_its_range(site, strategy):
    site.build(kept=cursored(QUERY, strategy))
    site.sql("update analytics.kept set amount = 0; insert into analytics.kept values (9, 9, '2026-03-05 11:00')")
    workspace = site.workspace
    workspace.run(workspace.prepare(workspace.restating(Restatement(models=("kept",), partitions="2026-03-05"))))
    assert amounts(site) | {3: 0} == {1: 0, 2: 20, 3: 0}
    site.build(kept=cursored(QUERY.replace("amount", "amount + 1 as amount"), strategy, "replay_on_change bounded-4d"))
    assert site.rows("select id, amount from analytics.kept") == [(1, 0), (2, 21), (3, 31)]
    assert "2026-03-01..2026-03-05" in site.workspace.status()[0].outdated[0]


@pytest.mark.any_engine
@pytest.mark.parametrize(("key", "first"), [("", "oslo"), ("replay_on_data_change full", "pune")])
def test_a_dimension_replays_only_as_its_key_says(site, key, first):
    site.build(kept=cursored("select id, city, changed from raw.payments join raw.shoppers on shopper = id", extra=key))
    site.sql("insert into raw.payments values (7, 0, '2026-03-10')")
    assert site.steps()["kept"].unit == {"range": {"start": "2026-03-09T10:00:00", "end": None}}
    site.sql("update raw.shoppers set city = 'pune'")
    assert ("stops here" in " ".join(site.steps()["kept"].notes)) == (not key)
    site.run()
    assert site.value("select city from analytics.kept where id = 1") == first


def test_new_rows_reach_a_partitioned_reader_by_their_days(site):
    site.build(
        kept=cursored(QUERY, "append"), daily=partitioned("select cast(changed as date) as day, amount from kept")
    )
    site.sql("insert into raw.payments values (4, 40, '2026-03-20')")
    assert site.steps()["daily"].unit["partitions"][0] == "2026-03-09"
    site.settle()


@pytest.mark.parametrize(
    ("policy", "columns", "old", "new"),
    [
        ("append_new_columns", "id, amount, fee, tip", (1, 10, 1, None), (3, 30, 1, 2)),
        ("sync_all_columns", "id, amount, tip", (1, "10", None), (3, "30", 2)),
        ("ignore", "id, amount, fee", (1, 10, 1), (3, 30, 1)),
    ],
)
def test_on_schema_change(site, policy, columns, old, new):
    extra = f"on_schema_change {policy}"
    site.build(
        kept=cursored("select id, amount, 1 as fee, changed from raw.payments", extra=extra),
        lens=VIEW + "select * from kept",
        copied="select * from lens",
    )
    site.build(
        kept=cursored("select 2 as tip, changed, cast(amount as text) as amount, id from raw.payments", extra=extra)
    )
    assert site.rows(f"select {columns} from analytics.copied where id <> 2") == [old, new]
    assert len(site.rows("select * from analytics.copied")[0]) == len(old) + 1
    assert site.planned() == set()


@pytest.mark.parametrize(
    ("policy", "column", "words"),
    [
        ("fail", "amount, 1 as fee", "added fee"),
        ("append_new_columns", "cast(amount + 0.5 as decimal(4, 1)) as amount", "`30.5` does not fit"),
    ],
)
def test_a_change_of_columns_that_is_refused_or_would_lose_digits(site, policy, column, words):
    site.build(kept=cursored(QUERY))
    site.write(kept=cursored(QUERY.replace("amount", column), extra=f"on_schema_change {policy}"))
    (error,) = site.attempt().errors
    assert words in str(error)
    assert amounts(site) == {1: 10, 2: 20, 3: 30}


@pytest.mark.parametrize("place", ["", "schema elsewhere"])
def test_a_rename_moves_history_and_leaves_readers_alone(site, place):
    def readers(name):
        return {"lens": VIEW + f"select * from {name}", "total": f"select sum({name}.amount) as x from {name}"}

    site.build(kept=cursored(QUERY), **readers("kept"))
    site.sql("update analytics.kept set amount = 1")
    site.write(kept=None, second=cursored(QUERY, extra=f"migrate_from kept, {place}"), **readers("second"))
    plan = site.plan()
    assert ({step.name: step.action for step in plan.models}, plan.removed) == (
        {"second": "rename", "lens": "replace_view"},
        (),
    )
    site.run(select=("second",))
    site.write(second=None, kept=cursored(QUERY, extra="migrate_from second"), **readers("kept"))
    site.run()
    site.write(kept=cursored(QUERY))
    assert site.planned() == set()
    assert (site.value("select sum(amount) from analytics.lens"), site.value("select x from analytics.total")) == (
        3,
        60,
    )
    assert [record.reason for record in site.workspace.history("kept") if record.reason] == [
        "renamed",
        "renamed",
        "first_run",
    ]


@pytest.mark.any_engine
def test_a_reader_left_behind_before_a_rename_is_still_stale_after_it(site):
    site.build(kept=cursored(QUERY), total="select sum(amount) as x from kept")
    site.sql("insert into raw.payments values (4, 40, '2026-03-20')")
    site.run(select=("kept",))
    site.write(kept=None, total=None, second=cursored(QUERY, extra="migrate_from kept"))
    site.write(total="select sum(amount) as x from second")
    site.run(select=("second",))
    assert site.steps()["total"].reason == "upstream_changed"
    site.settle()


def test_a_table_becomes_incremental_without_a_rebuild_and_moves_with_its_alias(site):
    site.build(kept=QUERY)
    site.sql("update analytics.kept set amount = 1")
    site.build(kept=cursored(QUERY))
    site.build(kept=cursored(QUERY, extra="alias moved"))
    assert amounts(site, "moved") == {1: 1, 2: 1, 3: 1}
    site.write(kept=QUERY)
    site.settle()


@pytest.mark.any_engine
@pytest.mark.parametrize(("key", "amount"), [("", 10), ("replay_on_data_change full", 11)])
def test_a_change_known_to_lie_behind_the_cursor_is_replayed_or_named(site, key, amount):
    site.config('[sources."raw.payments"]\npartition_column = "changed"')
    site.build(kept=cursored(QUERY, "append", key))
    site.sql("update raw.payments set amount = 11 where id = 1; update analytics.kept set amount = 0 where id = 2")
    assert ("stops here" in " ".join(site.steps()["kept"].notes)) == (not key)
    site.run()
    assert amounts(site) == {1: amount, 2: 0, 3: 30}
