"""A plan's errors stop no task that builds, and then fail the run."""

import pytest

from support.dag_projects import Project
from support.site import partitioned

pytestmark = pytest.mark.airflow


def test_vanished_partitions_fail_every_kind_of_dag_without_retries(runner, tmp_path, duckdb_url):
    project = Project(tmp_path / "project", duckdb_url).create(a="select n from raw.a")
    project.sql("create table raw.days as select date '2026-03-01' + cast(range as integer) as day from range(3)")
    (tmp_path / "project/models/daily.sql").write_text(partitioned("select day from raw.days"))
    dag = runner.load("dag = SqbDag(ID, project_dir=PROJECT, default_args={'retries': 1, 'retry_delay': 0})", project)
    assert runner.run(dag).state == "success"

    project.sql("delete from raw.days where day = '2026-03-01'; insert into raw.a values (2)")
    run = runner.run(dag)
    assert (run.state, run.having("failed"), run.tries["finish"]) == ("failed", {"finish"}, 1)
    assert project.rows("a") == [1, 2]
    quiet = runner.run(dag)
    assert (quiet.state, quiet.having("skipped")) == ("failed", {"a", "daily"})
    assert "`raw.days` have vanished (2026-03-01)" in quiet.log

    project.sql("insert into raw.a values (3)")
    dag = runner.load("dag = SqbDag(ID, project_dir=PROJECT, tasks='project')", project)
    assert runner.run(dag).states == {"plan": "success", "run": "success", "finish": "failed"}
    dag = runner.load(
        "with DAG(ID) as dag:\n    SqbRunOperator(task_id='run', project_dir=PROJECT, retries=1)", project
    )
    run = runner.run(dag)
    assert (run.state, run.tries["run"]) == ("failed", 1)
