"""Tables and views of the project that were changed by hand are put right, and what only looks so is left alone."""

import pytest
from msgspec import json

from airflow_provider_sqb.errors import ProjectError
from support.environments import Environment
from support.site import partitioned

VIEW = "MODEL (materialized view); select shopper, pages from {}"
TOTAL = "select sum(pages) as pages from v"
DAILY = "select day, sum(pages) as pages from raw.visits group by day"
LOG = "MODEL (materialized incremental, incremental_strategy append, cursor seen_at); select * from raw.visits"


def swap(site, name, columns="*"):
    site.sql(f"""create table analytics.fresh as select {columns} from analytics.{name};
        drop table analytics.{name}; alter table analytics.fresh rename to {name}""")


def test_emptied_and_swapped_tables_are_built_again(site):
    site.build(a="select * from raw.shoppers", daily=partitioned(DAILY), log=LOG, n="select count(*) as n from log")
    site.sql("truncate analytics.a; delete from analytics.log")
    swap(site, "daily", "day, pages + 1 as pages")
    assert {name: step.reason for name, step in site.steps().items()} == {
        **dict.fromkeys(["a", "daily", "log"], "relation_changed"),
        "n": "upstream_changed",
    }
    site.settle()
    swap(site, "a", "shopper, city, level + 1 as level")
    site.settle()


def test_maintenance_and_restores_cost_no_history(site):
    site.build(log=LOG, a="select * from raw.shoppers", none="select 1 as n where false")
    site.sql("delete from raw.visits where day = '2026-03-02'")
    site.run()
    site.sql("vacuum full" if site.is_postgres else "checkpoint")
    site.sql("comment on table analytics.a is 'theirs'; delete from analytics.a where shopper = 1")
    assert site.planned() == set()
    swap(site, "log")
    assert site.run() == set()
    assert site.value("select count(*) from analytics.log") == 7


def test_a_restore_of_everything_plans_nothing(site):
    site.build(log=LOG, a="select * from raw.shoppers")
    swap(site, "log")
    swap(site, "a")
    assert site.run() == set()
    swap(site, "a")
    assert site.planned() == {"a"}


def test_a_protected_model_says_what_happened(duck):
    duck.build(daily=partitioned(DAILY, extra="full_refresh false"))
    duck.sql("truncate analytics.daily")
    with pytest.raises(ProjectError, match=r"full_refresh false.*analytics.daily was emptied.*backup"):
        duck.plan()


def test_readers_keep_history_that_cannot_come_back(duck, clock):
    duck.config('[sources."raw.visits"]\nretention = "3d"')
    duck.build(daily=partitioned(DAILY), later=partitioned("select day, pages from daily"))
    duck.sql("delete from raw.visits where day < '2026-03-01'")
    duck.run()
    duck.sql("truncate analytics.daily")
    duck.run()
    assert duck.value("select sum(pages) from analytics.daily") == 28
    assert duck.value("select sum(pages) from analytics.later") == 30


def test_a_replaced_view_is_put_back_and_a_reader_of_it_follows(site):
    site.build(v=VIEW.format("raw.visits"), total=TOTAL)
    site.sql("create or replace view analytics.v as select shopper, pages from raw.visits where pages > 4")
    site.run(select=("total",), scope="all")
    site.settle()


def test_a_build_with_no_seal_stays_fresh_and_is_watched_after_a_run(site):
    site.build(a="select * from raw.visits", v=VIEW.format("a"))
    for key, body in site.rows("select id, body from _sqb.node_states"):
        state = json.decode(body)
        if state.get("built", {}).pop("seal", None):
            text = json.encode(state).decode().replace("'", "''")
            site.sql(f"update _sqb.node_states set body = '{text}' where id = '{key}'")
    site.sql("comment on table analytics.a is null; comment on view analytics.v is null")
    assert site.run() == set()
    site.sql("truncate analytics.a; create or replace view analytics.v as select 1 as shopper, 2 as pages")
    assert site.planned() == {"a", "v"}


@pytest.mark.parametrize("virtual", [False, True])
def test_replaced_pointers_are_put_back(site, virtual):
    site.config("virtual = true" if virtual else "")
    site.build(v=partitioned(DAILY), total=TOTAL)
    where = site
    if not virtual:
        site.write(total=TOTAL + " where pages > 0")
        where = Environment(site, "dev")
        where.run()
    where.sql(f"create or replace view {where.schema}.v as {DAILY} having sum(pages) > 4")
    assert "total" in where.planned()
    where.settle()


def test_views_follow_names_and_not_the_objects_that_had_them(pg):
    pg.build(a="select * from raw.visits", u=VIEW.format("a"), v=VIEW.format("u"), w=VIEW.format("raw.visits"))
    pg.build(total=TOTAL, other="select sum(pages) as pages from w")
    pg.sql("alter table analytics.a rename to backup; update raw.visits set pages = pages + 1")
    pg.settle()
    pg.sql("alter view analytics.u rename to old")
    pg.settle()
    pg.sql("""alter table raw.visits rename pages to x; alter table raw.visits rename shopper to pages;
        alter table raw.visits rename x to shopper""")
    pg.settle()


def test_a_large_indexed_table_is_watched_too(site):
    site.sql("create table raw.many as select n from generate_series(1, 40000) as s(n)")
    keys = "materialized incremental, incremental_strategy append, cursor n"
    hook = 'post_hooks ["create index if not exists by_n on __this (n)"]'
    site.build(many=f"MODEL ({keys}, {hook}); select n, n % 7 as m from raw.many")
    site.sql("delete from analytics.many where n between 100 and 200")
    swap(site, "many")
    assert site.run() == set()
    site.sql("delete from analytics.many")
    assert site.run() == {"many"}
    assert site.value("select count(*) from analytics.many") == 40000


def test_an_exported_and_imported_database_plans_nothing(duck, tmp_path):
    duck.build(log=LOG, a="select * from raw.visits", v=VIEW.format("a where pages < 1e3"), total=TOTAL)
    duck.sql(f"export database '{tmp_path / 'dump'}' (format parquet)")
    (tmp_path / "warehouse.duckdb").unlink()
    duck.sql(f"import database '{tmp_path / 'dump'}'")
    assert duck.run() == set()
    duck.settle()
