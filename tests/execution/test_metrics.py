"""Metrics: their rows, what a plan says of them, and their mistakes."""

from datetime import date, datetime

import pytest

from airflow_provider_sqb import Workspace
from airflow_provider_sqb.errors import ProjectError, UsageError, WarehouseError
from airflow_provider_sqb.plan.plan import Plan
from airflow_provider_sqb.reports.markdown import plan_markdown
from support.behaviour import VIEW
from support.cli import Sqb

BASE = "select day, shopper, pages, seen_at, 1 as spare from raw.visits"
METRICS = """\
model: visits
owner: web
dimensions:
  shopper:
  seen: {expression: seen_at, type: time}
measures:
  pages:
    aggregation: sum
    expression: pages
  hits: {aggregation: count}
  long:
    aggregation: count
    filter: pages > 4 -- a real read
ratios:
  depth: {numerator: pages, denominator: hits}
  per_long: {numerator: hits, denominator: long}
"""


def built(site):
    site.file("metrics/web.yml", METRICS)
    site.build(base=BASE, visits=VIEW + "select * from base")
    return site


def edit(site, old, new):
    site.file("metrics/web.yml", (site.root / "metrics/web.yml").read_text().replace(old, new))


def listed(plan):
    return {each.name: each.why for each in plan.metrics}


def test_measures_and_ratios_by_dimensions_and_grains(site):
    metric = built(site).workspace.metric
    assert metric("pages").rows == [(30,)]
    assert metric("long", ["shopper"]).rows == [(1, 1), (2, 1), (3, 1)]
    assert metric("depth", ["shopper"]).rows == [(1, pytest.approx(10 / 3)), (2, 6), (3, 4)]
    assert metric("per_long", ["seen:month"]).rows == [(date(2026, 2, 1), None), (date(2026, 3, 1), 2)]
    assert metric("hits", "seen:week").rows == [(date(2026, 2, 23), 3), (date(2026, 3, 2), 4)]
    assert metric("hits", ["seen:hour"], limit=1).rows == [(datetime(2026, 2, 27, 9), 1)]
    found = metric("hits", ["seen:year", "shopper"], limit=1)
    assert (found.columns, found.rows) == (("seen_year", "shopper", "hits"), [(date(2026, 1, 1), 1, 3)])


def test_a_ratio_across_models_pairs_groups_and_multiplies_no_rows(site):
    site.sql("insert into raw.visits (pages) values (9); insert into raw.shoppers values (null, 'x', 1), (4, 'x', 1)")
    site.write(people="select * from raw.shoppers")
    site.file(
        "metrics/people.yml",
        "model: people\ndimensions: [shopper, city]\nmeasures:\n- {name: levels, aggregation: sum, expression: level}\n"
        "- {name: mean, aggregation: avg, expression: people.level}\n"
        "ratios:\n  zeal: {numerator: hits, denominator: levels}",
    )
    metric = built(site).workspace.metric
    assert metric("zeal", ["shopper"]).rows == [(1, 3), (2, 1), (3, pytest.approx(2 / 3)), (4, 0), (None, 1)]
    assert (metric("zeal").rows, metric("mean").rows) == ([(1,)], [(1.6,)])
    with pytest.raises(UsageError, match="no dimension `city`"):
        metric("zeal", ["city"])


@pytest.mark.any_engine
def test_a_plan_lists_edits_until_a_run_records_them(site):
    site.build(base=BASE, visits=VIEW + "select * from base")
    site.file("metrics/web.yml", METRICS)
    assert listed(site.plan()) == dict.fromkeys(("hits", "long", "pages", "depth", "per_long"), "added")
    assert site.run() == set()
    edit(site, "pages > 4 -- a real read", "PAGES>4")
    site.sql("insert into raw.visits (pages) values (1)")
    assert listed(site.plan()) == {}

    edit(site, "aggregation: sum", "aggregation: max")
    edit(site, "{aggregation: count}", "{aggregation: count, owner: ops}")
    edit(site, "per_long", "sparsity")
    plan = site.plan()
    assert listed(plan) == {
        "pages": "directly modified: aggregation",
        "hits": "metadata only: owner",
        "depth": "indirectly impacted: pages",
        "sparsity": "added",
        "per_long": "removed",
    }
    assert Plan.from_dict(plan.to_dict()).metrics == plan.metrics
    assert "directly modified: aggregation" in plan_markdown(plan)
    site.run()
    assert listed(site.plan()) == {}
    site.file("metrics/web.yml", None)
    assert set(listed(site.plan()).values()) == {"removed"}
    site.run()
    assert listed(site.plan()) == {}


@pytest.mark.any_engine
def test_new_code_reaches_metrics_by_column_through_a_view(site):
    built(site).write(base=BASE.replace("1 as", "2 as"))
    assert listed(site.plan()) == {}
    site.write(base=BASE.replace("pages", "pages * 2 as pages"))
    why = "indirectly impacted: base (via visits.pages)"
    assert listed(site.plan()) == dict.fromkeys(("pages", "long", "depth", "per_long"), why)
    site.write(base=BASE + " where pages > 1")
    assert listed(site.plan())["hits"] == "indirectly impacted: base (via visits)"
    site.run()
    assert (listed(site.plan()), site.workspace.metric("hits").rows) == ({}, [(6,)])


@pytest.mark.any_engine
def test_removing_what_a_metric_needs_fails_the_plan(site):
    built(site).write(base=BASE.replace("pages, ", ""))
    for request in ({}, {"select": ("base+",)}):
        with pytest.raises(ProjectError, match=r"web.yml:9: The metric `pages` reads `visits.pages`, .* no longer has"):
            site.plan(**request)
    site.write(base=BASE, visits=None)
    with pytest.raises(ProjectError, match=r"web.yml:1: The metric `hits` needs `visits`, which is no model"):
        site.run()
    assert site.value("select sum(pages) from analytics.visits") == 30


def test_a_selection_leaves_other_metrics_for_later(duck):
    built(duck).write(other="select 1 as n", base=BASE.replace("1 as spare", "2 as extra"))
    edit(duck, "expression: pages", "expression: extra")
    assert listed(duck.plan(select=("other",))) == {}
    duck.run(select=("other",))
    assert listed(duck.plan())["pages"].startswith("directly modified: expression")


@pytest.mark.any_engine
def test_an_environment_compares_with_prod_until_it_is_promoted(site):
    built(site).write(base=BASE.replace("pages", "pages * 2 as pages"))
    edit(site, "per_long", "sparsity")
    dev = Workspace(site.root, environment="dev")
    before = listed(dev.plan())
    assert not dev.run(dev.prepare()).errors
    assert listed(dev.plan()) == before == listed(site.plan()) == listed(dev.promotion())
    assert (before["sparsity"], before["pages"]) == ("added", "indirectly impacted: base (via visits.pages)")
    assert (dev.metric("pages").rows, site.workspace.metric("pages").rows) == ([(60,)], [(30,)])
    assert not dev.run(dev.promotion()).errors
    assert listed(site.plan()) == listed(dev.plan()) == {}
    site.workspace.gc(drop=["dev"], removed=True)
    assert (listed(site.plan()), site.workspace.metric("pages").rows) == ({}, [(60,)])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("aggregation: sum", "aggregation: summ", "8: `aggregation` cannot be `summ`. Did you mean `sum`?"),
        ("filter:", "filtre:", "13: `filtre` is not a key of a measure. Did you mean `filter`?"),
        ("expression: pages", "expression: page", "9: The metric `pages` reads `visits.page`, which `visits` does not"),
        ("expression: pages", "expression: sum(pages)", "9: `sum(pages)` aggregates rows"),
        ("expression: pages", "expression: (select 1)", "9: `(select 1)` holds a query"),
        ("expression: pages", "expression: pages) + (1", "9: `pages) + (1` is not valid SQL"),
        ("expression: pages", "owner: x", "7: `pages` has nothing to aggregate"),
        ("seen_at", "seen_on", "5: The dimension `seen` reads `visits.seen_on`"),
        ("denominator: long", "denominator: depth", "16: `depth` is not a measure"),
        ("per_long:", "Hits:", "16: `Hits` is also a metric"),
        ("model: visits", "", "6: These measures have no model"),
    ],
)
def test_a_mistake_names_its_line_before_anything_is_built(duck, old, new, expected):
    duck.write(base=BASE, visits=VIEW + "select * from base")
    duck.file("metrics/web.yml", METRICS.replace(old, new))
    with pytest.raises(ProjectError) as raised:
        duck.plan()
    assert str(raised.value).startswith(f"metrics/web.yml:{expected}")


def test_the_graph_reads_no_metrics_and_an_unbuilt_model_is_explained(duck):
    duck.write(visits=BASE)
    duck.file("metrics/web.yml", "[not yaml")
    assert list(duck.workspace.graph.nodes) == ["visits"]
    duck.file("metrics/web.yml", METRICS)
    with pytest.raises(WarehouseError, match="its model is built"):
        duck.workspace.metric("hits")


def test_the_command(duck, capsys):
    def sqb(*words, code=0):
        return Sqb(capsys)("--project", duck.root, *words, code=code)

    built(duck)
    assert "depth visits shopper, seen[:GRAIN] web pages / hits" in sqb("metric").lines
    assert sqb("metric", "depth", "--by", "shopper").lines[-2:] == ["2 6", "3 4"]
    rows = sqb("metric", "pages", "--by", "seen:month,shopper", "--json").json["rows"]
    assert rows[0] == {"seen_month": "2026-02-01", "shopper": 1, "pages": 2}
    assert duck.rows(sqb("metric", "pages", "--sql").out) == [(30,)]
    assert "DOUBLE PRECISION" in sqb("metric", "depth", "--sql", "--url", "postgresql://").out
    for by in ("pages", "shopper; drop table raw.visits", "seen:day')", "shopper:day"):
        assert sqb("metric", "pages", "--by", by, code=2).out == ""
    assert "Did you mean `pages`?" in sqb("metric", "page", code=2).err
    edit(duck, "owner: web", "owner: ops")
    assert "hits metadata only: owner" in sqb("plan").lines


def test_any_expression_over_a_seed_with_an_odd_name_and_a_promotion_of_metrics_alone(site):
    site.file("seeds/price-list.csv", "item,price,since\na,2,2026-03-01\nb,3,2025-03-01\n")
    site.run()
    site.file(
        "metrics/prices.yml",
        "model: price-list\ndimensions:\n  year: {expression: extract(year from since)}\n"
        "  item: {expression: '\"item\" || ''%'''}\nmeasures:\n  total:\n    aggregation: sum\n"
        "    expression: case when price in (2, 3) then -price::int end\n"
        "    filter: since < current_date + interval '99 years' and not price is null",
    )
    dev = Workspace(site.root, environment="dev")
    dev.run(dev.prepare())
    assert dev.metric("total", ["year", "item"]).rows == [(2025, "b%", -3), (2026, "a%", -2)]
    assert listed(site.plan()) == {"total": "added"}
    assert dev.run(dev.promotion()).outcomes == ()
    assert listed(site.plan()) == {}
