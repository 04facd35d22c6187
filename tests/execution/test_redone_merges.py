"""A merge that came of an edit, and landed with no record, never costs a key when it is done again."""

import pytest

from airflow_provider_sqb.errors import TransientError
from airflow_provider_sqb.execution.checkpoint.checkpoint import Checkpoint
from support.site import SOURCES, Site, cursored

QUERY = "select pages as id, shopper, seen_at as changed from raw.visits"
EDITED = QUERY.replace("shopper", "-shopper as shopper")


def lose_record(self, written, findings):
    raise TransientError("The state database went away.")


@pytest.fixture
def lost(tmp_path, duckdb_url):
    """The edit's write has moved the key 2 past the old highest value, and was not recorded."""
    site = Site(tmp_path, duckdb_url, "state.db")
    site.sql(SOURCES)
    site.build(seen=cursored(QUERY))
    site.sql("update raw.visits set seen_at = '2026-03-05 09:00' where pages = 2")
    site.write(seen=cursored(EDITED))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "record", lose_record)
        assert site.attempt().errors
    return site


def test_a_key_that_then_left_the_source_stays(lost):
    lost.sql("delete from raw.visits where pages = 2")
    lost.run()
    assert lost.rows("select shopper from analytics.seen where id = 2") == [(-1,)]


def test_the_rows_of_an_edit_that_was_taken_back_are_written_again(lost):
    lost.write(seen=cursored(QUERY))
    lost.settle()


def test_a_row_that_can_be_neither_mended_nor_dropped_is_kept_and_named(lost):
    lost.sql("delete from raw.visits where pages = 2")
    lost.write(seen=cursored(QUERY))
    assert "(id) = 2" in str(lost.attempt().errors[0])
    assert lost.value("select count(*) from analytics.seen where id = 2") == 1
    lost.run(start="2026-03-05", end="2026-03-05")
    assert (lost.wrong(), lost.planned()) == ({}, set())
