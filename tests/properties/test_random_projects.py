"""After any history, a whole run leaves what a build from scratch gives. `benchmarks/random_projects.py` runs more."""

import pytest

from properties.history import history
from properties.play import MissError, play
from properties.seeds import split_seeds
from properties.shrink import report

SEEDS = split_seeds(12, quick=4)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_whole_run_equals_a_build_from_scratch(seed, tmp_path):
    events = history(seed)
    try:
        play(events, tmp_path)
    except MissError as miss:
        pytest.fail(report(seed, events, miss, tmp_path), pytrace=False)


def test_ignoring_the_columns_that_decide_rows_leaves_a_stale_table(monkeypatch, tmp_path):
    monkeypatch.setattr("airflow_provider_sqb.analysis.flows.Lineage.decides_rows", lambda *_, **__: False)
    assert any(_miss(seed, tmp_path) == "stale table" for seed in range(10, 60))


def test_a_seed_always_gives_the_same_history():
    assert list(map(str, history(0))) == list(map(str, history(0)))


def _miss(seed, folder):
    try:
        play(history(seed), folder)
    except MissError as miss:
        return miss.kind
    return None
