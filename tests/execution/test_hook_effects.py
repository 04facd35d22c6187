import pytest

from airflow_provider_sqb import Request, SqbError
from airflow_provider_sqb.project.models.hook_statements import read_statements
from support.environments import Environment
from support.site import partitioned

SHOPPERS = "select shopper, level from raw.shoppers"
VISITS = "select day, shopper, pages from raw.visits"
COUNTED = "select count(*) as n from kept"


def hooks(key, *statements):
    quoted = ", ".join('"' + statement.replace('"', '""') + '"' for statement in statements)
    return f"{key}_hooks [{quoted}]"


def after(*statements, query=SHOPPERS):
    return f"MODEL ({hooks('post', *statements)}); {query}"


@pytest.mark.parametrize(
    ("sql", "harmless", "reads", "targets"),
    [
        ("-- delete from t", True, "", ""),
        ("grant select, update on table a.t to x; revoke all on a.u from y", True, "", "a.t a.u"),
        ("create index if not exists i on a.t (lower(x)); analyze a.t", True, "", "a.t a.t"),
        ("do $$ begin if exists (select from r) then grant select on t to x; end if; end $$", True, "r", "t"),
        ("do $$ begin execute format('grant select on t to %I', 'x'); raise notice 'ok'; end $$", True, "", "t"),
        ("do $$ begin execute format('delete from %I', 'x'); end $$", False, "", ""),
        ("set local work_mem = '1GB'", True, "", ""),
        ("set timezone = 'Asia/Tokyo'", False, "", ""),
        ("do $$ declare n int; begin select count(*) into n from u; end $$", False, "u", ""),
        ("call purge()", False, "", ""),
        ("select purge()", False, "", ""),
        ("alter table t add column x int", False, "", "t"),
        ("with g as (delete from t using u, v where 1 = 1 returning *) select * from g", False, "u v", "t"),
        ("update t set y = extract(year from d), z = 1 from (u join v using (id)), w", False, "u v w", "t"),
        ("merge into t using u on t.a = u.a when matched then update set b = 1", False, "u", "t"),
        ("do $$ begin execute 'delete from t where x = ''a'' or y in (from u)'; end $$", False, "u", "t"),
        ("truncate t, u", False, "", "t u"),
    ],
)
def test_what_a_statement_does(sql, harmless, reads, targets):
    statements = read_statements(sql)
    assert all(statement.effect == "harmless" for statement in statements) == harmless
    assert [table.text for statement in statements for table in statement.reads] == reads.split()
    assert [table.text for statement in statements for table in statement.targets] == targets.split()


def test_what_a_hook_reads_is_an_input(site):
    site.sql("create table raw.erased (shopper int); create table raw.log (n bigint)")
    header = hooks("pre", "create temp table gone as select shopper from raw.erased union select * from analytics.z")
    purge = "with g as (select * from gone) delete from __this where shopper in (select shopper from g)"
    header += ", " + hooks("post", purge, "insert into raw.log select count(*) from raw.log", "-- nothing")
    site.build(kept=partitioned(VISITS, extra=f"batch_size 2, {header}"), counted=COUNTED, z="select 0 as shopper")
    site.sql("insert into raw.erased values (1)")
    assert site.run() == {"kept", "counted"}
    assert site.value("select n from analytics.counted") == 4
    site.sql("delete from raw.erased")
    site.build(z="select 2 as shopper")
    assert site.value("select n from analytics.counted") == 5
    assert site.planned() == set()


def test_a_log_spares_readers_and_a_hook_may_read_a_reader(duck):
    duck.sql("create table raw.log (n bigint)")
    log = "insert into raw.log select count(*) from __this"
    duck.build(kept=after(log), counted=COUNTED)
    assert duck.build(kept=after(log, query="select shopper, level + 1 as level from raw.shoppers")) == {"kept"}
    duck.build(kept=after("delete from __this where shopper > (select n + 1 from analytics.counted)"))
    assert duck.planned() == set()


def test_an_edited_hook_rebuilds_history(duck):
    for shopper, left in ((1, 4), (2, 5)):
        header = hooks("post", f'delete from "analytics"."kept" where shopper = {shopper}')
        duck.build(kept=partitioned(VISITS, extra=header), counted=COUNTED)
        assert duck.value("select n from analytics.counted") == left


def test_an_environments_hook_leaves_prod_alone(site):
    site.build(kept=SHOPPERS, counted=COUNTED, other=SHOPPERS)
    dev = Environment(site, "dev")
    site.write(kept=after("delete from analytics.other"))
    with pytest.raises(SqbError, match=r"writes to `analytics\.other`"):
        dev.run()
    site.write(kept=after("delete from analytics.kept where kept.level = 1 or analytics.kept.level = 2"))
    dev.run()
    assert site.value("select count(*) from analytics.kept") == 3
    assert site.value("select n from analytics__dev.counted") == 1
    dev.promote()
    assert site.value("select n from analytics.counted") == 1


def test_blocks_dynamic_sql_and_procedures(pg):
    pg.sql("create procedure purge() language plpgsql as 'begin delete from analytics.kept where level = 1; end'")
    pg.build(kept=SHOPPERS, counted=COUNTED)
    dev = Environment(pg, "dev")
    block = "do $$ begin delete from __this where level = 1; execute 'delete from analytics.kept where level = 2';"
    absent = "if to_regclass('raw.absent') is not null then delete from __this using raw.absent; end if; end $$"
    pg.write(kept=after(f"{block} {absent}"))
    dev.run()
    assert (pg.value("select n from analytics__dev.counted"), dev.planned()) == (1, set())
    pg.write(kept=after("call purge()"))
    assert "analytics.kept" in str(dev.attempt().errors[0])
    assert pg.value("select count(*) from analytics.kept") == 3
    pg.run()
    assert pg.value("select n from analytics.counted") == 2


@pytest.mark.parametrize("threads", [1, 3])
def test_a_session_ends_with_its_step(site, threads):
    setting = "set search_path = raw" if site.is_postgres else "set default_null_order = 'nulls_first'"
    name = "search_path" if site.is_postgres else "default_null_order"
    read = f"select n, current_setting('{name}') as setting from"
    models = {}
    for n in range(3):
        header = hooks("pre", f"create temp table if not exists own as select {n} as n", setting)
        models[f"hooked{n}"] = f"MODEL ({header}); {read} own"
        models[f"plain{n}"] = f"{read} hooked{n}"
    site.write(**models)
    workspace = site.workspace
    assert not workspace.run(workspace.prepare(Request()), threads=threads).errors
    usual = site.value(f"select current_setting('{name}')")
    for n in range(3):
        assert site.rows(f"select * from analytics.plain{n}") == [(n, usual)]
        assert site.value(f"select setting from analytics.hooked{n}") != usual


def test_a_python_nodes_session_ends_with_it(site):
    setting = "search_path" if site.is_postgres else "default_order"
    value = "raw" if site.is_postgres else "desc"
    site.file(
        "python/first.py",
        f"""from airflow_provider_sqb.nodes import model

@model
def first(ctx):
    ctx.connection.exec_driver_sql("create temp table own as select 1 as n")
    ctx.connection.exec_driver_sql("set {setting} = '{value}'")
    return [{{"n": 1}}]
""",
    )
    header = hooks("pre", "create temp table own as select 2 as n")
    site.build(second=f"MODEL ({header}); select own.n, current_setting('{setting}') as setting from own, first")
    assert site.rows("select * from analytics.second") == [(2, site.value(f"select current_setting('{setting}')"))]


def test_a_virtual_prods_hook_writes_to_the_new_table(site):
    site.config("virtual = true")
    for level, left in ((1, 2), (2, 1)):
        site.build(kept=after(f"delete from analytics.kept where level <= {level}"), counted=COUNTED)
        assert site.value("select n from analytics.counted") == left


def test_a_file_that_a_hook_reads_is_an_input(duck):
    duck.write(kept=after("delete from __this where shopper in (select id from read_csv('gone.csv'))"))
    for text, left in (("id\n1\n", 2), ("id\n1\n2\n", 1)):
        duck.file("gone.csv", text)
        duck.run()
        assert duck.value("select count(*) from analytics.kept") == left
