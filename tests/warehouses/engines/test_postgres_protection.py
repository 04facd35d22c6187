"""Policies, rules, triggers and view options on PostgreSQL last, and never make a build keep or double rows."""

import pytest

from support.site import Site, partitioned

MODELS = {
    "a": "select shopper, pages from raw.visits",
    "daily": partitioned("select day, sum(pages) as pages from raw.visits group by day"),
}
NEW_ROW = "insert into raw.visits values ('2026-03-02', 9, 9, null)"


def test_row_policies_stay_and_hide_nothing_from_a_build(pg, monkeypatch):
    pg.sql("""do $$ begin create role builder; exception when duplicate_object then null; end $$;
        grant usage on schema raw to builder; grant select on all tables in schema raw to builder;
        create schema analytics authorization builder; create schema _sqb authorization builder""")

    def run_as_builder():
        with monkeypatch.context() as patch:
            patch.setenv("PGOPTIONS", "-c role=builder")
            pg.run()
            assert pg.planned() == set()

    pg.write(**MODELS)
    run_as_builder()
    for name in MODELS:
        pg.sql(f"""alter table analytics.{name} enable row level security, force row level security;
            create policy adds on analytics.{name} for insert with check (true)""")
    pg.sql(NEW_ROW)
    run_as_builder()
    assert pg.wrong() == {}
    assert pg.value("select count(*) from pg_class where relrowsecurity and relforcerowsecurity") == 2


@pytest.mark.parametrize(
    "guard",
    [
        "create rule keeper as on delete to {} do instead nothing",
        "create trigger keeper before delete on {} for each row execute function skip()",
        "create trigger keeper before insert on {} for each row execute function skip()",
    ],
)
def test_what_suppresses_a_write_is_refused_by_name(pg, guard):
    pg.build(**MODELS)
    pg.sql("create function skip() returns trigger language plpgsql as 'begin return null; end'")
    for name in MODELS:
        pg.sql(guard.format(f"analytics.{name}"))
    pg.sql(NEW_ROW)
    assert ["`keeper`" in str(error) for error in pg.attempt().errors] == [True, True]
    assert [pg.value(f"select sum(pages) from analytics.{name}") for name in MODELS] == [30, 30]


def test_a_harmless_trigger_fires_once(pg):
    pg.build(**MODELS)
    pg.sql("""create table seen (n integer);
        create function note() returns trigger language plpgsql as 'begin insert into seen values (1); return old; end';
        create trigger noter before delete on analytics.daily for each row execute function note()""")
    pg.sql(NEW_ROW)
    pg.settle()
    assert pg.value("select count(*) from seen") == 1


def test_a_view_that_is_made_again_keeps_its_standing(pg):
    view = "MODEL (materialized view); select {} from a"
    pg.build(a="select shopper, city, level from raw.shoppers", v=view.format("shopper, city, level"))
    pg.sql("""do $$ begin create role keeper superuser; exception when duplicate_object then null; end $$;
        alter view analytics.v set (security_barrier = true, check_option = local);
        alter view analytics.v owner to keeper;
        comment on view analytics.v is 'it''s ours'; comment on column analytics.v.shopper is 'who'""")
    pg.write(a="select shopper, cast(level as bigint) as level from raw.shoppers", v=view.format("shopper, level"))
    pg.settle()
    standing = """select reloptions, relowner::regrole::text, obj_description(oid), col_description(oid, 1)
        from pg_class where oid = 'analytics.v'::regclass"""
    assert pg.rows(standing) == [(["security_barrier=true", "check_option=local"], "keeper", "it's ours", "who")]


@pytest.mark.parametrize("state", [None, "state.db"])
def test_parents_of_one_view_change_a_type_at_once(pg, state):
    site = Site(pg.root, pg.url, state)
    parents = {name: f"select shopper, level as {name} from raw.shoppers" for name in "abc"}
    site.build(**parents, v="MODEL (materialized view); select * from a join b using (shopper) join c using (shopper)")
    for column_type in ("bigint", "integer", "numeric"):
        site.sql(f"alter table raw.shoppers alter level type {column_type}")
        workspace = site.workspace
        assert not workspace.run(workspace.prepare(), threads=3).errors
        assert site.wrong() == {}
        assert site.planned() == set()
