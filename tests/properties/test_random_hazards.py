"""Short histories about what is easily overlooked. `benchmarks/random_projects.py --family hazards` runs more."""

import pytest

from properties.families import draw_history, open_player
from properties.play import MissError
from properties.seeds import split_seeds
from properties.shrink import report

SEEDS = split_seeds(40, quick=12)


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hazards")


@pytest.fixture(scope="module")
def play(request, engine, folder):
    server_url = request.getfixturevalue("postgres_server") if engine == "postgres" else None
    with open_player("hazards", folder, server_url) as player:
        yield player


@pytest.mark.parametrize("seed", SEEDS)
def test_a_whole_run_equals_a_build_from_scratch(seed, engine, play, folder):
    events = draw_history("hazards", engine, seed)
    try:
        play(events, folder)
    except MissError as miss:
        pytest.fail(report(seed, events, miss, folder, play=play), pytrace=False)


def test_runs_that_build_nothing_after_the_first_leave_a_stale_table(monkeypatch, engine, play, folder):
    plans = []

    def keep_first(plan, run):
        plans.append(plan)
        return [plan] if len(plans) == 1 else []

    monkeypatch.setattr("properties.hazards.play.split_plan", keep_first)
    for seed in range(10):
        plans.clear()
        try:
            play(draw_history("hazards", engine, seed), folder)
        except MissError as miss:
            if miss.kind == "stale table":
                return
    pytest.fail("No history showed a stale table.")


def test_a_seed_always_gives_the_same_history(engine):
    assert draw_history("hazards", engine, 0) == draw_history("hazards", engine, 0)
