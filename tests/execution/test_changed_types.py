"""A column's new type reaches an incremental model, and never alters the rows that it has."""

import pytest

from support.site import cursored, partitioned

NOTES = "select id, changed, body from raw.notes"


def retype(site, old, value, new, later, policy):
    site.sql(f"create table raw.notes (id int, changed int, body {old}); insert into raw.notes values (1, 1, {value})")
    site.build(notes=cursored(NOTES, extra=f"on_schema_change {policy}"), copied="select * from notes")
    site.sql(f"alter table raw.notes alter body type {new} using null; delete from raw.notes")
    site.sql(f"insert into raw.notes values (2, 2, {later})")


def bodies(site):
    return [body for _, body in site.rows("select id, cast(body as text) from analytics.copied")]


@pytest.mark.parametrize(
    ("old", "value", "new", "later", "expected"),
    [
        ("varchar(10)", "'abcdefghij'", "varchar(4)", "'xy'", ["abcdefghij", "xy"]),
        ("numeric(8, 3)", "1.234", "numeric(6, 1)", "2.5", ["1.234", "2.500"]),
        ("bigint", "5000000000", "integer", "2", ["5000000000", "2"]),
        ("timestamp", "'2026-03-01 10:00'", "date", "'2026-03-02'", ["2026-03-01 10:00:00", "2026-03-02 00:00:00"]),
        ("timestamp", "'2026-03-01'", "date", "'2026-03-02'", ["2026-03-01", "2026-03-02"]),
        ("double precision", "0.123456789012", "real", "2.5", ["0.123456789012", "2.5"]),
    ],
)
def test_a_narrower_type_is_taken_only_if_history_fits(pg, old, value, new, later, expected):
    retype(pg, old, value, new, later, "sync_all_columns")
    pg.run()
    assert bodies(pg) == expected


def test_an_unrelated_type_that_would_alter_history_is_refused(duck):
    retype(duck, "double", "1.5", "bigint", "2", "sync_all_columns")
    assert "`body` is now BIGINT, which would alter `1.5`" in str(duck.attempt().errors[0])
    assert duck.rows("select body from analytics.notes") == [(1.5,)]


def test_a_wider_type_reaches_the_table_and_its_readers(site):
    retype(site, "integer", "1", "numeric(14, 2)", "2.25", "append_new_columns")
    site.run()
    assert bodies(site) == ["1.00", "2.25"]
    assert site.planned() == set()


def test_a_rebuild_does_not_round_the_history_that_it_takes_over(duck):
    duck.config('[sources."raw.visits"]\nretention = "2d"')
    duck.build(kept=partitioned("select day, cast(pages / 8 as decimal(9, 3)) as share from raw.visits"))
    duck.sql("delete from raw.visits where day < '2026-03-01'")
    duck.write(kept=partitioned("select day, cast(pages / 8 as decimal(9, 1)) as share from raw.visits"))
    assert "would alter `0.250`" in str(duck.attempt().errors[0])
    assert duck.value("select share from analytics.kept where day = '2026-02-27'") == 0.25
