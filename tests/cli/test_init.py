"""`init`."""

import runpy
import tomllib
from pathlib import Path

import pytest

from support.cli import Folder


def test_the_starter_runs_at_once(sqb):
    assert "cd 'My Shop'" in sqb("init", "My Shop").out
    assert sqb("run", "--project", "My Shop", "--json").names == {"orders", "daily_revenue"}
    assert Path("My Shop/warehouse.duckdb").exists()


def test_flags_set_the_target(sqb, warehouse_url):
    sqb("init", "--url", warehouse_url, "--schema", "marts", "--target", "my dev")
    sqb("run")
    assert Folder(Path(), warehouse_url).sql("select sum(revenue) from marts.daily_revenue") == [(135,)]


@pytest.mark.airflow
def test_the_dag_file_has_a_task_for_each_model(sqb):
    sqb("init", "sales")
    dag = runpy.run_path(str(Path("sales/sales_dag.py").resolve()))["dag"]
    assert (dag.dag_id, set(dag.task_ids)) == ("sales", {"plan", "orders", "daily_revenue", "finish"})


def test_nothing_is_overwritten(sqb):
    made = sqb("init", "--json").json["created"]
    for path in made:
        Path(path).write_text("mine")
    assert sqb("init", "--json").json["created"] == []
    assert {Path(path).read_text() for path in made} == {"mine"}


def test_a_folder_of_scripts_keeps_its_models_and_its_builds(sqb):
    Path("mine.sql").write_text("select 1 as x")
    sqb("run")
    sqb("init")
    assert [(each["name"], each["state"]) for each in sqb("status", "--json").json["models"]] == [("mine", "fresh")]


def test_a_password_is_not_saved(sqb):
    sqb("init", "--url", "postgresql://me:hunter2@127.0.0.1/warehouse", code=2)
    assert not list(Path().iterdir())
    url = "postgresql://me:${PASSWORD}@127.0.0.1/warehouse"
    sqb("init", "--url", url)
    assert tomllib.loads(Path("sqb.toml").read_text())["targets"]["default"]["url"] == url


def test_a_file_in_the_way_is_an_error(sqb):
    Path("taken").write_text("mine")
    assert "Cannot write" in sqb("init", "taken", code=1).err
