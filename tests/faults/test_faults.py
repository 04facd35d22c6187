"""A few of each fault. The seed fixes the changes and the aim; just where a fault lands is up to the machine."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from faults import sabotage
from faults.play import (
    BACKFILL,
    BUILD,
    CUT_AFTER,
    CUT_BEFORE,
    DIFFERENT,
    ENVIRONMENT,
    KILL,
    PROMOTION,
    RESTART,
    SAME,
    play_alone,
)
from faults.world import Setup

pytestmark = pytest.mark.xdist_group("faults")

ROUNDS = {
    Setup("DuckDB"): [(KILL, BUILD), (KILL, BACKFILL), (KILL, PROMOTION), (DIFFERENT, BUILD)],
    Setup("DuckDB", "SQLite", virtual=True): [(KILL, BUILD), (KILL, PROMOTION)],
    Setup("PostgreSQL", virtual=True): [(SAME, BUILD), (RESTART, BACKFILL), (CUT_AFTER, PROMOTION), (KILL, BUILD)],
    Setup("PostgreSQL", "PostgreSQL"): [(RESTART, BUILD), (CUT_AFTER, BACKFILL), (CUT_BEFORE, ENVIRONMENT)],
}


@pytest.fixture(scope="module")
def play():
    """In a new process, since this one may have threads, and so cannot fork workers."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *arguments: pool.submit(play_alone, *arguments).result()


@pytest.mark.parametrize("setup", ROUNDS, ids=str)
def test_every_table_stays_whole_and_one_run_mends_all(request, play, setup):
    if setup.has_server:
        request.getfixturevalue("postgres_server")  # for its check that PostgreSQL is installed
    trials = play(1, setup, ROUNDS[setup])
    assert [trial for trial in trials if trial.damage] == []
    assert [(trial.fault, trial.work) for trial in trials if trial.place] == ROUNDS[setup]


@pytest.mark.parametrize(
    ("broken", "work", "damage"),
    [
        (sabotage.commits_its_delete_alone, BACKFILL, "daily is neither old nor new"),
        (sabotage.records_what_it_did_not_write, BACKFILL, "and from scratch"),
        (sabotage.leaves_its_stage, BACKFILL, "Left behind: [('analytics', 'sqb_stage')]"),
        (sabotage.promotes_one_table_at_a_time, PROMOTION, "Only some were promoted"),
    ],
)
def test_the_checks_see_a_broken_promise(play, broken, work, damage):
    assert damage in play(1, Setup("DuckDB"), [(KILL, work)] * 5, broken)[-1].damage
