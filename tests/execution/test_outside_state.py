"""State in a database of its own: where it lives, its leases, and writes that were never recorded."""

import sqlite3
import threading
from contextlib import closing

import pytest

from airflow_provider_sqb import Workspace
from airflow_provider_sqb.errors import ProjectError, SqbError, TransientError, UnreachableError, UsageError
from airflow_provider_sqb.execution.checkpoint.checkpoint import Checkpoint
from airflow_provider_sqb.execution.results import Listener
from airflow_provider_sqb.state import lease
from airflow_provider_sqb.warehouses.engines.postgres import Postgres
from support import postgres
from support.site import CHAIN, SOURCES, Site, cursored, partitioned

DOUBLED = "select day, shopper, pages * 2 as pages, seen_at from raw.visits"


@pytest.fixture(params=["sqlite", "postgres"])
def apart(request, tmp_path, duckdb_url):
    state = "state.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    site = Site(tmp_path, duckdb_url, state)
    site.sql(SOURCES)
    return site


@pytest.fixture
def filed(tmp_path, duckdb_url):
    site = Site(tmp_path, duckdb_url, "state.db")
    site.sql(SOURCES)
    return site


def unrecorded(site, name):
    """Runs until a model's write has committed, and loses its checkpoint. Returns the plan."""
    record = Checkpoint.record

    def lose(self, *arguments):
        if self.step.name == name:
            raise TransientError("The state database went away.")
        record(self, *arguments)

    plan = site.workspace.prepare()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "record", lose)
        assert [o.name for o in site.workspace.run(plan).outcomes if o.error] == [name]
    return plan


def in_state(site, sql):
    with closing(sqlite3.connect(site.root / "state.db", isolation_level=None)) as db:
        return db.execute(sql).fetchall()


def test_the_warehouse_holds_no_state(apart):
    assert apart.build(**CHAIN) == set(CHAIN)
    assert apart.rows("select * from information_schema.schemata where schema_name = '_sqb'") == []
    apart.write(visits=DOUBLED)
    assert apart.planned() == {"visits", "daily", "total"}
    apart.settle()


def test_planning_makes_no_state_file(filed):
    filed.write(**CHAIN)
    assert filed.planned() == set(CHAIN)
    assert not (filed.root / "state.db").exists()


@pytest.mark.parametrize(
    ("state", "error", "words"),
    [
        ("nowhere/state.db", UnreachableError, "folder"),
        ("models/visits.sql", UnreachableError, "not a database"),
        ("mysql://me:hunter2@127.0.0.1/state", UsageError, "cannot live in `mysql`"),
        ("sqlite://", UsageError, "in memory"),
    ],
)
def test_unusable_state_is_refused_before_anything_is_built(filed, state, error, words):
    filed.write(**CHAIN)
    with pytest.raises(error, match=words) as raised:
        Workspace(filed.root, state=state).prepare()
    assert raised.value.exit_code == 2
    assert "hunter2" not in str(raised.value)
    assert filed.rows("select * from information_schema.schemata where schema_name = 'analytics'") == []


def test_a_state_database_that_is_not_there_is_named_without_its_password(filed, postgres_server):
    with postgres.database(postgres_server) as gone:
        url = gone.replace("@", ":hunter2@", 1)
    filed.write(**CHAIN)
    with pytest.raises(UnreachableError, match="The state database cannot be opened") as raised:
        Workspace(filed.root, state=url).plan()
    assert "hunter2" not in str(raised.value)


def test_two_warehouses_cannot_share_one_state(filed):
    filed.write(**CHAIN)
    filed.config('[targets.other]\nurl = "duckdb:///other.duckdb"\nstate = "state.db"')
    with pytest.raises(ProjectError, match="each other's builds"):
        filed.plan()


@pytest.mark.parametrize("same_plan", [True, False])
def test_an_unrecorded_first_build_is_done_again(apart, same_plan):
    apart.write(**CHAIN)
    plan = unrecorded(apart, "visits")
    if same_plan:
        assert not apart.workspace.run(plan).errors
    apart.settle()


def test_an_unrecorded_write_is_undone_though_its_edit_was_reverted(filed):
    filed.build(**CHAIN)
    filed.write(visits=DOUBLED)
    unrecorded(filed, "visits")
    filed.write(visits=CHAIN["visits"])
    assert filed.value("select sum(pages) from analytics.visits") == 60
    assert filed.planned() == {"visits", "daily", "total"}
    filed.settle()


@pytest.mark.parametrize("same_plan", [True, False])
@pytest.mark.parametrize("strategy", ["append", "merge"])
def test_an_unrecorded_cursor_write_leaves_no_row_twice(filed, strategy, same_plan):
    query = "select pages as id, seen_at as changed from raw.visits"
    filed.build(seen=cursored(query, strategy), counted="select count(*) as n from seen")
    filed.sql("insert into raw.visits values ('2026-03-05', 1, 9, '2026-03-05 10:00')")
    plan = unrecorded(filed, "seen")
    if same_plan:
        assert not filed.workspace.run(plan).errors
    else:
        filed.sql("delete from raw.visits where pages = 9")
        filed.sql("insert into raw.visits values ('2026-03-05', 1, 10, '2026-03-05 09:00')")
    filed.run()
    later = [9] if same_plan else [10] if strategy == "append" else [10, 9]  # a merge keeps a key that left its source
    assert filed.rows("select id from analytics.seen where id > 8") == [(each,) for each in later]
    assert (filed.value("from analytics.counted"), filed.planned()) == (7 + len(later), set())


def test_readers_learn_of_a_key_that_an_unrecorded_write_moved(filed):
    filed.build(
        keyed=partitioned("select day, pages as id from raw.visits", extra="unique_key [id]", strategy="merge"),
        daily=partitioned("select day, count(*) as n from keyed group by day"),
    )
    filed.sql("update raw.visits set day = '2026-03-04' where pages = 3")
    assert not filed.workspace.run(unrecorded(filed, "keyed")).errors
    filed.settle()


@pytest.mark.parametrize("same_plan", [True, False])
def test_an_unrecorded_rename_keeps_its_history(filed, same_plan):
    query = "select pages as id, seen_at as changed from raw.visits"
    filed.build(seen=cursored(query))
    filed.sql("delete from raw.visits where pages < 5")
    filed.run()
    filed.write(seen=None, known=cursored(query, extra="migrate_from seen"))
    plan = unrecorded(filed, "known")
    assert not filed.workspace.run(plan if same_plan else filed.workspace.prepare()).errors
    assert filed.value("select count(*) from analytics.known") == 7
    assert filed.planned() == set()


def test_a_refused_write_owes_nothing(filed):
    filed.build(**CHAIN)
    filed.write(visits="select day, shopper, cast(pages || 'x' as integer) as pages, seen_at from raw.visits")
    assert filed.attempt().errors
    filed.write(visits=CHAIN["visits"])
    assert filed.planned() == set()
    assert in_state(filed, "select * from leases") == []


class Stalled(Listener):
    """Holds a run still at its first write."""

    def __init__(self):
        self.reached, self.go = threading.Event(), threading.Event()

    def statement(self, step, sql):
        self.reached.set()
        assert self.go.wait(60)

    def start(self, site):
        self.thread = threading.Thread(target=lambda: setattr(self, "result", site.attempt(self)))
        self.thread.start()
        assert self.reached.wait(60)

    def finish(self):
        self.go.set()
        self.thread.join()
        return self.result


def test_a_second_run_waits_for_the_lease_and_finds_the_work_done(apart):
    apart.write(visits=CHAIN["visits"])
    first = Stalled()
    first.start(apart)
    second = apart.workspace
    plan, ended = second.prepare(), []
    waiting = threading.Thread(target=lambda: ended.append(second.run(plan)))
    waiting.start()
    assert [o.status for o in first.finish().outcomes] == ["built"]
    waiting.join()
    assert [o.status for o in ended[0].outcomes] == ["already_done"]


@pytest.mark.parametrize("ended", [True, False])
def test_a_silent_worker_loses_its_lease_and_is_ended_or_its_write_is_owed(tmp_path, postgres_url, monkeypatch, ended):
    if not ended:  # as on an engine that cannot stop another's statements
        monkeypatch.setattr(Postgres, "abort", lambda self, tag: None)
    site = Site(tmp_path, postgres_url, "state.db")
    site.sql(SOURCES)
    site.build(**CHAIN)
    monkeypatch.setattr(lease.Lease, "_keep", lambda self: None)
    site.write(visits=DOUBLED)
    silent = Stalled()
    silent.start(site)
    in_state(site, "update leases set expires = 1")
    site.write(visits=CHAIN["visits"])
    assert "visits" in site.run()
    (error,) = silent.finish().errors
    assert isinstance(error, SqbError)
    assert ("the next run writes it again" if ended else "took over") in str(error)
    site.settle()
