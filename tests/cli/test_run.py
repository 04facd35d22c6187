"""`plan`, `run` and `build`."""

import pytest

BROKEN = "select id, cast('x' || cast(amount as text) as integer) as amount from raw.orders"


def test_run_builds_what_is_stale_and_then_nothing(sqb, shop):
    first = sqb("run")
    assert shop.sql("select amount from analytics.total") == [(30,)]
    assert any(line.startswith("built orders 2 rows in") for line in first.lines)
    assert first.lines[-1].endswith("3 built")
    assert "\x1b" not in first.out + first.err
    assert "nothing to build" in sqb("run").out

    shop.sql("insert into raw.orders values (3, 5)")
    results = sqb("run", "--json", "--threads", "2").json["results"]
    assert [(each["name"], each["status"], each["rows"]) for each in results] == [
        ("orders", "built", 3),
        ("total", "built", 1),
    ]
    assert shop.sql("select amount from analytics.total") == [(35,)]


@pytest.mark.parametrize("words", [["plan"], ["run", "--dry-run"], ["build", "--dry-run"]], ids=" ".join)
def test_a_preview_writes_nothing(sqb, shop, words):
    assert sqb(*words, "--json").names == {"orders", "total", "people"}
    assert shop.sql("select 1 from information_schema.schemata where schema_name in ('analytics', '_sqb')") == []


@pytest.mark.any_engine
def test_a_failure_blocks_readers_only(sqb, shop):
    shop.write(orders=BROKEN)
    text = sqb("run", code=1)
    assert text.lines[-1].endswith("1 built, 1 failed, 1 blocked")
    assert text.err.startswith("error: ")
    assert "orders" in text.err
    assert shop.built() == {"people"}

    failed, blocked = sqb("run", "--json", code=1).json["results"]
    assert (failed["status"], failed["error"]["type"]) == ("failed", "WarehouseError")
    assert (blocked["status"], blocked["error"]) == ("blocked", None)


@pytest.mark.any_engine
def test_build_runs_fresh_models_too(sqb, shop):
    sqb("run")
    shop.sql("delete from analytics.people")
    assert sqb("build", "--select", "people", "--json").names == {"people"}
    assert shop.sql("select id from analytics.people") == [(1,)]


def test_recreate_takes_over_someone_elses_table(sqb, shop):
    shop.sql("create schema analytics; create table analytics.people as select 'theirs' as owner")
    sqb("run", "--select", "people", code=1)
    assert shop.sql("select * from analytics.people") == [("theirs",)]
    sqb("run", "--recreate", "people")
    assert shop.sql("select * from analytics.people") == [(1,)]


def test_scope_flags_choose_the_work(sqb, local_shop):
    sqb("run")
    local_shop.write(total="select sum(amount) + 1 as amount from orders")
    local_shop.sql("insert into raw.users values (2)")
    expected = {
        "": {"total", "people"},
        "--changed": {"total"},
        "--refresh": {"people"},
        "--exclude people": {"total"},
        "--force --select +total": {"orders", "total"},
        "--force --select orders people": {"orders", "people"},
        "--force --select orders --select people": {"orders", "people"},
        "--models orders,people": {"orders", "total", "people"},
    }
    assert {flags: sqb("plan", "--json", *flags.split()).names for flags in expected} == expected


def test_the_text_plan_explains_everything_in_order(sqb, local_shop):
    local_shop.write(old="select 1 as x")
    sqb("run")
    local_shop.remove("old")
    local_shop.write(
        orders="select id, amount * 2 as amount\nfrom raw.orders",
        people='MODEL (owner "sales"); select id from raw.users',
    )
    lines = iter(sqb("plan").lines)
    for start in (
        "Plan for shop: 2 models to build",
        "Query changed (1)",
        "orders table full model query changed",
        "-select id, amount",
        "+select id, amount * 2 as amount",
        "Upstream changed (1)",
        "total table full model upstream changed: orders",
        "Metadata only (1)",
        "people",
        "Removed (1)",
        "old",
        "Cost: 2 planned",
    ):
        assert any(line.startswith(start) for line in lines), start


def test_a_warning_shows_in_text_and_beside_json(sqb, local_shop):
    sqb("run")
    local_shop.write(orders="select id, amount * 2 as amount from raw.orders")
    answer = sqb("plan", "--select", "total", "--json")
    (warning,) = answer.json["warnings"]
    assert f"warning: {warning}" in answer.err
    assert f"warning: {warning}" in sqb("plan", "--select", "total").out


def test_sql_is_never_read_as_markup(sqb, local_shop):
    sqb("run")
    query = "select '[/bold] [red]x :smile:' as id"
    local_shop.write(people=query)
    assert f"+{query}" in sqb("run").lines
