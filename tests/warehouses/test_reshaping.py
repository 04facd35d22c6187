"""Views, grants and indexes outlive a change of columns."""

import psycopg
import pytest

VIEW = "MODEL (materialized view); "
BASE = "select shopper, city, level from raw.shoppers"
EDITS = [
    "select shopper, city, level, 1 as extra from raw.shoppers",
    "select 1 as extra, level, shopper, city from raw.shoppers",
    "select shopper, city, cast(level as text) as level from raw.shoppers",
    "select shopper, city from raw.shoppers",
    VIEW + BASE,
]


def may_read(site, name):
    return site.value(f"select has_table_privilege('pg_monitor', 'analytics.{name}', 'select')")


@pytest.mark.parametrize("edit", EDITS)
def test_our_views_follow_and_other_peoples_survive(site, edit):
    site.build(base=BASE, lens=VIEW + "select * from base", top=VIEW + "select * from lens", end_of="select * from top")
    site.sql("create view raw.direct as select city from analytics.base")
    site.sql("create view raw.indirect as select city from analytics.top")
    if site.is_postgres:
        site.sql("grant select on all tables in schema analytics to pg_monitor")
    for text in (edit, BASE):
        site.write(base=text)
        site.settle()
        assert site.rows("select * from raw.direct") == site.rows("select * from raw.indirect")
        assert site.value("select count(*) from raw.direct") == 3
    assert not site.is_postgres or all(may_read(site, name) for name in site.models)


def test_a_column_renamed_in_a_table_and_its_view_at_once(pg):
    pg.build(base=BASE, lens=VIEW + "select city from base")
    pg.sql("grant select on analytics.lens to pg_monitor")
    pg.write(base="select shopper, city as town from raw.shoppers", lens=VIEW + "select town from base")
    pg.run(select=("base",))
    with pytest.raises(psycopg.Error, match="awaits its rebuild"):
        pg.rows("select * from analytics.lens")
    pg.write(base=BASE, lens=VIEW + "select city from base")
    pg.settle()
    assert may_read(pg, "lens")


@pytest.mark.parametrize("kind", ["view", "materialized view"])
@pytest.mark.parametrize("on", ["base", "lens"])
def test_a_column_that_someone_elses_view_uses_is_not_dropped(pg, kind, on):
    pg.build(base=BASE, lens=VIEW + "select * from base")
    pg.sql(f"create {kind} raw.theirs as select level from analytics.{on}")
    pg.write(base="select shopper from raw.shoppers")
    (error,) = pg.attempt().errors
    assert "raw.theirs" in str(error) and "`level`" in str(error)
    assert pg.value(f"select sum(level) from analytics.{on}") == 6


def test_indexes_column_grants_and_view_options_outlive_a_reordering(pg):
    pg.build(base=BASE)
    pg.sql(
        "create index by_city on analytics.base (city); alter table analytics.base add primary key (level);"
        "grant select (city) on analytics.base to pg_monitor;"
        "create view raw.guarded with (security_barrier) as select city from analytics.base"
    )
    pg.write(base=EDITS[1])
    pg.settle()
    assert pg.rows("select indexname from pg_indexes where tablename = 'base'") == [("base_pkey",), ("by_city",)]
    assert pg.value("select has_column_privilege('pg_monitor', 'analytics.base', 'city', 'select')")
    assert pg.value("select reloptions from pg_class where relname = 'guarded'") == ["security_barrier=true"]


def test_a_reader_in_an_older_snapshot_keeps_seeing_the_old_rows(pg):
    pg.build(base=BASE)
    with pg.connect() as reader:
        reader.execute("begin isolation level repeatable read; select 1")
        pg.build(base=BASE + " where level = 1")
        assert reader.execute("select count(*) from analytics.base").fetchone() == (3,)
