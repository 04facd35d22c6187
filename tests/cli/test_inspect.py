"""The commands that only look."""

from datetime import datetime
from pathlib import Path

import pytest


def test_status_tells_every_state(sqb, shop):
    shop.write(old="select 1 as x")
    sqb("run")
    shop.remove("old")
    shop.write(new="select 1 as x", total="select max(amount) as amount from orders")
    states = {model["name"]: model["state"] for model in sqb("status", "--json").json["models"]}
    assert states == {"orders": "fresh", "people": "fresh", "total": "stale", "new": "unbuilt", "old": "removed"}
    lines = sqb("status").lines
    assert any(line.startswith("total stale") and line.endswith("query changed") for line in lines)
    assert lines[-1] == "2 fresh, 1 removed, 1 stale, 1 unbuilt"


def test_history_is_newest_first(sqb, shop):
    assert "Nothing is recorded" in sqb("history").out
    sqb("run")
    shop.sql("insert into raw.orders values (3, 5)")
    sqb("run")
    records = sqb("history", "orders", "--json").json["records"]
    assert [(each["reason"], each["rows"]) for each in records] == [("source_changed", 3), ("first_run", 2)]
    assert datetime.fromisoformat(records[0]["at"]).tzinfo
    assert len(sqb("history", "--limit", "1", "--json").json["records"]) == 1
    assert "raw.orders snapshot" in "\n".join(sqb("history").lines)


@pytest.mark.parametrize("command", ["graph", "fingerprint", "compile"])
def test_project_commands_need_no_warehouse(sqb, local_shop, command):
    flags = ["--url", "duckdb:///unopened.duckdb"]
    assert "total" in sqb(command, *flags).out
    assert sqb(command, *flags, "--json", "--select", "+total").names == {"orders", "total"}
    assert not (local_shop.root / "unopened.duckdb").exists()


def test_graph_lists_inputs(sqb, local_shop):
    assert {"orders table analytics.orders raw.orders", "total table analytics.total orders"} <= set(sqb("graph").lines)
    orders, total = sqb("graph", "--json", "--exclude", "people").json["models"]
    assert (orders["sources"], total["parents"]) == (["raw.orders"], ["orders"])


def test_fingerprint_ignores_layout(sqb, local_shop):
    before = sqb("fingerprint").out
    local_shop.write(people="-- tidied\nSELECT id\nFROM raw.users")
    assert sqb("fingerprint").out == before
    local_shop.write(people="select id + 1 as id from raw.users")
    assert sqb("fingerprint").out != before


def test_compile_prints_sql_that_runs(sqb, local_shop):
    local_shop.write(odd="select amount, 'a\tb [/x]' as label from total -- no semicolon")
    sqb("run")
    assert local_shop.sql(sqb("compile", "--select", "+odd").out) == [(30, "a\tb [/x]")]


def test_a_narrow_terminal_cuts_no_name(sqb, local_shop, monkeypatch):
    name = "customer_lifetime_value_by_country_and_first_product"
    local_shop.write(**{name: "select 1 as x", "reader": f"select x from {name} cross join people"})
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "30")
    assert sqb("graph").out.count(name) == 3
    assert name in sqb("status").out
    assert name in sqb("plan").out
    assert name in sqb("plan", "--select", name[1:], code=1).err


@pytest.mark.parametrize(
    "config",
    [
        'dialect = "postgres"\n[targets.default]\nconn_id = "warehouse"',
        '[targets.default]\nurl = "postgresql://sqb:${UNSET_PASSWORD}@127.0.0.1/shop"',
    ],
)
def test_compile_keeps_to_the_targets_dialect_without_its_secrets(sqb, config):
    Path("sqb.toml").write_text(config)
    Path("odd.sql").write_text("select inet '10.0.0.1' <<= inet '10.0.0.0/8' as inside, to_char(now(), 'YYYY') as year")
    assert sqb("compile", "--json").json["models"][0]["sql"] == Path("odd.sql").read_text()
