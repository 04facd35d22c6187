"""Drives `sqb` as a user would, and looks at the warehouse without it."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import psycopg
import pytest

from airflow_provider_sqb.cli.main import main

PROGRAM = [sys.executable, "-m", "airflow_provider_sqb"]
SOURCES = """
create schema raw;
create table raw.orders (id integer, amount integer);
create table raw.users (id integer);
insert into raw.orders values (1, 10), (2, 20);
insert into raw.users values (1);
"""
MODELS = {
    "orders": "select id, amount\nfrom raw.orders",
    "total": "select sum(amount) as amount from orders",
    "people": "select id from raw.users",
}


@dataclass(frozen=True)
class Answer:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)

    @property
    def names(self) -> set[str]:
        return {model["name"] for model in self.json["models"]}

    @property
    def lines(self) -> list[str]:
        """Standard output, with the padding of columns taken out."""
        return [" ".join(line.split()) for line in self.out.splitlines()]


@dataclass(frozen=True)
class Sqb:
    """Runs the command in this process, and checks its exit code."""

    capsys: pytest.CaptureFixture[str]

    def __call__(self, *words: str | Path, code: int = 0) -> Answer:
        answer = Answer(main([str(word) for word in words]), *self.capsys.readouterr())
        assert answer.code == code, answer.out + answer.err
        return answer


@dataclass(frozen=True)
class Folder:
    """A project's files and its warehouse."""

    root: Path
    url: str

    def create(self) -> "Folder":
        (self.root / "models").mkdir(parents=True)
        (self.root / "sqb.toml").write_text(
            f'name = "shop"\n[targets.default]\nurl = "{self.url}"\nschema = "analytics"\n'
        )
        self.write(**MODELS)
        self.sql(SOURCES)
        return self

    def write(self, **models: str) -> None:
        for name, text in models.items():
            (self.root / "models" / f"{name}.sql").write_text(text, "utf-8")

    def remove(self, name: str) -> None:
        (self.root / "models" / f"{name}.sql").unlink()

    def sql(self, text: str) -> list[tuple[Any, ...]]:
        if self.url.startswith("duckdb"):
            with duckdb.connect(self.url.removeprefix("duckdb:///")) as file:
                return file.execute(text).fetchall()
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else []

    def built(self) -> set[str]:
        rows = self.sql("select table_name from information_schema.tables where table_schema = 'analytics'")
        return {name for (name,) in rows}


def run_program(*command: str | Path, **options: Any) -> Answer:
    """Runs a process that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return Answer(done.returncode, done.stdout, done.stderr)
