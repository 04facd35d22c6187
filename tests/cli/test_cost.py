"""Budgets, estimates, and what the text of a plan tells."""

import pytest

DOUBLED = "select id, amount * 2 as amount from raw.orders"


@pytest.mark.any_engine
def test_over_budget_shows_the_plan_and_writes_nothing(sqb, shop):
    sqb("run")
    shop.write(orders=DOUBLED)
    history = sqb("history", "--json").json
    for command in ("plan", "run", "build", "estimate"):
        answer = sqb(command, "--budget", "1.5", code=1)
        assert "total" in answer.out
        assert "budget" in answer.err
        refused = sqb(command, "--budget", "0", "--json", code=1)
        assert refused.names >= {"orders", "total"}
        assert refused.json["error"]["type"] == "OverBudgetError"
    assert (shop.sql("select amount from analytics.total"), sqb("history", "--json").json) == ([(30,)], history)
    sqb("run", "--budget", "2")
    assert shop.sql("select amount from analytics.total") == [(60,)]
    sqb("run", "--budget", "0")


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "lots"])
def test_a_budget_is_a_number(sqb, local_shop, value):
    assert "compute units" in sqb("plan", f"--budget={value}", code=2).err


def test_an_estimate_learns_from_past_builds(sqb, local_shop):
    assert sqb("estimate", "--json").json["cost"] == {"planned": 3, "avoided": 0, "seconds": None}
    assert "Time:" not in sqb("estimate").out
    assert local_shop.built() == set()
    sqb("run")
    assert "nothing to build" in sqb("estimate").out
    local_shop.write(new="select 1 as x")
    assert sqb("estimate", "--force", "--json").json["cost"]["seconds"] > 0
    assert sqb("estimate", "--force").lines[-1].endswith("(from past builds; 1 step never timed)")


def test_the_plan_names_added_models_and_changed_columns_and_functions(sqb, local_shop):
    function = local_shop.root / "functions" / "bump.sql"
    function.parent.mkdir()
    function.write_text("FUNCTION (arguments (x integer), returns integer);\nx + 1")
    local_shop.write(people='select __udf("bump")(id) as id from raw.users')
    sqb("run")
    function.write_text(function.read_text().replace("+ 1", "+ 2"))
    local_shop.write(orders=DOUBLED, new="select 1 as x")
    lines = sqb("plan").lines
    assert lines[0].startswith("Plan for shop: 4 models, 1 function to build")
    assert {"Added (1)", "changed columns: amount", "changed functions: bump"} <= set(lines)


def test_strict_refs_refuses_an_undeclared_source(sqb, local_shop):
    assert "raw.users" in sqb("--strict-refs", "graph", code=1).err
    assert "raw.users" in sqb("run", "--strict-refs", code=1).err
    assert local_shop.built() == set()
    with (local_shop.root / "sqb.toml").open("a") as config:
        config.write('[sources."raw.users"]\n[sources."raw.orders"]\n')
    sqb("run", "--strict-refs")
    assert local_shop.sql("select amount from analytics.total") == [(30,)]
