"""The events that Airflow's OpenLineage provider emits. They go to a file, from a process of their own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import make_url

from airflow_provider_sqb.compiler.analyst import Analyst
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses.datasets import DatasetName, file_name, naming
from airflow_provider_sqb.workspace.provenance import provenance
from support.dag_projects import CHAIN, Project, write_dag

STORY = """
from pathlib import Path

def edit():
    Path(PROJECT, "models/b.sql").write_text("select n * 20 as n from a")

with DAG(ID, default_args={"project_dir": PROJECT, "trigger_rule": "all_done"}) as dag:
    (
        SqbTaskGroup("first", project_dir=PROJECT, select="a b")
        >> SqbRunOperator(task_id="partly")
        >> task(lambda: Path(PROJECT, "models/broken.sql").unlink(), task_id="mend")()
        >> SqbRestateOperator(task_id="restate", models="c", run=True)
        >> SqbTaskGroup("idle", project_dir=PROJECT, select="a", tasks="project")
        >> task(edit)()
        >> SqbRunOperator(task_id="dev", environment="dev")
        >> SqbPromoteOperator(task_id="promote", environment="dev")
    )
if __name__ == "__main__":
    dag.test()
"""


def names(datasets):
    return sorted(each["name"].partition(".")[2] for each in datasets)


def origins(dataset):
    fields = dataset["facets"]["columnLineage"]["fields"]
    return {
        column: [f"{read['name'].partition('.')[2]}.{read['field']}" for read in each["inputFields"]]
        for column, each in fields.items()
    }


@pytest.mark.thorough
def test_the_provider_hears_what_each_task_built(tmp_path, postgres_url, runner):
    url = make_url(postgres_url)
    url = url.set(password=url.password or "hunter2-secret")
    project = Project(tmp_path / "project", url.render_as_string(hide_password=False)).create(**CHAIN)
    project.sql('alter table raw.a add "Kept" boolean default true')
    project.write(a='MODEL (owner "ana", description "First");\nselect n, n + 1 as "Next" from raw.a where "Kept"')
    project.write(broken="select n / (n - n) as n from raw.d")
    file = tmp_path / "events.jsonl"
    transport = json.dumps({"type": "file", "log_file_path": str(file), "append": True})
    environment = {name: value for name, value in os.environ.items() if "OPENLINEAGE" not in name}
    done = subprocess.run(
        [sys.executable, write_dag(runner.folder, STORY, project)],
        env=environment | {"AIRFLOW__OPENLINEAGE__TRANSPORT": transport},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    events = [json.loads(line) for line in file.read_text().splitlines()]
    ended = {each["job"]["name"].partition(".")[2]: each for each in events if each["eventType"] != "START"}
    assert url.password not in file.read_text()
    assert not any(each["outputs"] for each in events if each["eventType"] == "START")

    (read,), (made,) = ended["first.a"]["inputs"], ended["first.a"]["outputs"]
    namespace = f"postgres://{url.host}:{url.port}"
    assert (read["namespace"], read["name"]) == (namespace, f"{url.database}.raw.a")
    assert (made["namespace"], made["name"]) == (namespace, f"{url.database}.analytics.a")
    fields = [(each["name"], each["type"]) for each in made["facets"]["schema"]["fields"]]
    assert fields == [("n", "integer"), ("Next", "integer")]
    assert made["outputFacets"]["outputStatistics"]["rowCount"] == 1
    assert origins(made) == {"n": ["raw.a.n"], "Next": ["raw.a.n"]}
    assert [each["field"] for each in made["facets"]["columnLineage"]["dataset"]] == ["Kept"]
    assert made["facets"]["documentation"]["description"] == "First"
    assert '"Next"' in ended["first.a"]["job"]["facets"]["sql"]["query"]

    assert (ended["partly"]["eventType"], names(ended["partly"]["outputs"])) == ("FAIL", ["analytics.c", "analytics.d"])
    assert (names(ended["restate"]["inputs"]), names(ended["restate"]["outputs"])) == (["analytics.b"], ["analytics.c"])
    assert not any(each["outputs"] for name, each in ended.items() if name.startswith("idle."))
    assert [origins(each) for each in ended["dev"]["outputs"]] == [
        {"n": ["analytics__dev.a.n"]},
        {"n": ["analytics__dev.b.n"]},
    ]
    assert names(ended["dev"]["outputs"]) == ["analytics__dev.b", "analytics__dev.c"]
    assert names(ended["promote"]["inputs"]) == ["analytics__dev.b", "analytics__dev.c"]
    assert names(ended["promote"]["outputs"]) == ["analytics.b", "analytics.c"]
    assert origins(ended["promote"]["outputs"][1]) == {"n": ["analytics__dev.c.n"]}
    assert project.rows("c") == [21]


def test_a_step_analyses_only_its_own_query(project, monkeypatch):
    project.write(b="select * from a")
    workspace = project.workspace()
    workspace.run(plan := workspace.prepare())
    analysed, lineage = [], Analyst.lineage
    monkeypatch.setattr(Analyst, "lineage", lambda *given: analysed.append(given[1].sql) or lineage(*given))
    fresh = project.workspace()
    (found,) = provenance(fresh, [(plan.only("b").models[0], 1)], lambda: pytest.fail("It read the graph."))
    assert analysed == ["select * from a"]
    assert "project" not in vars(fresh)
    assert found.columns == {"n": [(DatasetName(project.url.replace(":////", ":///"), "warehouse.analytics.a"), "n")]}


def test_seeds_and_files_are_inputs(project):
    (project.root / "seeds").mkdir()
    for path in ("seeds/codes.csv", "extra.csv"):
        (project.root / path).write_text("n\n1\n")
    project.write(seen="MODEL (materialized view); select c.n from codes c join read_csv('extra.csv') e on c.n = e.n")
    workspace = project.workspace()
    plan = workspace.prepare()
    assert not workspace.run(plan).errors
    found = provenance(workspace, [(step, None) for step in plan.models], lambda: workspace.graph)
    read = {each.output.name.name: [dataset.name.name for dataset in each.inputs] for each in found}
    assert read["warehouse.analytics.codes"] == [str(project.root / "seeds/codes.csv")]
    assert read["warehouse.analytics.seen"] == ["warehouse.analytics.codes", str(project.root / "extra.csv")]


def test_a_failure_to_report_fails_no_task(project, runner, monkeypatch):
    monkeypatch.setattr("airflow_provider_sqb.operators.lineage.is_listening", lambda: True)
    monkeypatch.setattr("airflow_provider_sqb.workspace.provenance.naming", lambda *_: {}["a secret"])
    run = runner.run(runner.load("dag = SqbDag(ID, project_dir=PROJECT, select='a')", project))
    assert (run.state, run.announced) == ("success", ["a"])
    assert "OpenLineage will not hear what this task built" in run.log
    assert "a secret" not in run.log


def test_the_provider_is_off_in_other_tests():
    from airflow.providers.openlineage import conf

    assert conf.is_disabled()


def test_a_dag_imports_nothing_of_the_provider(project):
    code = f"""
import sys
from airflow_provider_sqb import *
task = SqbDag("shop", project_dir={str(project.root)!r}).get_task("a")
task.note_lineage(lambda: sys.exit("It gathered."))
found = [name for name in sys.modules if name.startswith(("openlineage", "airflow.providers.openlineage."))]
assert set(found) <= {{"airflow.providers.openlineage.get_provider_info"}}, found  # Airflow reads every provider's.
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("url", "namespace", "name"),
    [
        ("postgres://u:pw@db/shop?sslpassword=pw", "postgres://db:5432", "shop.s.t"),
        ("postgres://u:pw@[::1]:6432/shop", "postgres://[::1]:6432", "shop.s.t"),
        ("trino://u:pw@lake:8443/iceberg/other", "trino://lake:8443", "iceberg.s.t"),
        ("snowflake://u:pw@Acme-Main/shop/public", "snowflake://acme-main", "SHOP.S.T"),
        ("snowflake://u:pw@xy123.eu-west-1/SHOP", "snowflake://xy123.eu-west-1.aws", "SHOP.S.T"),
        ("bigquery://my-project?credentials_base64=pw", "bigquery", "my-project.s.t"),
        ("redshift://u:pw@dw.a1.eu-west-1.redshift.amazonaws.com/shop", "redshift://dw.eu-west-1:5439", "shop.s.t"),
        ("databricks://token:pw@dbc.example.com?catalog=Main", "unitycatalog://dbc.example.com", "main.s.t"),
        ("duckdb:////data/shop.duckdb", "duckdb:///data/shop.duckdb", "shop.s.t"),
    ],
)
def test_relations_have_the_names_of_the_specification(url, namespace, name):
    found = naming(url.partition(":")[0], make_url(url))
    assert found.of(Relation("s", "t")) == DatasetName(namespace, name)
    assert found.of(Relation("s", "t", "other")).name.lower() == "other.s.t"


@pytest.mark.parametrize(
    ("pattern", "namespace", "name"),
    [
        ("../in/*.csv", "file", "/in/*.csv"),
        ("s3://bucket/in/a.csv?s3_secret_access_key=pw", "s3://bucket", "in/a.csv"),
        ("https://u:pw@example.com/a.csv?token=pw", "https://example.com", "a.csv"),
        ("abfss://box@acme.dfs.core.windows.net/a.csv", "abfss://box@acme.dfs.core.windows.net", "a.csv"),
    ],
)
def test_files_have_the_names_of_the_specification(pattern, namespace, name):
    assert file_name(pattern, Path("/shop")) == DatasetName(namespace, name)
