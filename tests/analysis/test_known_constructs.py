"""Analysis prunes and confines only through what it knows, and sees every edit that the parser hides."""

import pytest

from airflow_provider_sqb.analysis.diff import diff
from airflow_provider_sqb.analysis.flows import Traits
from airflow_provider_sqb.analysis.inspect import inspect
from airflow_provider_sqb.analysis.lineage import lineage
from support.site import Site, partitioned


def trace(sql, dialect="duckdb"):
    ends = {reference.end: "t" for reference in inspect(sql, dialect).references if reference.kind == "table"}
    return lineage(sql, dialect, ends, {"t": ("id", "doc", "seen")}, Traits())


@pytest.mark.parametrize(
    ("query", "before", "after", "changed"),
    [
        ("select id, doc ->> {} as x from t", "'a.b'", "'$.a.b'", ("x",)),
        ("select id from t where doc ->> {} = 'y'", "'a.b'", "'$.a.b'", None),
        ("select distinct on (doc ->> {}) id from t", "'a.b'", "'$.a.b'", None),
        ("select id, x from (select id, doc ->> {} as x from t) s", "'a.b'", "'$.a.b'", ("x",)),
        ("select id from (select id, doc ->> {} as x from t) s", "'a.b'", "'$.a.b'", ()),
        ("select * replace (id + 1 as id, doc ->> {} as doc) from t", "'a.b'", "'$.a.b'", ("doc",)),
        ("select id, rank() over w as x from t window w as (order by doc ->> {})", "'a.b'", "'$.a.b'", ("x",)),
        ("select id from t union all select id from t order by doc ->> {} limit 1", "'a.b'", "'$.a.b'", None),
        ("select id from t order by doc ->> {}", "'a.b'", "'$.a.b'", ()),
        ("select id, seen + interval {} as x from t", "'1 day 03:00:00'", "'1 day 05:00:00'", ("x",)),
        ("select id, cast(doc as {}) as x from t", "varchar(2)", "varchar(3)", ("x",)),
        ("select id, id is distinct from {} as x from t", "1", "2", ("x",)),
        ("select * from (values (1, {})) v(id, x)", "'a'", "'b'", ("x",)),
        ("select id, {} as x from t", "sum(id) over ()", "SUM( t.id ) /* all */ OVER ()", ()),
    ],
)
def test_an_edit_changes_just_the_part_that_holds_it(query, before, after, changed):
    assert diff(trace(query.format(before)), trace(query.format(after))).columns == changed


@pytest.mark.parametrize(
    ("dialect", "text"),
    [("snowflake", "select doc:user.{} as x from t"), ("duckdb", "select to_json(struct_pack({} := 1)) as x")],
)
def test_the_case_of_a_key_is_an_edit(dialect, text):
    assert inspect(text.format("town"), dialect).skeleton != inspect(text.format("Town"), dialect).skeleton


def test_edits_that_the_parser_hides_reach_readers(site):
    query = "select shopper, seen_at + interval '1 day {}:00:00' as due from raw.visits"
    site.build(base=query.format("03"), due="select due from base", other="select shopper from base")
    site.write(base=query.format("05"))
    assert site.planned() == {"base", "due"}
    site.settle()


def test_a_late_row_reaches_the_partitions_that_a_join_or_a_macro_carries_it_to(tmp_path):
    site = Site(tmp_path)
    site.sql(
        "create schema raw; "
        "create table raw.sales as select date '2026-03-01' + i::int as day, 1 as n from range(4) r(i);"
        "create table raw.prices as select date '2026-02-01' as day, 1 as price;"
        "create macro running(x, d) as sum(x) over (order by d); create macro nested(x, d) as running(x, d) + 1"
    )
    site.build(
        priced=partitioned("select day, n * price as x from raw.sales asof join raw.prices using (day)"),
        summed=partitioned("select day, nested(n, day) as x from raw.sales"),
    )
    site.sql("insert into raw.prices values ('2026-03-02', 9)")
    assert "the ASOF join may carry it" in " ".join(site.steps()["priced"].notes)
    site.settle()
    site.sql("insert into raw.sales values ('2026-03-02', 5)")
    assert "a call of `nested` may carry it" in " ".join(site.steps()["summed"].notes)
    site.settle()


def test_the_bodies_of_the_projects_functions_count(tmp_path):
    site = Site(tmp_path)
    site.sql(
        "create schema raw; "
        "create table raw.sales as select date '2026-03-01' + i::int as day, 1 as n from range(3) r(i)"
    )
    header = "FUNCTION (arguments (x integer), returns integer); "
    site.file("functions/overall.sql", header + "sum(x) over ()")
    site.file("functions/outermost.sql", header + "overall(x) + 0")
    site.file("functions/twice.sql", header + "unnest([x, x])")
    site.build(
        shares=partitioned("select day, outermost(n) as x from raw.sales"),
        base="select day from raw.sales",
        counted="select count(*) as x from base",
    )
    site.sql("update raw.sales set n = 5 where day = '2026-03-02'")
    site.run()
    assert site.rows("select x from analytics.shares") == [(7,)] * 3
    site.build(base="select day, twice(n) as x from raw.sales")
    assert site.value("select x from analytics.counted") == 6
    site.file("functions/twice.sql", header + "x * 2")
    assert site.run(select=("twice",)) == {"twice"}
    site.run()
    assert site.value("select x from analytics.counted") == 3
