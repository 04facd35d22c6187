"""The selector language."""

import pytest

from airflow_provider_sqb.errors import SqbError
from support.site import Site

MODELS = {
    "staging/events": "MODEL (tags [core]); select n from raw.events",
    "staging/people": "select n from crm.users",
    "staging_old/legacy": "select n from raw.old",
    "marts/daily": "select n from events",
    "marts/side": "select n from events",
    "marts/top/total": "MODEL (tags [core, Money]); select daily.n from daily, people",
}


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.write(**MODELS)
    return site


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("DAILY", "daily"),
        ("+daily", "events daily"),
        ("daily+", "daily total"),
        ("+daily+", "events daily total"),
        ("peo*", "people"),
        ("*e+", "people side total"),
        ("s?de", "side"),
        ("tag:core", "events total"),
        ("+tag:money", "events people daily total"),
        ("path:staging", "events people"),
        ("path:./models/marts/", "daily side total"),
        ("path:marts/side.sql", "side"),
        ("path:staging*", "events people legacy"),
        ("source:raw.events", "events"),
        ("source:users+", "people total"),
        ("source:raw", "events legacy"),
        ("events~total", "events daily total"),
        ("+daily~total", "events people daily total"),
        ("source:crm~tag:core", "people total"),
        ("side  people", "side people"),
        ("daily+,tag:core peo*", "total people"),
        ("daily+, tag:core", "total"),
        ("daily,side", ""),
    ],
)
def test_a_selector_names(site, selector, names):
    assert set(site.workspace.graph.select([selector])) == set(names.split())


def test_exclude_takes_the_same_language(site):
    assert site.workspace.graph.select(["events~total"], ["path:marts,+daily"]) == ["events", "total"]


@pytest.mark.parametrize("name", ["a b", "a,b", "a~b", "a+", "+a", "tag:core", "d*"])
def test_a_models_exact_name_is_never_parsed(site, name):
    site.write(**{name: "select n from people"})
    graph = site.workspace.graph
    assert graph.select([name]) == [name]
    assert graph.select([f"+{name}"]) == ["people", name]


@pytest.mark.parametrize(
    ("selector", "said"),
    [
        ("dialy", "Did you mean `daily`?"),
        ("dail_*", "No model matches `dail_*`. Did you mean `daily`?"),
        ("tag:cor", "Did you mean `core`?"),
        ("path:mart", "Did you mean `marts`?"),
        ("source:raw.event", "Did you mean `raw.events`?"),
        ("tags:core", "Did you mean `tag:`?"),
        ("raw.events", "`source:raw.events`"),
        ("total~events", "Did you mean `events~total`?"),
        ("side~total", "`total` does not read `side`"),
        *((text, "is not a selector") for text in ("+", "daily,", "~total", "events~daily~total")),
    ],
)
def test_a_mistake_offers_the_way_out(site, selector, said):
    with pytest.raises(SqbError) as caught:
        site.workspace.graph.select([selector])
    assert said in str(caught.value)
