"""A commit never counts rows or code as built that the user's statements may not have seen."""

import pytest

from airflow_provider_sqb import Restatement
from airflow_provider_sqb.errors import UsageError
from support.site import partitioned

TOTAL = "select sum(pages) as pages from raw.visits"
DAILY = partitioned("select day, sum(pages) as pages from raw.visits group by day")


def run_elsewhere(site, plan):
    for step in plan.models:
        site.sql(";\n".join(step.sql.statements))


def test_rows_that_land_before_an_unguarded_commit_are_still_built(site):
    site.build(total=TOTAL, doubled="select 2 * pages as pages from total")
    site.sql("update raw.visits set pages = 10 where day = '2026-02-27'")
    run_elsewhere(site, site.plan())
    site.sql("update raw.visits set pages = 20 where day = '2026-02-27'")
    assert "raw.visits stay stale" in site.workspace.commit().warnings[-1]
    assert site.run() == {"total", "doubled"}
    assert site.value("select pages from analytics.doubled") == 96


def test_a_guarded_commit_counts_the_rows_that_its_plan_saw(duck):
    duck.build(total=TOTAL)
    duck.sql("update raw.visits set pages = 10 where day = '2026-02-27'")
    plan = duck.plan()
    run_elsewhere(duck, plan)
    duck.workspace.commit(expect_inputs=plan.inputs_version)
    assert (duck.planned(), duck.value("select pages from analytics.total")) == (set(), 38)


def test_an_edit_needs_the_guard(duck):
    duck.build(total=TOTAL)
    duck.write(total=f"{TOTAL} where shopper = 1")
    with pytest.raises(UsageError, match=r"today's code of total.*--expect-inputs"):
        duck.workspace.commit()
    duck.run()
    assert duck.value("select pages from analytics.total") == 10


def test_a_restatement_is_committed_with_no_guard_and_a_late_row_is_left(duck):
    duck.build(daily=DAILY)
    request = duck.workspace.restating(Restatement(models=("daily",), partitions="2026-03-01"))
    run_elsewhere(duck, duck.workspace.plan(request))
    duck.sql("insert into raw.visits values ('2026-03-02', 1, 10, null)")
    duck.workspace.commit(request)
    assert duck.steps()["daily"].unit == {"partitions": ["2026-03-02"]}
    duck.settle()
