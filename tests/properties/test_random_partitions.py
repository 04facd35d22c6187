"""The same property for partitioned models. `benchmarks/random_projects.py --family partitions` runs more."""

import pytest

from properties.partitions.history import history
from properties.partitions.play import play
from properties.play import MissError
from properties.shrink import report

SEEDS = range(6)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_whole_run_equals_a_build_from_scratch(seed, tmp_path):
    events = history(seed)
    try:
        play(events, tmp_path)
    except MissError as miss:
        pytest.fail(report(seed, events, miss, tmp_path, play=play), pytrace=False)


def test_a_seed_always_gives_the_same_history():
    assert list(map(str, history(0))) == list(map(str, history(0)))
