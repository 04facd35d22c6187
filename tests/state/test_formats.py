"""What a release stored opens, whole, in every later one. What a later one stored is refused.

format_1 was made with sqlglot 30.0.0, the oldest that is supported, so opening it is an upgrade of sqlglot too.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import msgspec
import pytest
from sqlglot import Dialect

from airflow_provider_sqb import Request, Restatement, SqbError
from airflow_provider_sqb.analysis import inspect
from airflow_provider_sqb.state.records import NodeState, Record
from airflow_provider_sqb.state.tables import FORMAT
from state.frozen import KINDS, thaw

FOLDERS = [Path(__file__).parent / f"format_{number}" for number in range(1, FORMAT + 1)]
DAYS = [(date(2026, 3, 1), 2), (date(2026, 3, 2), 7), (date(2026, 3, 3), 13)]


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(params=KINDS)
def copy(request, folder, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    return thaw(folder, request.param, tmp_path, url)


def in_state(copy, sql):
    if copy.kind != "sqlite":
        return copy.rows(sql)
    with closing(sqlite3.connect(copy.root / "state.db")) as db, db:
        return db.execute(sql.replace("_sqb.", "")).fetchall()


def work_in(copy, **options):
    plan = copy.workspace(**options).plan()
    parts = ("models", "audits", "metrics", "metadata_only", "removed", "views")
    return {part: getattr(plan, part) for part in parts if getattr(plan, part)}


def test_stored_state_plans_nothing(copy, folder):
    assert work_in(copy) == work_in(copy, target="virtual") == {}
    copy.overlay(folder / "dev")
    assert work_in(copy, environment="dev") == {}


def test_stored_state_goes_on_from_where_it_was(copy, folder):
    assert [record.reason for record in copy.workspace().history("daily")][-1] == "first_run"  # as `by_day`
    assert [each.name for each in copy.workspace().status() if each.outdated] == ["rolling"]

    owed = {step.name: step.unit for step in copy.workspace(target="owing").plan().models}
    assert owed["daily"] == {"partitions": ["2026-03-02", "2026-03-03"]}
    copy.run(target="owing")
    assert copy.rows("select day, pages from owing.daily order by day") == DAYS

    copy.overlay(folder / "dev")
    dev = copy.workspace(environment="dev")
    assert not dev.run(dev.promotion()).errors
    assert copy.rows("select sum(pages) from analytics.busy") == [(2200,)]

    copy.rows("insert into raw.landed values ('2026-03-02', 3, 10)")
    late = {step.name: step.unit for step in copy.workspace().plan().models}
    assert (late["daily"], "payments" in late) == ({"partitions": ["2026-03-02"]}, False)
    copy.run()
    assert copy.rows("select pages from analytics.rolling order by day") == [(2,), (19,), (30,)]


def test_no_stored_field_is_passed_over(copy):
    def holds(read, stored):
        if isinstance(stored, dict):
            return all(key in read and holds(read[key], value) for key, value in stored.items())
        if isinstance(stored, list):
            return len(read) >= len(stored) and all(map(holds, read, stored))
        return read == stored

    copy.run()  # Any migration has now been made.
    for table, kind in (("heads", NodeState), ("log", Record)):
        bodies = [body for (body,) in in_state(copy, f"select body from _sqb.{table}")]
        again = (json.loads(msgspec.json.encode(msgspec.json.decode(body, type=kind))) for body in bodies)
        assert len(bodies) > 30
        assert all(map(holds, again, map(json.loads, bodies)))


def test_a_sqlglot_that_writes_other_text_plans_nothing(folder, tmp_path, monkeypatch):
    copy, generate = thaw(folder, "duckdb", tmp_path), Dialect.generate
    monkeypatch.setattr(
        Dialect, "generate", lambda self, tree, **options: generate(self, tree, **options | {"pretty": True})
    )
    assert work_in(copy) == {}

    shutil.rmtree(tmp_path / ".sqb")
    fingerprint = inspect.fingerprint
    monkeypatch.setattr(inspect, "fingerprint", lambda *arguments: fingerprint(*arguments)[::-1])
    assert work_in(copy) == {}


def test_a_newer_format_is_refused_by_everything_and_left_as_it_is(copy):
    copy.rows("insert into raw.landed values ('2026-03-02', 3, 10)")
    prod, dev = copy.workspace(), copy.workspace(environment="dev")
    started = prod.prepare()
    in_state(copy, f"update _sqb.format set version = {FORMAT + 1}")
    before = in_state(copy, "select * from _sqb.heads order by id")
    calls = (
        *(prod.plan, prod.prepare, prod.commit, prod.auditing, prod.status, prod.freshness, prod.history, prod.gc),
        *(dev.plan, dev.diff, dev.promotion),
        lambda: prod.prepare(Request(restate=Restatement(models=("daily",)))),
        lambda: prod.run(started.only("daily")),
        lambda: prod.unfinished(started),
    )
    for call in calls:
        with pytest.raises(SqbError, match=rf"format {FORMAT + 1}, from a newer release.*Upgrade") as refusal:
            call()
        assert not refusal.value.retryable
    assert in_state(copy, "select * from _sqb.heads order by id") == before
    assert copy.rows("select day, pages from analytics.daily order by day") == DAYS


@pytest.mark.parametrize("damage", ["delete from _sqb.format", "update _sqb.heads set body = '{' where name = 'daily'"])
def test_damaged_state_is_called_so(folder, tmp_path, damage):
    copy = thaw(folder, "sqlite", tmp_path)
    in_state(copy, damage)
    with pytest.raises(SqbError, match=r"State is damaged.*backup"):
        copy.workspace().plan()
