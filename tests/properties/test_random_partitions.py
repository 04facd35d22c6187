"""The same property for partitioned models. `benchmarks/random_projects.py --family partitions` runs more."""

import pytest

from airflow_provider_sqb.partitions.axis import Axis
from properties.families import open_player
from properties.partitions.history import history
from properties.partitions.play import play
from properties.play import MissError
from properties.seeds import split_seeds
from properties.shrink import report

SEEDS = split_seeds(6, quick=2)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_whole_run_equals_a_build_from_scratch(seed, tmp_path):
    events = history(seed)
    try:
        play(events, tmp_path)
    except MissError as miss:
        pytest.fail(report(seed, events, miss, tmp_path, play=play), pytrace=False)


@pytest.mark.parametrize("seed", split_seeds(4, quick=2))
def test_a_whole_run_equals_a_build_from_scratch_on_postgres(seed, tmp_path, postgres_server):
    events = history(seed, "postgres")
    with open_player("partitions", tmp_path, postgres_server) as play_there:
        try:
            play_there(events, tmp_path)
        except MissError as miss:
            pytest.fail(report(seed, events, miss, tmp_path, play=play_there), pytrace=False)


def test_ignoring_declared_windows_leaves_a_stale_table(monkeypatch, tmp_path):
    cover = Axis.cover
    monkeypatch.setattr(Axis, "cover", lambda axis, spans, back=0, ahead=0: cover(axis, spans, back=back))
    declaring = (events for events in map(history, range(20, 70)) if any("window (" in str(e) for e in events))
    with pytest.raises(MissError, match="stale table"):
        for events in declaring:
            play(events, tmp_path)


def test_a_seed_always_gives_the_same_history():
    assert list(map(str, history(0))) == list(map(str, history(0)))
