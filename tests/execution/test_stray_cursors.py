"""Cursor values that are in the future, NULL, tied or late, in runs and in printed statements."""

from datetime import UTC, datetime, timedelta

import pytest

from support.site import cursored, partitioned

QUERY = "select id, amount, changed from raw.payments"


@pytest.fixture(params=["run", "printed"])
def advance(request):
    """Brings every model up to date, and checks its rows against its query."""

    def advance(site):
        if request.param == "printed":
            for step in site.plan().models:
                site.sql(";\n".join(step.sql.statements))
            assert site.wrong() == {}
        site.settle()

    return advance


def create(site, kind="timestamp", values=("'2026-03-01'", "'2026-03-05'", "'2026-03-09'")):
    site.sql(f"create table raw.payments (id integer, amount integer, changed {kind})")
    for number, value in enumerate(values, 1):
        add(site, number, value)


def add(site, number, value):
    site.sql(f"insert into raw.payments values ({number}, {number}, {value})")


@pytest.mark.parametrize(
    ("strategy", "stray"),
    [("append", "null"), ("merge", "null"), ("merge", "'2099-01-01'"), ("delete_insert", "'2099-01-01'")],
)
def test_a_stray_row_stops_nothing_and_follows_its_correction(duck, advance, strategy, stray):
    create(duck)
    add(duck, 4, stray)
    add(duck, 5, stray)
    duck.build(kept=cursored(QUERY, strategy), total="select sum(id) as ids, max(changed) as last from kept")
    add(duck, 6, "'2026-03-10'")
    duck.sql("update raw.payments set changed = '2026-03-11' where id = 4")
    advance(duck)
    duck.sql("update raw.payments set changed = '2026-03-05' where id = 5")
    advance(duck)


@pytest.mark.parametrize("kind", ["date", "timestamptz", "text"])
def test_tomorrow_stops_nothing(pg, advance, kind):
    create(pg, kind)
    add(pg, 4, f"'{datetime.now(UTC).date() + timedelta(days=1)}'")
    pg.build(kept=cursored(QUERY, "append"))
    add(pg, 5, "'2026-03-10'")
    add(pg, 6, "'2026-03-09'")
    advance(pg)


def test_a_value_that_was_in_the_future_at_the_last_build_is_not_started_from(duck, clock):
    create(duck)  # the clock stands at 2026-03-05
    duck.build(kept=cursored(QUERY))
    add(duck, 4, "'2026-03-06'")
    clock.advance(timedelta(days=9))
    duck.settle()


@pytest.mark.any_engine
def test_an_outlier_among_numbers_stops_nothing(site, advance):
    create(site, "integer", (1, 2, 3, 4, 999, 999999))
    site.build(kept=cursored(QUERY, "append"))
    add(site, 7, 5)
    advance(site)


def test_a_future_value_in_an_input_does_not_let_rows_through_early(site):
    create(site)
    add(site, 4, "'2099-01-01'")
    site.sql("create table raw.fees as select id, changed as booked from raw.payments where id in (1, 4)")
    query = "select id, booked, changed from raw.payments left join raw.fees using (id)"
    site.build(kept=cursored(query, "append", "cursor_inputs (raw.payments changed, raw.fees booked)"))
    assert site.rows("select id from analytics.kept") == [(1,), (4,)]
    site.sql("insert into raw.fees values (2, '2026-03-05'), (3, '2026-03-09')")
    site.settle()


@pytest.mark.parametrize("strategy", ["append", "merge"])
def test_a_row_with_no_cursor_goes_with_its_source_row(duck, advance, strategy):
    create(duck)
    add(duck, 4, "null")
    duck.build(kept=cursored(QUERY, strategy))
    duck.sql("delete from raw.payments where id = 4")
    advance(duck)


@pytest.mark.parametrize(("strategy", "ids"), [("append", [1, 2, 3, 4, 5, 6]), ("delete_insert", [1, 2, 4, 5, 6])])
@pytest.mark.any_engine
def test_a_source_that_holds_only_new_rows_costs_no_history(site, strategy, ids):
    create(site)
    add(site, 4, "'2099-01-01'")
    site.build(kept=cursored(QUERY, strategy))
    site.sql("delete from raw.payments")
    add(site, 5, "'2026-03-09'")
    add(site, 6, "'2026-03-10'")
    site.run()
    assert site.rows("select id from analytics.kept") == [(each,) for each in ids]


@pytest.mark.parametrize(("strategy", "policy"), [("append", "full"), ("merge", "full"), ("merge", "bounded-30d")])
@pytest.mark.parametrize("parent", [f"MODEL (materialized view); {QUERY}", QUERY + " order by id limit 99"])
def test_late_and_changed_rows_are_taken_with_new_ones(duck, strategy, policy, parent):
    create(duck, values=("'2026-03-01'", "'2026-03-05'", "'2026-03-09 10:00'"))
    duck.build(parent=parent, kept=cursored("select * from parent", strategy, f"replay_on_data_change {policy}"))
    add(duck, 4, "'2026-03-09 09:00'")
    add(duck, 5, "'2026-03-12'")
    duck.sql("update raw.payments set amount = 0 where id = 2")
    duck.settle()


@pytest.mark.parametrize(("strategy", "setting"), [("merge", ""), ("append", 'retention = "forever"')])
def test_an_updated_row_leaves_the_oldest_day(duck, strategy, setting):
    create(duck)
    duck.config(f'[sources."raw.payments"]\n{setting}')
    duck.build(kept=cursored(QUERY, strategy, "replay_on_data_change full"))
    duck.sql("update raw.payments set changed = '2026-03-12' where id = 1")
    duck.settle()
    duck.settle()


def test_a_source_that_holds_only_new_rows_costs_no_history_when_all_are_in_the_future(duck):
    create(duck, values=["'2099-01-01'"])
    duck.build(kept=cursored(QUERY, "append"))
    duck.sql("delete from raw.payments")
    add(duck, 2, "'2099-01-02'")
    duck.run()
    duck.run(force=True)
    assert duck.rows("select id from analytics.kept") == [(1,), (2,)]


@pytest.mark.any_engine
def test_late_numbers_are_taken_and_purged_ones_kept(site):
    create(site, "integer", (1, 3, 5))
    site.build(kept=cursored(QUERY, "append", "replay_on_data_change full"))
    site.sql("delete from raw.payments where id = 1")
    add(site, 4, 4)
    site.run()
    assert site.rows("select changed from analytics.kept") == [(1,), (3,), (4,), (5,)]


def test_the_plan_says_that_the_default_passes_over_late_rows(duck):
    create(duck)
    duck.build(kept=cursored(QUERY))
    add(duck, 4, "'2026-03-02'")
    assert "passed over" in " ".join(duck.steps()["kept"].notes)


def test_a_future_value_does_not_blind_a_snapshot_by_column(site):
    create(site)
    add(site, 4, "'2099-01-01'")
    site.config('[sources."raw.payments"]\nsnapshot = "column"\ncolumn = "changed"')
    site.build(copied=QUERY, daily=partitioned("select id, cast(changed as date) as day from raw.payments"))
    add(site, 5, "'2026-03-10'")
    site.settle()
    site.sql("update raw.payments set changed = '2026-03-02' where id = 4")
    site.settle()
