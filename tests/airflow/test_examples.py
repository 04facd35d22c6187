"""The DAGs in example_dags, run from a copy."""

import shutil
from pathlib import Path

import pytest

from airflow_provider_sqb import Workspace

pytestmark = pytest.mark.airflow

EXAMPLES = Path(__file__).parents[2] / "example_dags"


def test_the_shop_is_ingested_and_then_quiet(runner):
    leftovers = shutil.ignore_patterns("*.duckdb*", ".sqb", "__pycache__")
    shutil.copytree(EXAMPLES, runner.folder, dirs_exist_ok=True, ignore=leftovers)
    dags = {dag.dag_id: dag for dag in map(runner.load_file, runner.folder.glob("*.py"))}
    assert set(dags) == {"shop", "shop_ingest", "shop_restate"}
    shop = Workspace(runner.folder / "shop")

    def days():
        return shop.query("select count(*) from analytics.daily_revenue")[1][0][0]

    assert set(runner.run(dags["shop_ingest"]).states.values()) == {"success"}
    first = days()
    assert first > 0

    again = runner.run(dags["shop_ingest"])
    assert (again.state, again.states["transform.customers"]) == ("success", "skipped")
    assert days() == first + 1

    quiet = runner.run(dags["shop"])
    assert (quiet.state, quiet.having("success")) == ("success", {"plan", "finish"})

    shop.query((runner.folder / "shop" / "raw" / "new_orders.sql").read_text())
    assert runner.run(dags["shop"]).state == "success"
    assert days() == first + 2
    assert shop.query("select count(*) from analytics.invoices")[1] == [(11,)]

    shop.query("update analytics.daily_revenue set orders = 0")
    assert runner.run(dags["shop_restate"], first_day="2026-06-02", last_day="2026-06-03").state == "success"
    orders = shop.query("select orders from analytics.daily_revenue order by ordered_on")[1]
    assert orders == [(0,), (2,), (1,), (0,), (0,), (0,)]
