"""Files in, graph out. No warehouse."""

import subprocess
import sys

import pytest

from airflow_provider_sqb import Workspace
from airflow_provider_sqb.errors import ProjectError
from support.site import CHAIN, Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, "postgresql://nobody@127.0.0.1/none")


def node(site, sql):
    site.write(a="select 1 as x", b="select 2 as x", m=sql)
    return site.workspace.graph.nodes["m"]


@pytest.mark.parametrize(
    ("sql", "parents", "sources"),
    [
        ('select * from A, analytics."b", raw.a', "a b", "raw.a"),
        ('with a as (select 1) select * from __ref("a"), __source("raw.t")', "a", "raw.t"),
        ("with a as (select 1) select * from a", "", ""),
        ("with a as (select * from a) select * from a", "a", ""),
        ("with c as (select * from b), b as (select 1) select * from c", "b", ""),
        ("with recursive a as (select 1 union all select * from a) select * from a", "", ""),
        ("select (with a as (select 1) select * from a) from a", "a", ""),
        ("select 'from a' /* from b */ from generate_series(1, 2)", "", ""),
        ("select * from t where exists (select from a) union table b", "a b", "t"),
        ("select * from a, lateral fetch_rows(x)", "a", "fetch_rows()"),
        (
            "with c as (select 1) select extract(day from d) from c, raw.t join a on true order by x using >",
            "a",
            "raw.t",
        ),
    ],
)
def test_dependencies(site, sql, parents, sources):
    found = node(site, sql)
    assert (found.parents, found.sources) == (tuple(parents.split()), tuple(sources.split()))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("select x from a group by x", "-- hello\nSELECT X\nFROM A GROUP /* it */ BY x;", True),
        ("select x from a", 'select x from __ref("a")', True),
        ("select x from a", "MODEL (tags [t]); select x from analytics.a", True),
        ("select x from a order by x using >", "SELECT x FROM a\nORDER BY x USING >", True),
        ("select x from a", "select x from b", False),
        ("select 'a'", "select 'A'", False),
        ("select 'a  b'", "select 'a b'", False),
        ('select "x" from a', 'select "X" from a', False),
        ("select doc.userId from a", "select doc.userid from a", False),
        ("select x from a", "select x from raw.a", False),
    ],
)
def test_fingerprints(site, one, other, same):
    assert (node(site, one).fingerprint == node(site, other).fingerprint) is same


def test_only_names_are_replaced_in_the_text_that_runs(site):
    site.write(a="MODEL (alias renamed); select 1 as x", b="select 1 as x")
    site.write(m="-- é😀\nselect /*+ hint */ COUNT(*), analytics.a.x, 'é😀 a'\r\n  from analytics.a, b as c; -- end")
    assert site.workspace.compile()["m"] == (
        'select /*+ hint */ COUNT(*), "a".x, \'é😀 a\'\n  from "analytics"."renamed" AS "a", "analytics"."b" as c'
    )


def test_scripts_are_models(site):
    site.write(
        age="DROP TABLE IF EXISTS d.ages; CREATE TABLE d.ages AS select 1 as x", top="create view t as table d.ages"
    )
    top = site.workspace.graph.nodes["top"]
    assert (top.parents, top.materialized, top.sql) == (("age",), "view", "table d.ages")


def test_settings_are_layered(site):
    site.config('[defaults]\nowner = "all"\ntags = ["x"]\n[path_defaults.sub]\nowner = "sub"\n[models.c]\nowner = "c"')
    site.write(a="select 1")
    for name, header in {"b": "", "c": "", "d": "model (OWNER 'it''s', -- mine\n tags one,);"}.items():
        site.file(f"models/sub/{name}.SQL", f"{header} select 1".encode("utf-16"))
    site.file("models/.#a.sql", "junk")
    nodes = site.workspace.graph.nodes
    assert {name: (n.settings.owner, n.settings.tags) for name, n in nodes.items()} == {
        "a": ("all", ("x",)),
        "b": ("sub", ("x",)),
        "c": ("c", ("x",)),
        "d": ("it's", ("one",)),
    }


def test_a_bare_folder_is_a_project(tmp_path):
    (tmp_path / "one.sql").write_text("select 1 as x")
    workspace = Workspace(tmp_path)
    workspace.run(workspace.prepare())
    assert workspace.query("select x from analytics.one") == (["x"], [(1,)])


def test_all_mistakes_come_at_once_with_file_line_and_remedy(site):
    site.config('shema = "x"\n[models.nope]')
    site.write(
        key="MODEL (\n  tags [a],\n  materialised table\n); select 1",
        value="MODEL (materialized tabel); select 1",
        comma="MODEL (\n  materialized table\n  tags [a]); select 1",
        empty="-- soon",
        two="select 1;\n\ndrop table raw.t",
        writes="with d as (\ndelete from raw.t returning *) select * from d",
        quote="select 1,\n 'open",
        bracket="select\n(1",
        dbt="select * from\n{{ ref('key') }}",
        off="MODEL (enabled false); select 1",
        reader='select * from key, comma,\noff, __ref("valeu")',
        up="select * from down",
        down="select * from up",
        twin="MODEL (alias key); select 1",
    )
    site.file("models/latin.sql", "select 1,\n'é'".encode("latin-1"))
    with pytest.raises(ProjectError) as caught:
        site.plan()
    expected = [
        ("models/bracket.sql:2:", "Close it"),
        ("models/comma.sql:3:", "Expected `,`"),
        ("models/dbt.sql:2:", "never a template"),
        ("models/down.sql:1:", "down reads up reads down"),
        ("models/empty.sql:1:", "no query"),
        ("models/key.sql:3:", "Did you mean `materialized`?"),
        ("models/latin.sql:2:", "Save it as UTF-8"),
        ("models/quote.sql:2:", "never ends"),
        ("models/reader.sql:2:", "Did you mean `value`?"),
        ("models/reader.sql:2:", "`off` is disabled"),
        ("models/twin.sql:1:", "models/key.sql makes `analytics.key` too"),
        ("models/two.sql:3:", "one query"),
        ("models/value.sql:1:", "Did you mean `table`?"),
        ("models/writes.sql:2:", "only reads"),
        ("sqb.toml:5:", "Did you mean `schema`?"),
        ("sqb.toml:6:", "no model `nope`"),
    ]
    lines = str(caught.value).splitlines()
    assert [line.split()[0] for line in lines] == [place for place, _ in expected]
    assert [words for line, (_, words) in zip(lines, expected, strict=True) if words not in line] == []


def imports_sqlglot(site):
    code = "import sys, airflow_provider_sqb as s; s.Workspace().graph; print('sqlglot' in sys.modules)"
    return subprocess.check_output([sys.executable, "-c", code], cwd=site.root, text=True).strip() == "True"


def test_the_cache_is_used_checked_and_optional(site):
    site.write(**CHAIN)
    assert [imports_sqlglot(site), imports_sqlglot(site)] == [True, False]
    cache = site.root / ".sqb" / "facts.json"
    cache.write_text(cache.read_text().replace('"daily"', '"other"'))
    assert site.workspace.graph.nodes["total"].parents == ("daily",)
    for file in cache.parent.iterdir():
        file.unlink()
    cache.parent.rmdir()
    site.file(".sqb", "a file, so that the folder cannot be made")
    assert [imports_sqlglot(site), imports_sqlglot(site)] == [True, False]
