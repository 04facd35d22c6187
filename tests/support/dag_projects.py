"""A project on disk, its warehouse, and DAG files for it."""

import json
import textwrap
import uuid
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import make_url

from airflow_provider_sqb import Workspace

# raw.a -> a -> b -> c, and raw.d -> d
CHAIN = {
    "a": "select n from raw.a",
    "b": "select n * 10 as n from a",
    "c": "select n + 1 as n from b",
    "d": "select n from raw.d",
}
PREAMBLE = """\
from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_sqb import *

RETRY = {"retries": 1, "retry_delay": timedelta(0)}
"""


@dataclass(frozen=True)
class Project:
    root: Path
    url: str
    schema: str = "analytics"

    def create(self, **models: str) -> "Project":
        """Writes the project, and gives its warehouse one row in each of raw.a and raw.d."""
        (self.root / "models").mkdir(parents=True)
        self.configure(f'url = "{self.url}"')
        self.write(**models)
        tables = (f"create table if not exists raw.{table} as select 1 as n" for table in ("a", "d"))
        self.sql(";".join(["create schema if not exists raw", *tables]))
        return self

    def configure(self, target: str) -> None:
        (self.root / "sqb.toml").write_text(f'[targets.default]\nschema = "{self.schema}"\n{target}\n')

    def write(self, **models: str) -> None:
        for name, text in models.items():
            (self.root / "models" / f"{name}.sql").write_text(text)

    def workspace(self) -> Workspace:
        return Workspace(self.root, url=self.url)

    def build(self) -> None:
        """Builds what is stale, outside Airflow."""
        workspace = self.workspace()
        assert not workspace.run(workspace.prepare()).errors

    def sql(self, text: str) -> list[tuple]:
        return self.workspace().query(text)[1]

    def rows(self, model: str) -> list:
        return [row[0] for row in self.sql(f'select * from {self.schema}."{model}" order by 1')]

    def built(self) -> set[str]:
        tables = self.sql(f"select table_name from information_schema.tables where table_schema = '{self.schema}'")
        return {name for (name,) in tables}

    def builds(self, model: str) -> int:
        return sum(record.kind == "build" for record in self.workspace().history(model))


def with_events(project: Project, extra: str = "0") -> Project:
    """Adds raw.events, with a row on each of five days, and `daily`, which is partitioned by day."""
    days = "select date '2026-05-31' + i::int as dt, i::int as n from generate_series(1, 5) g(i)"
    project.sql(f"create table raw.events as {days}")
    header = "MODEL (materialized incremental, incremental_strategy delete_insert, grain day, partition_column dt);"
    project.write(daily=f"{header} select dt, sum(n + {extra}) as n from raw.events group by dt")
    return project


def write_dag(folder: Path, body: str, project: Project) -> Path:
    """A DAG file named after its new DAG id. `body` can use `ID` and `PROJECT`."""
    dag_id = f"dag_{uuid.uuid4().hex[:12]}"
    path = folder / f"{dag_id}.py"
    folder.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")  # A DAG processor may be watching.
    draft.write_text(f"{PREAMBLE}ID, PROJECT = {dag_id!r}, {str(project.root)!r}\n{textwrap.dedent(body)}\n")
    return draft.rename(path)


def connection_fields(url: str) -> dict[str, object]:
    """The Airflow connection for a warehouse's URL."""
    parts = make_url(url)
    if parts.get_backend_name() == "duckdb":
        return {"conn_type": "duckdb", "host": parts.database}
    address = {"host": parts.host, "port": parts.port, "schema": parts.database}
    return {"conn_type": "postgres", "login": parts.username, "password": parts.password} | address


def connection_json(url: str, **fields: object) -> str:
    return json.dumps(connection_fields(url) | fields)
