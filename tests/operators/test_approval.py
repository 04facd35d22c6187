"""A plan that is held for a person."""

import pytest

from airflow_provider_sqb.errors import UsageError
from support.approvals import answering
from support.dag_projects import with_events

pytestmark = pytest.mark.airflow

HELD = "dag = SqbDag(ID, project_dir=PROJECT, tasks={!r}, approval=True)"
GROUP = """
with DAG(ID) as dag:
    group = SqbTaskGroup("g", project_dir=PROJECT, approval={!r}, operator_args=RETRY)
    group >> EmptyOperator(task_id="after")
"""


@pytest.mark.parametrize("tasks", ["model", "project"])
def test_only_an_approved_plan_is_built_and_an_empty_one_asks_nobody(runner, project, tasks):
    dag = runner.load(HELD.format(tasks), project)
    with answering(dag, "Reject") as asked:
        run = runner.run(dag)
    assert (run.state, run.having("success"), project.built()) == ("success", {"plan", "approval"}, set())
    assert [subject for subject, _ in asked] == ["Build 4 models in prod?"]

    with answering(dag, "Approve") as asked:
        assert set(runner.run(dag).states.values()) == {"success"}
        quiet = runner.run(dag)
    assert (len(asked), project.rows("c")) == (1, [11])
    assert (quiet.state, quiet.having("success")) == ("success", {"plan", "finish"})


def test_a_group_shows_the_plan_as_text_and_can_fail_on_a_rejection(runner, project):
    project.build()
    project.write(d="select '{{ 6 * 7 }}' as n")
    dag = runner.load(GROUP.format({"fail_on_reject": True, "body": "Sum {{ 1 + 1 }}"}), project)
    with answering(dag, "Reject") as asked:
        run = runner.run(dag)
    ((_, body),) = asked
    assert body.startswith("Sum 2\n")
    assert "'{{ 6 * 7 }}'" in body
    assert (run.state, run.states["after"], project.rows("d")) == ("failed", "upstream_failed", [1])


def test_no_trigger_rule_gets_past_a_rejection(runner, project):
    dag = runner.load(HELD.format("model") + "\ndag.get_task('d').trigger_rule = 'all_done'", project)
    dag.get_task("approval").fail_on_reject = True
    with answering(dag, "Reject"):
        run = runner.run(dag)
    assert "Nobody has approved this plan" in run.log
    assert (run.state, project.built()) == ("failed", set())


def test_plan_does_not_build_a_model_that_has_no_task(runner, project):
    dag = runner.load(HELD.format("model"), project)
    dag.get_task("plan").pre_execute = lambda context: project.write(late="select 1 as n")
    run = runner.run(dag)
    assert "No task of this run is left to build: late" in run.log
    assert (run.state, project.built()) == ("failed", set())


def test_a_step_is_not_planned_again_into_other_work_than_was_approved(runner, project):
    with_events(project).build()
    project.sql("update raw.events set n = 10 where dt = '2026-06-01'")

    def move_further():
        project.sql("update raw.events set n = 20 where dt = '2026-06-01'")
        project.build()
        project.sql("update raw.events set n = n + 100")

    dag = runner.load(HELD.format("project"), project)
    with answering(dag, "Approve", move_further):
        run = runner.run(dag)
    assert "`daily` needs other work than was approved" in run.log
    assert run.state == "failed"
    assert project.sql("select n from analytics.daily order by dt") == [(20,), (2,), (3,), (4,), (5,)]


def test_a_model_named_approval_gives_way_only_to_an_approval_task(runner, project):
    project.write(approval="select 1 as n")
    assert runner.load("dag = SqbDag(ID, project_dir=PROJECT)", project).get_task("approval").model == "approval"
    assert runner.load(HELD.format("model"), project).get_task("model_approval").upstream_task_ids == {
        "plan",
        "approval",
    }
    with pytest.raises(UsageError, match="`approval` is True, False or"):
        runner.load(GROUP.format("yes"), project)
