"""Writes that landed with no record, and then met a second kill, a revert, a further edit or new rows."""

from datetime import timedelta

import pytest

from airflow_provider_sqb.errors import ProjectError, TransientError
from airflow_provider_sqb.execution.checkpoint.checkpoint import Checkpoint
from support.site import SOURCES, Site, cursored, partitioned

PAGES = "select day, pages from raw.visits"
DOUBLED = "select day, pages * 2 as pages from raw.visits"
SEEN = "select pages as id, seen_at as changed from raw.visits"
ARRIVAL = "insert into raw.visits values ('2026-03-05', 1, 9, '2026-03-05 10:00')"


@pytest.fixture
def filed(tmp_path, duckdb_url):
    site = Site(tmp_path, duckdb_url, "state.db")
    site.sql(SOURCES)
    return site


def unrecorded(site, name, plan=None, when=lambda written: True):
    """Runs until such a batch of a model has committed, and loses its checkpoint. Returns the plan."""
    record = Checkpoint.record

    def lose(self, written, found):
        if self.step.name == name and when(written):
            raise TransientError("The state database went away.")
        record(self, written, found)

    plan = plan or site.workspace.prepare()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "record", lose)
        assert [(o.name, type(o.error)) for o in site.workspace.run(plan).outcomes if o.error] == [
            (name, TransientError)
        ]
    return plan


@pytest.mark.parametrize("earlier_loads", [0, 1])
def test_an_unrecorded_append_of_a_loader_is_not_doubled(filed, earlier_loads):
    def loading(*values):
        rows = [{"n": value} for value in values]
        node = f'@loader(source="landed.pages", mode="append")\ndef fetch(ctx):\n    return {rows}\n'
        filed.file("python/nodes.py", f"from airflow_provider_sqb.nodes import loader\n\n{node}")

    filed.write(pages="select n from landed.pages")
    loading(1)
    for _ in range(earlier_loads):
        filed.run()
    loading(1, 2, 2, None)
    unrecorded(filed, "fetch")
    unrecorded(filed, "fetch")
    loading(1, 2, 2, None, 3)
    filed.run()
    assert filed.rows("select n from analytics.pages") == [(1,)] * earlier_loads + [(1,), (2,), (2,), (3,), (None,)]


def is_last(written):
    return not written.remaining


def test_gc_drops_the_version_that_an_unrecorded_first_build_made(filed):
    filed.config("virtual = true")
    filed.write(pages=partitioned(PAGES, extra="batch_size 1"))
    unrecorded(filed, "pages", when=is_last)
    filed.settle()
    filed.workspace.gc(ttl=timedelta(0))
    assert filed.value("select count(*) from information_schema.tables where table_schema = 'sqb__analytics'") == 1
    filed.settle()


def with_history(site):
    """Builds `seen` with one row that only its table still has as it was."""
    site.build(seen=cursored(SEEN))
    site.sql("update raw.visits set pages = 20 where pages = 2")
    site.run()
    assert ids(site, "seen") == [1, 2, 3, 4, 5, 7, 8]


def ids(site, name):
    return sorted(each for (each,) in site.rows(f"select id from analytics.{name}"))


def test_a_rebuild_begun_again_is_not_taken_for_the_one_that_was_used_up(filed):
    filed.write(pages=partitioned(PAGES, extra="batch_size 2"))
    plan = unrecorded(filed, "pages", when=is_last)
    unrecorded(filed, "pages", plan)
    assert not filed.workspace.run(plan).errors
    assert filed.wrong() == {}


def test_a_rebuild_does_not_resume_in_the_table_of_another_edit(filed):
    first = partitioned(PAGES, extra="batch_size 2")
    filed.write(pages=first)
    batches = iter([False, True])
    unrecorded(filed, "pages", when=lambda written: next(batches))
    filed.write(pages=partitioned(DOUBLED, extra="batch_size 2"))
    unrecorded(filed, "pages")
    filed.write(pages=first)
    filed.settle()


def test_an_unrecorded_rename_keeps_its_history_when_rows_arrive(filed):
    with_history(filed)
    filed.write(seen=None, known=cursored(SEEN, extra="migrate_from seen"))
    unrecorded(filed, "known")
    filed.sql(ARRIVAL)
    filed.run()
    assert ids(filed, "known") == [1, 2, 3, 4, 5, 7, 8, 9]
    assert filed.planned() == set()


def test_a_rename_that_is_unrecorded_twice_keeps_its_history(filed):
    with_history(filed)
    filed.sql(ARRIVAL)
    filed.write(seen=None, known=cursored(SEEN, extra="migrate_from seen"))
    unrecorded(filed, "known")
    unrecorded(filed, "known")
    filed.run()
    assert ids(filed, "known") == [1, 2, 3, 4, 5, 7, 8, 9]
    assert filed.planned() == set()


def test_a_reverted_write_is_undone_though_the_model_is_renamed(filed):
    filed.build(seen=cursored(SEEN, "append"))
    filed.sql(ARRIVAL)
    filed.write(seen=cursored(SEEN.replace("pages", "-pages"), "append"))
    unrecorded(filed, "seen")
    filed.write(seen=None, known=cursored(SEEN, "append", "migrate_from seen"))
    filed.settle()


def test_a_redo_does_not_start_from_the_value_of_another_cursor(filed):
    model = cursored("select pages as id, seen_at as changed, seen_at + interval 9 day as due from raw.visits")
    filed.build(seen=model.replace("cursor changed", "cursor due"))
    filed.sql(ARRIVAL)
    unrecorded(filed, "seen")
    filed.sql("insert into raw.visits values ('2026-03-06', 1, 10, '2026-03-06 10:00')")
    filed.write(seen=model)
    unrecorded(filed, "seen")
    filed.sql("insert into raw.visits values ('2026-03-07', 1, 11, '2026-03-07 10:00')")
    filed.settle()


def test_a_partition_that_expires_before_its_redo_is_kept_and_its_readers_learn(filed):
    filed.build(pages=partitioned(PAGES), total="select sum(pages) as pages from pages")
    filed.write(pages=partitioned(DOUBLED, extra="replay_on_change bounded-7d"))
    unrecorded(filed, "pages")
    filed.write(pages=partitioned(PAGES))
    filed.sql("delete from raw.visits where day < '2026-03-01'")
    filed.run_past_vanished()
    assert filed.value("select count(*) from analytics.pages") == 7
    assert filed.value("from analytics.total") == filed.value("select sum(pages) from analytics.pages")
    assert filed.planned() == set()


@pytest.mark.parametrize("kind", ["partitions", "cursor"])
def test_readers_learn_of_a_type_that_an_unrecorded_write_converted(filed, kind):
    query = "select day, day as changed, level from raw.visits join raw.shoppers using (shopper)"
    keys = "on_schema_change sync_all_columns, replay_on_data_change forward"
    column = "day" if kind == "partitions" else "changed"
    filed.build(
        levels=partitioned(query, extra=keys) if kind == "partitions" else cursored(query, "append", keys),
        texts=partitioned(
            f"select {column} as day, cast(level as text) as level from levels", extra="replay_on_upstream_change full"
        ),
    )
    filed.sql("alter table raw.shoppers alter level type double")
    filed.sql(ARRIVAL)
    unrecorded(filed, "levels")
    filed.sql("insert into raw.visits values ('2026-03-06', 1, 10, '2026-03-06 10:00')")
    filed.attempt()
    filed.settle()


def test_a_protected_model_follows_a_revert_as_it_does_an_edit(filed):
    keys = "full_refresh false, replay_on_change full"
    filed.build(pages=partitioned(PAGES, extra=keys))
    filed.write(pages=partitioned(DOUBLED, extra=keys))
    unrecorded(filed, "pages")
    filed.write(pages=partitioned(PAGES, extra="full_refresh false"))
    with pytest.raises(ProjectError, match="because an earlier rebuild may have landed"):
        filed.plan()
    filed.write(pages=partitioned(PAGES, extra=keys))
    filed.settle()


def test_a_failure_does_not_call_a_table_with_an_unrecorded_write_unchanged(filed):
    filed.build(pages=PAGES)
    filed.write(pages=DOUBLED)
    unrecorded(filed, "pages")
    filed.write(pages="select day, cast(pages || 'x' as integer) as pages from raw.visits")
    (error,) = filed.attempt().errors
    assert "may be partly written" in str(error)


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize("name", ["seen", "met"])
def test_an_unrecorded_rename_keeps_its_history_under_whichever_name_follows(filed, name, twice):
    with_history(filed)
    filed.write(seen=None, known=cursored(SEEN, extra="migrate_from seen"))
    unrecorded(filed, "known")
    filed.write(known=None, **{name: cursored(SEEN, extra="" if name == "seen" else "migrate_from seen")})
    if twice:
        unrecorded(filed, name)
    filed.sql(ARRIVAL)
    filed.run()
    assert ids(filed, name) == [1, 2, 3, 4, 5, 7, 8, 9]
    assert filed.rows("select table_name from information_schema.tables where table_schema = 'analytics'") == [(name,)]
    assert filed.planned() == set()


def test_a_merge_that_is_done_again_keeps_a_key_that_has_left_its_source(filed):
    filed.build(seen=cursored(SEEN), total="select sum(id) as ids from seen")
    filed.sql("update raw.visits set seen_at = '2026-03-05 09:00' where pages = 2")
    unrecorded(filed, "seen")
    filed.sql(f"delete from raw.visits where pages = 2; {ARRIVAL}")
    filed.run()
    assert ids(filed, "seen") == [1, 2, 3, 4, 5, 7, 8, 9]
    assert filed.value("from analytics.total") == 39
    assert filed.planned() == set()


@pytest.mark.parametrize("edited", ["seen", "visits"])
def test_a_merge_that_is_done_again_drops_the_keys_of_a_reverted_edit(filed, edited):
    models = {"visits": SEEN, "seen": cursored("select id, changed from visits")}
    models[edited] += " where id < 9"
    filed.build(**models)
    filed.sql(ARRIVAL)
    filed.write(**{edited: models[edited].replace("< 9", "< 99")})
    unrecorded(filed, "seen")
    filed.write(**models)
    filed.settle()


@pytest.mark.parametrize("lost", [1, 2])
def test_a_reverted_edit_leaves_no_table_of_its_rebuild(filed, lost):
    first, batches = partitioned(PAGES, extra="batch_size 2"), iter(range(1, 9))
    filed.build(pages=first, total="select sum(pages) as pages from pages")
    filed.write(pages=partitioned(DOUBLED, extra="batch_size 2"))
    unrecorded(filed, "pages", when=lambda written: next(batches) == lost)
    filed.write(pages=first)
    assert filed.run() == {"pages"}
    assert filed.rows("from information_schema.tables where table_name like 'sqb%'") == []
    assert (filed.wrong(), filed.planned()) == ({}, set())
