"""What `demo` says. test_packaging.py runs it through Airflow."""

from pathlib import Path

from airflow_provider_sqb import Workspace
from airflow_provider_sqb.cli.demo.sandbox import Sandbox


def build_without_airflow(box):
    workspace = Workspace(box.project)
    plan = workspace.prepare()
    assert not workspace.run(plan).errors
    models = dict.fromkeys(workspace.graph.nodes, "skipped") | {step.name: "success" for step in plan.models}
    return {"plan": "success", **models, "finish": "success"}


def test_it_tells_what_each_run_did(sqb, monkeypatch):
    monkeypatch.setattr(Sandbox, "create_airflow_database", lambda box: None)
    monkeypatch.setattr(Sandbox, "run_dag", build_without_airflow)
    answer = sqb("demo")
    assert {"skipped none", "ran plan, finish", "2026-06-04 2 78.00"} <= set(answer.lines)
    assert answer.err == ""
    assert not list(Path().iterdir())


def test_keep_refuses_a_folder_in_use(sqb):
    Path("mine.txt").write_text("mine")
    assert "not empty" in sqb("demo", "--keep", ".", code=2).err
    assert [path.name for path in Path().iterdir()] == ["mine.txt"]
