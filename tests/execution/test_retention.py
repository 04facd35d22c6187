"""What a source's retention makes of partitions that vanish, and the history that then cannot be computed again."""

import json

import pytest

from airflow_provider_sqb import Restatement, SqbError, Workspace
from airflow_provider_sqb.cli.main import main
from airflow_provider_sqb.partitions import batches
from airflow_provider_sqb.planning.validation import batches as planned_batches
from support.site import cursored, partitioned

BY_DAY = "select day, sum(pages) as pages from raw.visits group by day"
BY_MONTH = "select cast(date_trunc('month', day) as date) as day, sum(pages) as pages from raw.visits group by 1"
SHIFTED = "select day + 1 as day, pages from raw.visits"
DAILY = partitioned(BY_DAY)
MONTHLY = partitioned(BY_MONTH, "month")
VANISH = "delete from raw.visits where day < '2026-03-02'"
ALL_PAGES = 30


def retain(site, retention):
    setting = f'retention = "{retention}"' if retention else ""
    site.config(f'[sources."raw.visits"]\npartition_column = "day"\n{setting}')


def pages(site, name="daily"):
    return site.value(f"select sum(pages) from analytics.{name}")


def restate(site, name, **limits):
    workspace = site.workspace
    result = workspace.run(workspace.prepare(workspace.restating(Restatement(models=(name,), **limits))))
    return result.errors


def expire(site, retention="2d", **models):
    retain(site, retention)
    site.build(**models)
    site.sql(VANISH)
    return site.attempt()


def test_every_run_fails_until_the_retention_says_that_the_rows_were_deleted(site, capsys, monkeypatch):
    lens = "MODEL (materialized view); select day, pages from copied"
    daily = partitioned("select day, pages from lens")
    result = expire(site, None, copied="select day, pages from raw.visits", lens=lens, daily=daily)
    (error,) = result.errors
    assert "`raw.visits` have vanished (2026-02-27, 2026-03-01), and their rows are kept in daily" in str(error)
    assert (pages(site), pages(site, "copied")) == (ALL_PAGES, 23)
    assert site.run(select=("copied",)) == set()

    monkeypatch.chdir(site.root)
    assert main(["run", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["errors"] == [str(error)]
    for command in ("plan", "status"):
        assert main([command]) == 0
        assert "vanished" in capsys.readouterr().out

    retain(site, "forever")
    site.settle()


@pytest.mark.any_engine
def test_a_later_duration_settles_what_is_past_it_and_deletes_the_rest(site):
    expire(site, None, daily=DAILY)
    retain(site, "4d")
    site.run()
    assert pages(site) == 25
    retain(site, "90d")
    site.run(full_refresh=True)
    assert pages(site) == 25


@pytest.mark.any_engine
@pytest.mark.parametrize("limits", [{}, {"partitions": "2026-02-27,2026-03-01"}])
def test_restating_the_source_deletes_what_vanished(site, limits):
    expire(site, None, daily=DAILY, monthly=MONTHLY)
    assert restate(site, "raw.visits", **limits) == []
    assert site.wrong() == {}
    assert site.run() == set()


@pytest.mark.any_engine
@pytest.mark.parametrize("snapshot", ["", 'snapshot = "column"\ncolumn = "seen_at"'])
def test_an_emptied_source_fails_runs_until_its_rows_are_back(site, snapshot):
    site.config(f'[sources."raw.visits"]\n{snapshot}')
    site.build(daily=DAILY)
    site.sql("create table raw.saved as select * from raw.visits; delete from raw.visits")
    assert site.attempt().exit_code == 1
    assert pages(site) == ALL_PAGES
    site.sql("insert into raw.visits select day, shopper, pages + 1, seen_at from raw.saved")
    site.settle()


@pytest.mark.any_engine
def test_what_expires_while_a_source_is_not_observed_is_kept(site):
    retain(site, "2d")
    site.build(daily=DAILY)
    site.config('[sources."raw.visits"]\nsnapshot = "none"')
    site.run()
    site.sql(VANISH)
    retain(site, "2d")
    site.run()
    assert pages(site) == ALL_PAGES


@pytest.mark.any_engine
def test_readers_that_hold_nothing_there_or_never_delete_do_not_fail_the_run(site):
    recent = partitioned("select day, pages from raw.visits where day > '2026-03-01'")
    log = cursored("select day as changed, pages from raw.visits", "append")
    assert expire(site, None, recent=recent, log=log).errors == []
    site.build(monthly=MONTHLY)
    site.sql("insert into raw.visits values ('2026-03-05', 1, 100, null)")
    site.run()
    assert (pages(site, "monthly"), pages(site, "log")) == (123, 130)


@pytest.mark.any_engine
def test_an_environment_fails_as_prod_does(site):
    expire(site, None, daily=DAILY)
    site.write(daily=partitioned(BY_DAY.replace("sum(pages)", "sum(pages + 0)")))
    workspace = Workspace(site.root, environment="dev")
    assert "vanished" in str(workspace.run(workspace.prepare()).errors[0])
    assert site.value(f"select sum(pages) from {workspace.relation_of('daily')}") == ALL_PAGES


@pytest.mark.parametrize("query", [BY_DAY, SHIFTED])
def test_no_restatement_of_a_model_deletes_expired_history(site, query):
    expire(site, daily=partitioned(query), total=partitioned("select day, pages from daily"))
    for limits in ({"start": "2026-02-01", "end": "2026-03-04"}, {"partitions": "2026-02-27..2026-03-02"}, {}):
        assert restate(site, "daily", **limits) == []
        assert (pages(site), pages(site, "total")) == (ALL_PAGES, ALL_PAGES)
    assert restate(site, "raw.visits") == []
    assert pages(site) == ALL_PAGES
    site.run(recreate=("daily",))
    assert site.wrong() == {}


@pytest.mark.any_engine
def test_a_partly_expired_month_keeps_its_value_and_says_so(site):
    shifted = partitioned(BY_MONTH.replace("'month', day", "'month', day + 1"), "month")
    expire(site, monthly=MONTHLY, shifted=shifted)
    site.sql("insert into raw.visits values ('2026-03-04', 1, 1, null)")
    notes = " ".join(site.steps()["monthly"].notes)
    assert "The change in `raw.visits` is held back from day 2026-03" in notes
    assert "sqb restate --model raw.visits" in notes
    site.run()
    assert "held back" in site.workspace.status()[0].outdated[0]
    site.build(monthly=MONTHLY.replace("sum(pages)", "sum(pages + 1)"))
    site.run(full_refresh=True)
    assert (pages(site, "monthly"), pages(site, "shifted")) == (ALL_PAGES, ALL_PAGES)
    assert restate(site, "raw.visits", partitions="2026-02-27..2026-03-01") == []
    assert site.wrong() == {}


@pytest.mark.any_engine
def test_a_change_in_an_incremental_input_does_not_wipe_what_a_source_lost(site):
    site.sql("create table raw.calls as select distinct day, 0 as pages from raw.visits")
    both = partitioned("select day, pages from raw.visits union all select day, pages from calls")
    expire(site, calls=partitioned("select day, pages from raw.calls"), daily=both)
    site.sql("insert into raw.calls values ('2026-03-01', 0)")
    site.run()
    assert pages(site) == ALL_PAGES


@pytest.mark.any_engine
def test_a_partly_expired_window_keeps_its_value(site):
    query = """select a.day, sum(b.pages) as pages from (select distinct day from raw.visits) a
        join raw.visits b on b.day between a.day - 1 and a.day group by a.day"""
    expire(site, rolling=partitioned(query, extra="window (visits 2)"))
    site.sql("insert into raw.visits values ('2026-03-02', 1, 1, null)")
    site.run()
    assert site.rows("select pages from analytics.rolling where day in ('2026-03-02', '2026-03-03')") == [(17,), (8,)]


@pytest.mark.any_engine
@pytest.mark.parametrize(
    "edited",
    [BY_MONTH, f"MODEL (materialized view); {BY_MONTH}", DAILY, MONTHLY.replace(" day,", " month,")],
    ids=["table", "view", "grain", "column"],
)
def test_an_edit_that_cannot_keep_expired_history_needs_recreate(site, edited):
    expire(site, monthly=MONTHLY)
    site.write(monthly=edited.replace("'month', month", "'month', day"))
    with pytest.raises(SqbError, match="--recreate monthly"):
        site.run(full_refresh=True)
    assert pages(site, "monthly") == ALL_PAGES
    site.run(recreate=("monthly",))
    assert site.wrong() == {}


@pytest.mark.any_engine
def test_a_rename_and_a_coarser_grain_keep_expired_history(site):
    expire(site, daily=DAILY)
    site.build(daily=None, monthly=partitioned(BY_MONTH, "month", "migrate_from daily"))
    assert pages(site, "monthly") == ALL_PAGES


@pytest.mark.any_engine
def test_too_many_batches_are_refused_by_the_plan_of_a_first_build(site, monkeypatch):
    for module in (batches, planned_batches):
        monkeypatch.setattr(module, "MOST_BATCHES", 4)
    site.write(
        copied="select day, pages from raw.visits",
        daily=partitioned("select day, pages from copied", extra="batch_size 1"),
    )
    with pytest.raises(SqbError, match="`daily` would take 5 batches"):
        site.plan()
    site.write(daily=partitioned("select day, pages from copied", extra="batch_size 2"))
    site.settle()


@pytest.mark.parametrize("strategy", ["append", "merge"])
def test_a_cursor_model_keeps_its_history_though_its_source_has_no_partitions(site, strategy):
    site.build(log=cursored("select pages as id, pages, seen_at as changed from raw.visits", strategy))
    site.sql(VANISH)
    for limits in ({"start": "2026-02-01", "end": "2026-03-04"}, {}):
        assert restate(site, "log", **limits) == []
        assert pages(site, "log") == ALL_PAGES
    site.config('[sources."raw.visits"]\nretention = "2d"')
    site.run(full_refresh=True)
    assert pages(site, "log") == ALL_PAGES
    site.run(recreate=("log",))
    assert site.wrong() == {}


@pytest.mark.any_engine
@pytest.mark.parametrize("query", [SHIFTED, "select day, pages from raw.visits order by day limit 100"])
def test_what_vanishes_is_seen_though_no_partitions_are_tied_to_the_source(site, query):
    site.build(daily=partitioned(query))
    site.sql(VANISH)
    site.run_past_vanished()
    assert pages(site) == ALL_PAGES
    site.config('[sources."raw.visits"]\nretention = "forever"')
    site.settle()


@pytest.mark.any_engine
def test_a_cursor_model_that_follows_deletions_fails_the_run_too(site):
    log = cursored("select pages, seen_at as changed from raw.visits", "delete_insert", "replay_on_data_change full")
    site.build(log=log)
    site.sql(VANISH)
    site.run_past_vanished()
    assert pages(site, "log") == ALL_PAGES
    site.config('[sources."raw.visits"]\nretention = "forever"')
    site.settle()
