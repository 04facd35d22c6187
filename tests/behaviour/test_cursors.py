"""Cursor models, changes of their columns, and renames."""

from airflow_provider_sqb.plan.request import Restatement
from support.behaviour import VIEW, create, insert, noon, relations, statuses
from support.site import cursored

QUERY = "select id, amount, changed from raw.payments"


def payments(site):
    create(site, "raw.payments", "id, amount, changed", (1, 10, noon(1)), (2, 20, noon(5)), (3, 30, noon(9)))


def amounts(site, name):
    return [amount for (amount,) in site.rows(f"select amount from analytics.{name}")]


def test_which_rows_each_strategy_takes(site):
    payments(site)
    insert(site, "raw.payments", (None, 40, noon(2)), (5, 50, None))
    site.build(
        merged=cursored(QUERY, "merge"),
        keyed=cursored(QUERY, "delete_insert", "unique_key [id]"),
        ranged=cursored(QUERY, "delete_insert", "lookback 2d"),
        appended=cursored(QUERY, "append"),
    )
    site.sql("delete from raw.payments where id = 1 or id is null")
    updated = (1, 11, noon(10)), (None, 41, noon(9).replace(microsecond=1))
    at_the_mark, inside_lookback, too_late = (6, 60, noon(9)), (7, 70, noon(7)), (8, 80, noon(6))
    insert(site, "raw.payments", *updated, at_the_mark, inside_lookback, too_late)
    site.run()
    assert {name: amounts(site, name) for name in site.models} == {
        "merged": [11, 20, 30, 41, 50, 60],
        "keyed": [11, 20, 30, 41, 50, 60],
        "ranged": [10, 11, 20, 30, 40, 41, 50, 60, 70],
        "appended": [10, 11, 20, 30, 40, 41, 50, 60],
    }
    assert (set(relations(site)), site.planned()) == (set(site.models), set())


def test_a_restatement_replaces_its_range_and_a_duplicate_publishes_nothing(site):
    payments(site)
    site.build(merged=cursored(QUERY), appended=cursored(QUERY, "append"))
    site.sql("update raw.payments set amount = amount + 1 where id < 3")
    workspace = site.workspace
    request = workspace.restating(Restatement(models=("merged", "appended"), partitions="2026-03-05"))
    assert not workspace.run(workspace.prepare(request)).errors
    assert amounts(site, "merged") == amounts(site, "appended") == [10, 21, 30]

    insert(site, "raw.payments", (4, 40, noon(10)), (4, 41, noon(11)), (5, 50, noon(11)))
    (error,) = site.attempt(select=("merged",)).errors
    assert "duplicate" in str(error)
    assert amounts(site, "merged") == [10, 21, 30]
    assert set(relations(site)) == set(site.models)


def test_each_policy_for_a_change_of_columns(site):
    def write(query):
        policies = {"added": "append_new_columns", "synced": "sync_all_columns", "ignored": "ignore", "failed": "fail"}
        site.write(**{name: cursored(query, extra=f"on_schema_change {policy}") for name, policy in policies.items()})

    payments(site)
    write("select id, amount, 1 as fee, changed from raw.payments")
    site.build(lens=VIEW + "select * from synced")
    write("select 2 as tip, changed, cast(amount as varchar) as amount, id from raw.payments")
    result = site.attempt()
    assert [name for name, status in statuses(result).items() if status != "built"] == ["failed"], result.errors
    assert "added tip" in str(result.errors[0])
    assert {name: site.rows(f"select * from analytics.{name} where id <> 2") for name in site.models} == {
        "added": [(1, 10, 1, noon(1), None), (3, 30, 1, noon(9), 2)],
        "synced": [(1, "10", noon(1), None), (3, "30", noon(9), 2)],
        "lens": [(1, "10", noon(1), None), (3, "30", noon(9), 2)],
        "ignored": [(1, 10, 1, noon(1)), (3, 30, 1, noon(9))],
        "failed": [(1, 10, 1, noon(1)), (3, 30, 1, noon(9))],
    }
    assert set(relations(site)) == set(site.models)

    site.write(added=cursored("select id, cast(amount + 0.5 as decimal(4, 1)) as amount, changed from raw.payments"))
    (error,) = site.attempt(select=("added",)).errors
    assert "`30.5` does not fit" in str(error)
    assert amounts(site, "added") == [10, 20, 30]


def test_a_rename_moves_history_and_the_view_follows(site):
    payments(site)
    site.build(kept=cursored(QUERY), lens=VIEW + "select * from kept")
    site.sql("update analytics.kept set amount = 1")
    site.write(kept=None, lens=None)
    site.write(second=cursored(QUERY, extra="migrate_from kept"), lens=VIEW + "select * from second")
    assert {name: step.action for name, step in site.steps().items()} == {"second": "rename", "lens": "replace_view"}
    site.run()
    assert amounts(site, "lens") == [1, 1, 1]
    assert (relations(site), site.planned()) == ({"second": "table", "lens": "view"}, set())
    site.build(second=cursored(QUERY, extra="schema elsewhere"))
    assert site.rows("select amount from elsewhere.second") == [(1,)] * 3
    assert amounts(site, "lens") == [1, 1, 1]


def test_an_empty_first_build_is_filled_later(site):
    site.sql("create table raw.payments (id integer, amount integer, changed timestamp(6))")
    site.build(kept=cursored(f"{QUERY} where changed >= __cursor_start() and changed < __cursor_end()", "append"))
    assert amounts(site, "kept") == []
    insert(site, "raw.payments", (1, 10, noon(1)))
    site.run()
    assert amounts(site, "kept") == [10]
