import pytest

from state.frozen import KINDS, thaw
from state.stored import FORMAT_1


@pytest.fixture(params=KINDS)
def copy(request, tmp_path):
    """The project of format 1, on each database that can hold state."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    return thaw(FORMAT_1, request.param, tmp_path, url)
