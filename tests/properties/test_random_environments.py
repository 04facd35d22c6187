"""Whatever came before, a whole run or a promotion equals a build from scratch, and only prod's runs change prod."""

import os

import pytest

from properties.environments import Life
from properties.seeds import split_seeds

SEEDS = split_seeds(int(os.environ.get("SQB_TEST_LIVES", "3")), quick=1)


@pytest.mark.parametrize("seed", SEEDS)
def test_prod_and_its_environments_stay_right(seed, tmp_path):
    life = Life(seed, tmp_path)
    try:
        life.play(20)
    finally:
        print(*life.log, sep="\n")
