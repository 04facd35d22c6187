"""Seeds for the tests that draw random histories."""

import pytest


def split_seeds(count, *, quick):
    """Returns `count` seeds as parameters. Only the first `quick` of them run by default."""
    return [pytest.param(seed, marks=() if seed < quick else pytest.mark.thorough) for seed in range(count)]
