"""Which assets a DAG declares and is scheduled on, and which of them get an event."""

import copy
from datetime import timedelta

import pendulum
import pytest
from airflow.providers.postgres.assets.postgres import create_asset
from airflow.sdk import Asset

from airflow_provider_sqb import SqbDag, sqb_asset
from airflow_provider_sqb.errors import UsageError
from airflow_provider_sqb.task_runtime import building, plan_tasks
from support.dag_projects import connection_json, with_events
from support.dag_runs import LAYOUTS, fail_once, tables


def serialized(dag):
    from airflow.serialization.serialized_objects import DagSerialization

    return DagSerialization.from_dict(DagSerialization.to_dict(dag))


@pytest.mark.parametrize(
    ("target", "prefix"),
    [
        ('url = "postgresql+psycopg://me:swordfish@db/shop?password=swordfish"', "postgres://db:5432/shop"),
        ('url = "postgresql://${USER}:${UNSET_PASSWORD}@[::1]:6543/shop"', "postgres://[::1]:6543/shop"),
        ('url = "postgresql://me:x@swordfish@db/shop"', "sqb://default.default"),
        ('url = "postgresql://me@${HOME}/shop"', "sqb://default.default"),
        ('url = "${WAREHOUSE}"', "sqb://default.default"),
        ('url = "duckdb:////data/my shop.duckdb"', "duckdb://localhost/data/my%20shop.duckdb"),
        ('conn_id = "warehouse"', "sqb://warehouse"),
        ('conn_id = "warehouse"\nasset_prefix = "postgresql://db/shop/"', "postgres://db:5432/shop"),
    ],
)
def test_a_uri_comes_from_the_files_alone_and_holds_no_secret(project, target, prefix):
    project.configure(target)
    assert sqb_asset("b", project_dir=project.root).uri == f"{prefix}/analytics/b"


def test_a_table_has_the_asset_that_the_postgres_provider_gives_it(project):
    project.configure('url = "postgresql://me@db/shop"')
    project.write(a="select n from bare", b='MODEL (alias "x/y", schema marts); select n from a')
    theirs = create_asset(host="db", database="shop", schema="public", table="bare")
    assert sqb_asset("bare", project_dir=project.root) == theirs
    assert sqb_asset("b", project_dir=project.root).uri == "postgres://db:5432/shop/marts/x%2Fy"
    with pytest.raises(UsageError, match="Did you mean `bare`"):
        sqb_asset("bear", project_dir=project.root)


def test_sources_are_inlets_and_models_are_outlets(project):
    own = Asset("s3://audit/log")
    dag = SqbDag("shop", project_dir=project.root, operator_args={"outlets": [own]})
    for each in (copy.deepcopy(dag), serialized(dag)):
        assert (tables(each.get_task("a").inlets), each.get_task("b").inlets) == (["raw.a"], [])
        assert tables(each.get_task("b").outlets) == ["audit.log", "analytics.b"]
    run = serialized(SqbDag("shop", project_dir=project.root, tasks="project", exclude="a")).get_task("run")
    assert tables(run.inlets) == ["analytics.a", "raw.d"]
    assert sorted(tables(run.outlets)) == ["analytics.b", "analytics.c", "analytics.d"]
    assert not any(task.inlets or task.outlets for task in SqbDag("x", project_dir=project.root, assets=False).tasks)


def test_refresh_on_assets_follows_all_that_the_selection_reads(project):
    project.configure(f'url = "{project.url}"\n[sources."raw.d"]\nasset = "s3://landing/d"')
    project.write(a="MODEL (materialized view); select n from raw.a")

    def condition(**arguments):
        return SqbDag("shop", project_dir=project.root, refresh_on="assets", **arguments).timetable.asset_condition

    assert type(condition()).__name__ == "AssetAny"
    assert tables(condition().objects) == ["raw.a", "landing.d"]
    assert tables(condition(select="b").objects) == ["analytics.a", "raw.a"]
    assert tables(condition(select="c").objects) == ["analytics.b"]


@pytest.mark.parametrize("refresh_on", ["assets", "watchers"])
def test_a_schedule_is_the_backstop_in_the_dags_time_zone(project, refresh_on):
    start = pendulum.datetime(2026, 1, 1, tz="Asia/Tokyo")
    dag = SqbDag("shop", project_dir=project.root, refresh_on=refresh_on, schedule="0 3 * * *", start_date=start)
    timetable = serialized(dag).timetable
    assert timetable.timetable.serialize().items() >= {"expression": "0 3 * * *", "timezone": "Asia/Tokyo"}.items()
    watchers = [len(asset.watchers) for _, asset in timetable.asset_condition.iter_assets()]
    assert watchers == ([1] if refresh_on == "watchers" else [0, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"refresh_on": "asset"}, "not a value of `refresh_on`"),
        ({"watcher_args": {"settle": 1}}, "goes with"),
        ({"refresh_on": "assets", "schedule": [Asset("other")]}, "is the backstop"),
        ({"refresh_on": "assets", "scope": "changed"}, "waits for data"),
        ({"refresh_on": "assets", "select": "d"}, "read nothing that has an asset"),
        ({"refresh_on": "watchers", "conn_id": "{{ var.value.db }}"}, "cannot be a template"),
        ({"refresh_on": "watchers", "watcher_args": {"settle": timedelta(-1)}}, "`settle` cannot be"),
        ({"wait_for_sources": "raw.a"}, "True, False or"),
        ({"wait_for_sources": {"require": "both"}}, "not a value of `require`"),
        ({"wait_for_sources": {"settle": 5, "settle_limit": 1}}, "shorter than"),
    ],
)
def test_bad_arguments_fail_the_parse(project, arguments, message):
    project.write(d="select 1 as n")
    with pytest.raises(UsageError, match=message):
        SqbDag("shop", project_dir=project.root, **arguments)


@pytest.mark.airflow
@LAYOUTS
def test_only_a_built_model_emits_and_says_its_partitions(runner, project, tasks):
    with_events(project).build()
    dag = runner.load(f"dag = SqbDag(ID, project_dir=PROJECT, tasks={tasks!r})", project)
    assert runner.run(dag).events == []

    project.sql("insert into raw.events values ('2026-06-02', 10); insert into raw.d values (2)")
    events = runner.run(dag).events
    assert sorted((uri.rpartition("/")[2], extra["partitions"], extra["rows"]) for uri, extra in events) == [
        ("d", None, 2),
        ("daily", ["2026-06-02"], 1),
    ]


@pytest.mark.airflow
@LAYOUTS
def test_a_model_that_another_run_built_meanwhile_emits_nothing(runner, project, tasks):
    body = f"""
    def race(context):
        if context["ti"].task_id in ("d", "run"):
            workspace = Workspace(PROJECT)
            workspace.run(workspace.prepare(Request(select=("d",))))
    dag = SqbDag(ID, project_dir=PROJECT, select="a d", tasks={tasks!r}, operator_args={{"pre_execute": race}})
    """
    run = runner.run(runner.load(body, project))
    assert (run.state, run.announced, project.rows("d")) == ("success", ["a"], [1])


@pytest.mark.airflow
@LAYOUTS
def test_a_retry_emits_for_what_the_failed_try_committed(runner, project, monkeypatch, tasks):
    fail_once(monkeypatch, building, "announce")
    body = f"dag = SqbDag(ID, project_dir=PROJECT, select='+b', tasks={tasks!r}, operator_args=RETRY)"
    run = runner.run(runner.load(body, project))
    assert (max(run.tries.values()), run.announced, project.builds("a")) == (2, ["a", "b"], 1)


@pytest.mark.airflow
def test_plan_emits_for_the_steps_that_it_builds_itself(runner, project, monkeypatch):
    monkeypatch.setattr(plan_tasks, "_WAITING", ())
    run = runner.run(runner.load("dag = SqbDag(ID, project_dir=PROJECT, select='+b')", project))
    assert (run.returned("b")["status"], run.announced) == ("already_done", ["a", "b"])


@pytest.mark.airflow
def test_a_templated_connection_does_not_move_the_asset(runner, project, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", connection_json(project.url))
    body = """dag = SqbDag(ID, project_dir=PROJECT, select="d", conn_id="{{ 'warehouse' }}")"""
    assert [uri for uri, _ in runner.run(runner.load(body, project)).events] == ["sqb://default.default/analytics/d"]
