"""Tasks that work in an environment, compare it and promote it."""

import pytest

from airflow_provider_sqb import Request, SqbHook, SqbSourceSnapshotTrigger
from airflow_provider_sqb.errors import TransientError, UsageError
from airflow_provider_sqb.execution import runner as steps
from airflow_provider_sqb.execution.results import Outcome
from support.dag_projects import with_events

pytestmark = pytest.mark.airflow

# Airflow records events only for assets that some DAG names.
READER = """
read = [sqb_asset(name, project_dir=PROJECT, environment=where) for name in "bc" for where in ("prod", "dev")]
reader = DAG(f"{ID}_reader", schedule=read)
"""
PROMOTE = f"""{READER}
with DAG(ID) as dag:
    SqbPromoteOperator(task_id="promote", project_dir=PROJECT, environment="dev", **RETRY)
"""


def edit_in_dev(project, request=None, **models):
    project.build()
    project.write(**models or {"b": "select n * 20 as n from a"})
    dev = SqbHook(project.root, environment="dev").workspace()
    assert not dev.run(dev.plan(request)).errors


def announced(run):
    return sorted("/".join(uri.split("/")[-2:]) for uri, _ in run.events)


@pytest.mark.parametrize("name", ["dev", "{{ 'd' + 'ev' }}"])
def test_a_run_in_an_environment_leaves_prod_and_its_assets_alone(runner, project, name):
    project.write(c="MODEL (materialized view); select n + 1 as n from b")
    project.build()
    project.write(b="select n * 20 as n from a")
    dag = runner.load(f"{READER}dag = SqbDag(ID, project_dir=PROJECT, environment={name!r})", project)
    assert not any("/analytics/" in asset.uri for task in dag.tasks for asset in task.outlets)
    run = runner.run(dag)
    assert (run.state, project.rows("c"), project.sql("from analytics__dev.c")) == ("success", [11], [(21,)])
    assert announced(run) == ["analytics__dev/b", "analytics__dev/c"]


def test_tasks_follow_their_plan_where_git_has_no_branch(runner, project):
    config = project.root / "sqb.toml"
    config.write_text(f"git_sync = true\n{config.read_text()}")
    assert runner.load("dag = SqbDag(ID, project_dir=PROJECT)", project).get_task("a").outlets == []
    body = """
    with DAG(ID, default_args={"project_dir": PROJECT}) as dag:
        plan = SqbPlanOperator(task_id="plan", environment="dev", select="d")
        plan >> SqbModelOperator(task_id="d", model="d") >> SqbFinishOperator(task_id="finish")
    """
    assert runner.run(runner.load(body, project)).state == "success"
    assert (project.sql("from analytics__dev.d"), project.built()) == ([(1,)], set())


def test_an_empty_name_does_not_mean_prod(runner, project):
    run = runner.run(runner.load("""dag = SqbDag(ID, project_dir=PROJECT, environment="{{ '' }}")""", project))
    assert (run.state, project.built()) == ("failed", set())
    with pytest.raises(UsageError, match="cannot be a template"):
        SqbSourceSnapshotTrigger(project_dir=project.root, environment="{{ ds }}")


def test_a_deferred_sensor_waits_for_what_its_environment_has_not_read(runner, project):
    edit_in_dev(project, d="select n * 2 as n from raw.d")
    project.sql("insert into raw.d values (2)")
    project.write(d="select n from raw.d")
    project.build()
    project.write(d="select n * 2 as n from raw.d")
    sensor = {"deferrable": True, "settle": 0.01, "poke_interval": 0.1, "timeout": 60}
    body = f"dag = SqbDag(ID, project_dir=PROJECT, environment='dev', tasks='project', wait_for_sources={sensor})"
    run = runner.run(runner.load(body, project))
    assert (run.state, list(run.returned("wait_for_sources"))) == ("success", ["raw.d"])
    assert project.sql("from analytics__dev.d order by n") == [(2,), (4,)]


@pytest.mark.parametrize("virtual", ["false", "true"])
def test_a_promotion_emits_prods_events(runner, project, virtual):
    project.configure(f'url = "{project.url}"\nvirtual = {virtual}')
    edit_in_dev(project)
    run = runner.run(runner.load(PROMOTE, project))
    assert (run.returned("promote"), project.rows("c")) == ({"promoted": ["b", "c"], "unpromoted": []}, [21])
    assert announced(run) == ["analytics/b", "analytics/c"]


def test_a_promotion_fails_without_retries_once_a_source_has_moved(runner, project):
    edit_in_dev(project)
    project.sql("insert into raw.a values (2)")
    run = runner.run(runner.load(PROMOTE, project))
    assert (run.state, run.tries, run.events, project.rows("c")) == ("failed", {"promote": 1}, [], [11])


def test_a_retry_resumes_and_announces_what_the_first_try_promoted(runner, project, monkeypatch):
    project.configure(f'url = "{project.url}"\nstate = "state.db"')  # So it goes table by table.
    edit_in_dev(project)
    run_step, failures = steps.run_step, [Outcome("c", "failed", error=TransientError("The connection was lost."))]

    def flaky(backend, plan, step, listener):
        return failures.pop() if step.name == "c" and failures else run_step(backend, plan, step, listener)

    monkeypatch.setattr(steps, "run_step", flaky)
    run = runner.run(runner.load(PROMOTE, project))
    assert (run.state, run.tries, project.rows("c"), project.builds("b")) == ("success", {"promote": 2}, [21], 2)
    assert announced(run) == ["analytics/b", "analytics/c"]


def test_a_promotion_says_what_prod_must_still_compute(runner, project):
    model = with_events(project).root / "models" / "daily.sql"
    edit_in_dev(project, Request(select=("daily",), start="2026-06-02"), daily=model.read_text().replace("+ 0", "+ 1"))
    run = runner.run(runner.load(PROMOTE, project))
    assert (run.returned("promote"), run.events) == ({"promoted": [], "unpromoted": ["daily"]}, [])
    assert "Left for prod's next run to compute: daily." in run.log
