import pytest

from airflow_provider_sqb import Plan, SqbError, Workspace
from support.site import CHAIN

DOUBLED = "select day, shopper, pages * 2 as pages, seen_at from raw.visits"


def test_a_first_plan_has_everything_in_order_and_writes_nothing(site):
    site.write(**CHAIN)
    plan = site.plan()
    assert [step.name for step in plan.models if step.name != "shoppers"] == ["visits", "daily", "total"]
    assert {step.reason for step in plan.models} == {"first_run"}
    assert Plan.from_dict(plan.to_dict()).models == plan.models
    assert site.rows("select 1 from information_schema.schemata where schema_name in ('analytics', '_sqb')") == []
    site.settle()


@pytest.mark.any_engine
def test_an_edit_reaches_its_readers_and_says_why(site):
    site.build(**CHAIN)
    site.write(visits=DOUBLED)
    steps = site.steps()
    assert {name: step.reason for name, step in steps.items()} == {
        "visits": "query_changed",
        "daily": "upstream_changed",
        "total": "upstream_changed",
    }
    assert f"+{DOUBLED}" in steps["visits"].diff
    assert steps["total"].because_of == steps["total"].depends_on == ("daily",)
    site.settle()
    assert site.value("select pages from analytics.total") == 60


@pytest.mark.parametrize(
    "statement",
    [
        "insert into raw.shoppers values (4, 'pune', 1)",
        "insert into raw.shoppers select * from raw.shoppers",
        "update raw.shoppers set city = case city when 'oslo' then 'lima' else 'oslo' end where shopper < 3",
        "delete from raw.shoppers where shopper = 1",
        "truncate raw.shoppers",
    ],
)
def test_every_kind_of_write_moves_a_source(site, statement):
    site.build(**CHAIN)
    site.sql(statement)
    assert {name: step.why for name, step in site.steps().items()} == {
        "shoppers": "source changed: raw.shoppers (via city, shopper)"
    }
    site.settle()


def test_rows_reach_a_reader_through_views_without_rebuilding_them(site):
    site.build(
        lens="MODEL (materialized view); select * from raw.shoppers",
        outer_lens="MODEL (materialized view); select city from lens",
        cities="select distinct city from outer_lens",
    )
    site.sql("insert into raw.shoppers values (4, 'pune', 1)")
    assert site.run(select=("cities",)) == {"cities"}
    assert site.wrong() == {}
    assert site.planned() == set()


@pytest.mark.any_engine
def test_a_reader_left_behind_stays_stale(site):
    site.build(**CHAIN)
    site.write(visits=DOUBLED)
    assert site.run(select=("visits",)) == {"visits"}
    assert site.planned() == {"daily", "total"}
    site.settle()


@pytest.mark.any_engine
def test_metadata_is_listed_once_and_builds_nothing(site):
    site.build(**CHAIN)
    site.write(total='MODEL (description "All pages", owner web); ' + CHAIN["total"].upper())
    plan = site.plan()
    assert (plan.models, plan.metadata_only) == ((), ("total",))
    site.run()
    assert site.plan().metadata_only == ()


def test_a_relation_dropped_or_altered_by_hand_is_built_again(site):
    site.build(**CHAIN)
    site.sql("drop table analytics.total; alter table analytics.shoppers drop column city")
    assert {n: s.reason for n, s in site.steps().items()} == {"total": "first_run", "shoppers": "schema_changed"}
    site.settle()


@pytest.mark.any_engine
def test_a_removed_model_is_listed_and_keeps_its_table(site):
    site.build(**CHAIN)
    site.build(total=None)
    assert site.plan().removed == ("total",)
    assert site.value("select pages from analytics.total") == 30


def test_a_model_whose_table_another_took_over_is_built_again(site):
    site.build(one="select 1 as x")
    site.build(one=None, two="MODEL (alias one); select 2 as x")
    site.write(one="select 1 as x", two=None)
    site.settle()


def test_a_model_may_move_and_come_back(site):
    site.build(base="select 1 as x", lens="MODEL (materialized view); select base.x from base")
    site.build(base="MODEL (schema other, alias moved); select 2 as x")
    assert site.rows("select * from other.moved, analytics.lens") == [(2, 2)]
    site.write(base="select 3 as x")
    site.settle()


@pytest.mark.any_engine
def test_scopes(site):
    site.build(**CHAIN)
    site.write(shoppers="select shopper, upper(city) as city from raw.shoppers")
    site.sql("update raw.visits set pages = 1")
    assert site.planned(scope="changed") == {"shoppers"}
    assert site.planned(scope="refresh") == {"visits", "daily", "total"}
    site.settle()
    assert site.planned(models=("daily",)) == {"daily", "total"}
    assert site.planned(force=True, select=("+daily",)) == {"visits", "daily"}
    assert site.planned(scope="all", select=("daily+",), exclude=("total",)) == {"daily"}


@pytest.mark.any_engine
def test_a_refresh_of_an_edited_model_brings_the_edits_that_it_needs(site):
    site.build(
        levels="select shopper from raw.shoppers", both_of="select pages from raw.visits join levels using (shopper)"
    )
    site.write(
        levels="select shopper, level from raw.shoppers",
        both_of="select pages, level from raw.visits join levels using (shopper)",
    )
    assert site.planned(scope="refresh") == set()
    site.sql("update raw.visits set pages = 1")
    assert site.run(scope="refresh") == {"levels", "both_of"}
    assert site.wrong() == {}


def test_a_forced_build_makes_readers_stale_only_if_its_rows_differ(site):
    site.build(**CHAIN)
    site.run(force=True, select=("visits",))
    assert site.planned() == set()
    site.sql("update analytics.visits set pages = 0")
    site.run(force=True, select=("daily+",))
    site.run(force=True, select=("visits",))
    assert site.planned() == {"daily", "total"}
    site.settle()


@pytest.mark.any_engine
def test_a_stale_upstream_warns_and_a_missing_one_fails(site):
    site.write(**CHAIN)
    with pytest.raises(SqbError, match=r"total.sql:1: .*`daily`, which is not built.*\+total"):
        site.plan(select=("total",))
    site.run()
    site.sql("update raw.visits set pages = 1")
    (warning,) = site.plan(select=("total",)).warnings
    assert "stale: visits" in warning and "+total" in warning


def test_a_missing_source_names_its_reader_and_the_nearest_model(sketch):
    sketch.write(**CHAIN, reader="select 1 as x\nfrom shopers")
    with pytest.raises(SqbError, match=r"reader.sql:2: .*`shopers`.*Did you mean `shoppers`"):
        sketch.plan()


def test_a_table_that_the_project_did_not_build_is_kept(site):
    site.sql("create schema analytics; create table analytics.total as select 99 as precious")
    site.write(**CHAIN)
    with pytest.raises(SqbError, match="--recreate total"):
        site.run()
    assert site.value("select precious from analytics.total") == 99
    site.run(recreate=("total",))
    assert site.wrong() == {}


def test_a_function_that_reads_a_table_counts_as_moved(site):
    if site.is_postgres:
        define = "create or replace function {}(x integer) returns bigint language sql {} as $$ select {} $$"
    else:
        define = "create or replace macro {0}(x) as {2}"
    site.sql(define.format("hidden", "stable", "(select count(*) from raw.shoppers)"))
    site.sql(define.format("plain", "immutable", "x + 1"))
    site.build(reads="select hidden(1) as x", pure="select plain(1) as x")
    assert site.planned() == {"reads"}
    site.sql("delete from raw.shoppers; " + define.format("plain", "immutable", "x + 2"))
    assert site.run() == {"reads", "pure"}
    assert site.wrong() == {}


def test_two_targets_in_one_database_keep_their_own_state(site):
    site.build(**CHAIN)
    other = Workspace(site.root, schema="trial")
    assert len(other.run(other.prepare()).outcomes) == 4
    assert other.plan().models == site.plan().models == ()
