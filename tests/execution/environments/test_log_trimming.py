"""`gc` deletes the records that no plan needs, and every reader goes on rightly."""

from datetime import timedelta

from airflow_provider_sqb.errors import StateMovedError
from support.environments import Environment
from support.site import partitioned

NOW = timedelta(0)
TOTAL = "select sum(pages) as pages from raw.visits"
DAILY = partitioned("select day, sum(pages) as pages from raw.visits group by day")


def land(site, day="2026-03-04"):
    site.sql(f"insert into raw.visits values ('{day}', 1, 1, null)")


def count_records(site):
    return site.value("select count(*) from _sqb.log")


def test_the_log_shrinks_to_what_plans_need(site):
    site.build(total=TOTAL)
    for _ in range(4):
        land(site)
        site.run()
    assert (site.workspace.gc().records, count_records(site)) == (0, 10)
    assert (site.workspace.gc(ttl=NOW, dry_run=True).records, count_records(site)) == (7, 10)
    assert (site.workspace.gc(ttl=NOW).records, count_records(site)) == (7, 3)
    assert site.planned() == set()

    site.write(total=f"{TOTAL} where shopper = 1")
    assert site.steps()["total"].reason == "query_changed"
    site.settle()


def test_a_reader_that_was_left_out_keeps_its_changes_across_a_rename(duck):
    visits = partitioned("select day, pages from raw.visits")
    duck.build(visits=visits, daily=DAILY.replace("raw.visits", "visits"))
    land(duck, "2026-03-01")
    duck.run(select=("visits",))
    duck.write(visits=None, daily=None)
    duck.write(
        views=visits.replace("MODEL (", "MODEL (migrate_from visits, "), daily=DAILY.replace("raw.visits", "views")
    )
    for day in ("2026-03-02", "2026-03-03"):
        land(duck, day)
        duck.run(select=("views",))
    assert duck.workspace.gc(ttl=NOW).records > 0
    assert duck.steps()["daily"].unit == {"partitions": ["2026-03-01", "2026-03-02", "2026-03-03"]}
    duck.settle()


def test_an_environment_keeps_what_prod_has_done_since_it_looked(duck, clock):
    duck.build(daily=DAILY, total="select sum(pages) as pages from daily")
    duck.write(total="select -sum(pages) as pages from daily")
    dev = Environment(duck, "dev")
    for _ in range(2):
        land(duck)
        duck.run(select=("daily",))
    clock.advance(timedelta(days=3))
    dev.run()
    land(duck)
    duck.run(select=("daily",))
    assert duck.workspace.gc(ttl=timedelta(days=2)).records > 0
    dev.run()
    assert duck.value("select pages from analytics__dev.total") == -33


def test_a_plan_that_is_older_than_the_log_is_refused(duck):
    duck.build(total=TOTAL, other="select count(*) as n from raw.visits")
    duck.write(late=TOTAL)
    old = duck.workspace.prepare().only("late")
    for _ in range(3):
        land(duck)
        duck.run(exclude=("late",))
    duck.workspace.gc(ttl=NOW)
    (error,) = duck.workspace.run(old).errors
    assert isinstance(error, StateMovedError)
    duck.settle()
