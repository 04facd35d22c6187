"""What passes a limit is refused, with its file, cause and remedy."""

import os

import pytest

from airflow_provider_sqb import Request, Workspace, limits
from airflow_provider_sqb.errors import ProjectError, UsageError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.keys import every_key, parse_keys
from airflow_provider_sqb.project.formats import folders
from airflow_provider_sqb.project.jinja import budget
from support.site import SOURCES, Site, cursored, partitioned

TEXTS = ("sqb.toml", "models/m.sql", "models/schema.yml", "sources.json", "metrics/m.yml", "python/m.py")
DEEP = 5_000
ALIASES = "a0: &a0 [{}]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)) + "models: []"


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.write(a="select 1 as x")
    return site


def refusal(site):
    with pytest.raises(ProjectError) as caught:
        site.plan()
    return str(caught.value)


@pytest.mark.parametrize(
    ("path", "most"), [*((path, limits.MOST_TEXT_BYTES) for path in TEXTS), ("seeds/s.csv", limits.MOST_SEED_BYTES)]
)
def test_a_large_file(site, path, most):
    site.file(path, "")
    os.truncate(site.root / path, most + 1)
    assert refusal(site).startswith(f"{path}:1: The file has {most // limits.MB + 1:,} MB, and the limit is")


@pytest.mark.parametrize("path", [*TEXTS, "seeds/s.csv"])
@pytest.mark.parametrize("make", [os.mkfifo, lambda file: file.symlink_to(os.devnull)], ids=["pipe", "device"])
def test_what_is_no_file(site, path, make):
    site.file(path, "")
    site.file(path, None)
    make(site.root / path)
    assert refusal(site).startswith(f"{path}:1: This is a folder, a pipe or a device.")


@pytest.mark.parametrize("depth", [40, DEEP])
@pytest.mark.parametrize(
    ("path", "start", "opening", "middle", "closing"),
    [
        ("models/m.sql", "MODEL (tags ", "[", "a", "]"),
        ("models/m.sql", "MODEL (audits ", "[unique (audits ", "a", ")]"),
        ("models/m.sql", "MODEL (columns ", "(a ", "b", ")"),
        ("sqb.toml", "vars.a = ", "[", "1", "]"),
        ("sqb.toml", "vars.a = ", "{a = ", "1", "}"),
        ("sqb.toml", "vars.", "a.", "a = 1", ""),
        ("sqb.toml", "[vars.", "a.", "a]", ""),
        ("sources.json", "", '{"a": ', "1", "}"),
        ("models/schema.yml", "models:\n  ", "- ", "a", ""),
    ],
)
def test_deep_nesting(site, path, start, opening, middle, closing, depth):
    site.file(path, start + opening * depth + middle + closing * depth)
    message = refusal(site)
    assert message.startswith(f"{path}:")
    assert "nests more than 32 deep" in message


@pytest.mark.parametrize(
    ("text", "said"),
    [(ALIASES.format("x" * 2000), "aliases written out"), ("models: &a [*a]", "nests more")],
    ids=["bomb", "circle"],
)
def test_aliases(site, text, said):
    site.file("models/schema.yml", text)
    assert said in refusal(site)


def test_folders(site, monkeypatch):
    site.file(f"models/{'d/' * limits.MOST_FOLDER_DEPTH}m.sql", "select 1")
    assert "lies more than 32 deep" in refusal(site)
    monkeypatch.setattr(folders, "MOST_FOLDERS", 200)
    for depth in range(1, 20):  # Each link doubles the ways down.
        (site.root / "models" / ("d/" * depth) / "again").symlink_to("d")
    assert refusal(site).startswith("models:1: There are more than 200 folders")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "steps of loops"),
        ("{% set l = [1] %}{% for a in l %}{% do l.append(a) %}{% endfor %}", "steps of loops"),
        (
            "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(30) }}",
            "steps of loops",
        ),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "without end"),
        ("{{ 'ab' * 10 ** 12 }}", "10,000,000 characters"),
        ("{% for a in range(999) %}{{ 'a' * 99999 }}{% endfor %}", "10,000,000 characters"),
        ("{% set s %}{% for a in range(999) %}{{ 'a' * 99999 }}{% endfor %}{% endset %}", "10,000,000 characters"),
        ("{% set n = namespace(s='a') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}", "characters"),
        ("{% set l = [1] %}{% for a in range(99) %}{% do l.extend(l) %}{% endfor %}", "items"),
        ("{{ 9 ** (9 ** 9) }}", "1,000 digits"),
        ("{% set n = namespace(x=9) %}{% for a in range(99) %}{% set n.x = n.x * n.x %}{% endfor %}", "1,000 digits"),
        ("{{ " + "(" * DEEP + "1" + ")" * DEEP + " }}", "too deeply"),
        ("{% for a in [1] %}" * 40 + "{% endfor %}" * 40, "too deeply"),
    ],
    ids=lambda text: text[:24],
)
def test_a_template_that_runs_away(site, monkeypatch, text, said):
    monkeypatch.setattr(budget, "MOST_TEMPLATE_STEPS", 10_000)
    site.file("models/m.sql.jinja", f"select {text}")
    message = refusal(site)
    assert message.startswith("models/m.sql.jinja:1: ")
    assert said in message


def test_each_template_has_a_budget_of_its_own(site, monkeypatch):
    monkeypatch.setattr(budget, "MOST_TEMPLATE_STEPS", 20)
    loop = "{% for n in range(4) if n %}{{ n }}/{{ loop.length }}{{ ',' if not loop.last }}{% endfor %}"
    for name in "bcd":
        site.file(f"models/{name}.sql.jinja", f"select {loop} as {name}")
    assert Workspace(site.root).project.models[-1].body == "select 1/3,2/3,3/3 as d"


@pytest.mark.parametrize(
    "keys", ["window (a 1000001)", f"batch_size {10**30}", "lookback 365001d", "replay_on_change bounded-999999999999w"]
)
def test_numbers_in_a_header(site, keys):
    site.write(m=partitioned("select x as day from a", extra=f"\n{keys}"))
    message = refusal(site)
    assert message.startswith(f"models/m.sql:2: `{keys.split()[0]}")
    assert "the limit" in message


def test_numbers_elsewhere(site):
    site.config('[sources."raw.t"]\nretention = "99999999d"')
    assert refusal(site).startswith("sqb.toml:6: `retention 99999999d` is longer than the limit")
    with pytest.raises(UsageError, match="up to 1,000,000"):
        Request(min_intervals=10**30)
    hours = Axis("at", "timestamp", "hour")
    with pytest.raises(UsageError, match="the limit is 1,000,000"):
        every_key(parse_keys("1000-01-01..3000-01-01", hours), hours)


def test_the_longest_lookback_and_range_build(tmp_path, warehouse_url):
    site = Site(tmp_path, warehouse_url)
    site.sql(SOURCES)
    site.build(
        hours=partitioned("select seen_at as day, pages from raw.visits", "hour"),
        ids=partitioned("select pages as day, shopper from raw.visits", "1"),
        rows=cursored("select pages as id, seen_at as changed from raw.visits", extra=f"lookback {limits.MOST_DAYS}d"),
    )
    site.sql("insert into raw.visits values ('2026-03-05', 1, 9, '2026-03-05 10:00')")
    assert site.run(select=("hours",), start="0001-01-01", end="9999-12-31") == {"hours"}
    assert site.run(select=("ids",), start="0", end=str(10**18)) == {"ids"}
    site.settle()


def test_a_python_model_is_given_every_key(tmp_path):
    site = Site(tmp_path)
    keys = "materialized='incremental', incremental_strategy='delete_insert', grain=1, partition_column='n'"
    site.file(
        "python/nodes.py",
        f"from airflow_provider_sqb.nodes import model\n@model({keys})\n"
        "def m(ctx):\n    return [{'n': int(key)} for key in ctx.partitions or ['0']]\n",
    )
    site.run()
    site.run(start="1", end="500")
    assert site.value("select count(*) from analytics.m") == 501
