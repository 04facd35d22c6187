"""Values of the trigger form are data: they reach neither Jinja, Python's literals nor SQL."""

import pytest
from markdown_it import MarkdownIt

from support.approvals import answering
from support.awkward import CANARY, TEXTS
from support.dag_projects import with_events

pytestmark = pytest.mark.airflow

ODD = f"x{{{{6*7}}}}$(id)%s{TEXTS[0].replace(' ', '/**/')}"
FROM_THE_FORM = """
dag = SqbDag(
    ID, project_dir=PROJECT, select="d", tasks="project", environment="{{{{ params.where }}}}", params={{"where": ""}},
    render_template_as_native_obj={native}, approval={approval},
)
"""
RESTATE = """
with DAG(ID, params={"day": "2026-06-01"}, render_template_as_native_obj=True) as dag:
    SqbRestateOperator(task_id="restate", project_dir=PROJECT, models="daily", partitions="{{ params.day }}", run=True)
"""


def test_a_field_that_names_nothing_is_quoted_back_and_writes_nothing(runner, project):
    with_events(project).build()
    project.sql(CANARY)
    before = project.workspace().history()
    body = "dag = SqbDag(ID, project_dir=PROJECT, tasks='project', render_template_as_native_obj=True)"
    dag = runner.load(body, project)
    for form in ({"select": ODD}, {"restate": ODD}, {"start": "2026-06-01", "end": f"2026-06-02{ODD}"}):
        run = runner.run(dag, **form)
        assert (run.state, run.states["plan"], run.tries["plan"]) == ("failed", "failed", 1)
        assert ODD in run.log and "x42" not in run.log
    assert (project.workspace().history(), project.sql("from raw.canary")) == (before, [(1,)])


def test_an_environment_from_the_form_is_rendered_once_and_shown_as_text(runner, project):
    project.sql(CANARY)
    name = f"{ODD} `<b>[a](b)"
    dag = runner.load(FROM_THE_FORM.format(native=False, approval=True), project)
    with answering(dag, "Approve") as asked:
        run = runner.run(dag, where=name)
    ((subject, body),) = asked
    assert (run.state, run.returned("plan")["environment"]) == ("success", name)
    assert subject == f"Build 1 model in {name}?"
    assert f"{ODD} `&lt;b&gt;[a](b)" in MarkdownIt().render(body)
    assert (project.built(), project.sql("from raw.canary")) == (set(), [(1,)])


def test_native_rendering_makes_no_python_of_an_environments_name(runner, project):
    dag = runner.load(FROM_THE_FORM.format(native=True, approval=False), project)
    assert (runner.run(dag, where="None").returned("plan")["environment"], project.built()) == ("None", set())
    task = dag.get_task("plan")
    rendered = [task.render_template(task.environment, {"params": {"where": v}}) for v in ("1.10", "'prod'", 7, None)]
    assert rendered == ["1.10", "'prod'", "7", ""]


def test_a_key_that_renders_as_nothing_does_not_restate_all_history(runner, project):
    with_events(project).build()
    run = runner.run(runner.load(RESTATE, project), day="None")
    assert (run.state, project.builds("daily")) == ("failed", 1)
    assert "`partitions` is empty" in run.log
