"""A migration beside other processes: another migration, a reader, and workers of the release that wrote format 1."""

import io
import json
import os
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import select

from airflow_provider_sqb.state.records import Namespace
from state.stored import FORMAT_1, migrate_copy, open_copy, plan_work, read_tables, read_version

REPOSITORY = Path(__file__).parents[2]
ON_POSTGRES = pytest.mark.parametrize("copy", ["postgres"], indirect=True)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with the package as the commit that wrote format_1 has it."""
    commit = json.loads((FORMAT_1 / "made_by.json").read_text())["commit"]
    command = ["git", "archive", "--format=zip", commit, "airflow_provider_sqb"]
    try:
        archive = subprocess.check_output(command, cwd=REPOSITORY)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"It needs a git checkout with the commit {commit}.")
    folder = tmp_path_factory.mktemp("release")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    return folder


@contextmanager
def start_worker(copy, role, package=REPOSITORY):
    command = [sys.executable, Path(__file__).with_name("worker.py"), role, copy.root, copy.url or "", copy.state or ""]
    environment = os.environ | {"PYTHONPATH": str(package)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        try:
            yield worker
        finally:
            worker.kill()


def hear(worker):
    return worker.stdout.readline().strip()


def resume(worker):
    print(file=worker.stdin, flush=True)


def await_blocked_session(copy):
    query = "select 1 from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
    deadline = time.monotonic() + 60
    while not copy.rows(query):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_of_two_processes_one_migrates_and_the_other_waits(copy):
    with start_worker(copy, "migrate") as first, start_worker(copy, "migrate") as second:
        assert hear(first) == hear(second) == "paused"
        resume(first)
        assert hear(first) == "paused"  # It is in the middle of its migration.
        resume(second)
        if copy.kind == "postgres":
            await_blocked_session(copy)
        else:
            time.sleep(0.3)  # A wait for a file does not show.
        resume(first)
        assert hear(first) == "converted"
        assert hear(second) == "found it done"
    assert read_version(copy) == 2
    assert plan_work(copy) == {}


@pytest.mark.parametrize("copy", ["duckdb", "sqlite"], indirect=True)
def test_a_killed_migration_leaves_all_of_format_1(copy):
    before = read_tables(copy)
    with start_worker(copy, "migrate") as worker:
        resume(worker)
        assert [hear(worker), hear(worker)] == ["paused", "paused"]
    assert read_tables(copy) == before


@ON_POSTGRES
def test_a_reader_whose_snapshot_is_older_than_the_migration_starts_again(copy):
    attempts = []

    def read(store):
        attempts.append(store.execute(select(1)))  # This takes the snapshot.
        if len(attempts) == 1:
            migrate_copy(copy)
        return store.all_node_states()

    assert "daily" in open_copy(copy).with_store(Namespace("frozen", "analytics"), read)
    assert len(attempts) == 2


@pytest.mark.parametrize("copy", ["sqlite", "postgres"], indirect=True)
def test_a_worker_of_the_release_fails_and_writes_nothing_into_migrated_state(copy, release):
    (copy.root / "models/extra.sql").write_text("select 1 as one")
    with start_worker(copy, "before_step", release) as worker:
        assert hear(worker) == "paused"  # It has checked the format by now.
        migrate_copy(copy)
        before = read_tables(copy)
        resume(worker)
        assert [hear(worker), hear(worker)] == ["failed", "paused"]
        resume(worker)
        assert hear(worker).startswith("State has format 2, from a newer release")
        worker.wait()
    assert read_tables(copy) == before
    assert copy.rows("select 1 from information_schema.tables where table_name = 'extra'") == []


@ON_POSTGRES
def test_a_migration_waits_for_a_step_of_the_release_and_converts_its_rows(copy, release):
    (copy.root / "models/extra.sql").write_text("select day from daily")
    with ThreadPoolExecutor(1) as pool, start_worker(copy, "within_step", release) as worker:
        assert hear(worker) == "paused"
        migration = pool.submit(migrate_copy, copy)
        await_blocked_session(copy)
        resume(worker)
        assert hear(worker) == "built"
        migration.result()
    assert read_version(copy) == 2
    assert plan_work(copy) == {}
    assert copy.workspace().history("extra")[0].input_positions.keys() == {"daily"}


@pytest.mark.parametrize("copy", ["duckdb"], indirect=True)
def test_the_release_refuses_to_run_on_migrated_state(copy, release):
    migrate_copy(copy)
    before = read_tables(copy)
    command = [sys.executable, "-m", "airflow_provider_sqb", "run", "--force", "--project", copy.root]
    refusal = subprocess.run(command, cwd=release, capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "State has format 2, from a newer release" in refusal.stderr
    assert read_tables(copy) == before
