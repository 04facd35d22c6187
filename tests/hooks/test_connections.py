"""Airflow connections as warehouses, and the secrets in them."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from sqlalchemy import make_url

from airflow_provider_sqb import SqbHook
from airflow_provider_sqb.errors import UnreachableError, UsageError
from airflow_provider_sqb.hooks.sqb import connector
from support.dag_projects import CHAIN, Project, connection_json, write_dag

pytestmark = pytest.mark.airflow

TARGETS = """
with DAG(ID) as dag:
    for target in ("refused_connection", "refused_url", "accepted_connection", "accepted_url"):
        SqbTaskGroup(target, project_dir=PROJECT, target=target)
"""


@pytest.fixture
def connect(monkeypatch, airflow_home):
    return lambda value: monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", value)


def ask(project, sql):
    return SqbHook(project.root, conn_id="warehouse").workspace().query(sql)[1]


def test_postgres_uses_psycopg_3_and_honours_extras(connect, project, postgres_url):
    extra = {"application_name": "nightly", "options": "-c work_mem=7MB", "cursor": "dictcursor", "sslmode": "disable"}
    connect(connection_json(postgres_url, extra=extra | {"sqlalchemy_scheme": "postgresql+psycopg2"}))
    assert connector("warehouse").engine.driver == "psycopg"
    assert ask(project, "select current_setting('application_name'), current_setting('work_mem')") == [
        ("nightly", "7MB")
    ]

    connect(connection_json(postgres_url, extra={"sslmode": "require"}))
    with pytest.raises(UnreachableError, match="SSL"):
        ask(project, "select 1")


def test_duckdb_takes_a_host_an_extra_or_a_uri(connect, project):
    path = make_url(project.url).database
    for value in (connection_json(project.url), connection_json(project.url, host="", extra={"database": path})):
        connect(value)
        assert ask(project, "select n from raw.a") == [(1,)]
    connect(f"{project.url}?threads=3")
    assert ask(project, "select n, current_setting('threads') from raw.a") == [(1, 3)]


def test_duckdb_needs_no_other_provider(connect, project):
    connect(connection_json(project.url))
    script = (
        "import sys; from airflow_provider_sqb import SqbHook;"
        "print(SqbHook(sys.argv[1], conn_id='warehouse').workspace().query('select n from raw.a')[1],"
        "'airflow.providers.duckdb.hooks.duckdb' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, project.root], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[(1,)] False"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"conn_type": "mysql"}, "has type `mysql`. Use the type for one of: duckdb, postgres"),
        ({"conn_type": "duckdb"}, "no local DuckDB file"),
        ({"conn_type": "duckdb", "host": ":memory:"}, "no local DuckDB file"),
    ],
)
def test_unusable_connections(connect, fields, message):
    connect(json.dumps(fields))
    with pytest.raises(UsageError, match=message):
        connector("warehouse")


@pytest.mark.thorough
def test_no_password_reaches_a_log_an_xcom_or_the_state(runner, airflow_cli, tmp_path, postgres_url, monkeypatch):
    def url(user, name):
        """Each has a password of its own, since Airflow masks those that it has seen in a connection."""
        return make_url(postgres_url).set(username=user, password=f"swordfish@/ {name}").render_as_string(False)

    project = Project(tmp_path / "project", postgres_url).create(a=CHAIN["a"], broken="select missing from a")
    targets = []
    for outcome, user in (("refused", "stranger"), ("accepted", "postgres")):
        monkeypatch.setenv(f"AIRFLOW_CONN_{outcome.upper()}", connection_json(url(user, f"{outcome} connection")))
        monkeypatch.setenv(f"URL_{outcome}", url(user, f"{outcome} url"))
        targets += [
            f'[targets.{outcome}_connection]\nschema = "by_connection"\nconn_id = "{outcome}"\n',
            f'[targets.{outcome}_url]\nschema = "by_url"\nurl = "${{URL_{outcome}}}"\n',
        ]
    project.configure(f'url = "{postgres_url}"\n{"".join(targets)}')
    monkeypatch.setenv("AIRFLOW__LOGGING__LOGGING_LEVEL", "DEBUG")
    done = airflow_cli("dags", "test", write_dag(runner.folder, TARGETS, project).stem)
    # At this level, `dags test` itself prints its request to mask a secret.
    log = "\n".join(line for line in (done.stdout + done.stderr).splitlines() if "MaskSecret(" not in line)

    for through in ("connection", "url"):
        after = log.partition(f"starting task_id=refused_{through}.plan")[2]
        assert 'role "stranger" does not exist' in after.partition("end task")[0]
        assert project.sql(f"select n from by_{through}.a") == [(1,)]

    tables = project.sql("select table_name from information_schema.tables where table_schema = '_sqb'")
    state = [project.sql(f"select * from _sqb.{name}") for (name,) in tables]
    assert any(state)
    assert "swordfish" not in log + repr(state)
    # Another process makes a copy: closing Airflow's SQLite files here would drop this one's locks, and corrupt them.
    home = Path(tempfile.mkdtemp(dir=project.root.parent))
    subprocess.run(["cp", "-R", os.environ["AIRFLOW_HOME"], home], check=True)
    files = [path for root in (home, project.root) for path in root.rglob("*")]
    assert [path for path in files if path.is_file() and b"swordfish" in path.read_bytes()] == []
