"""Audits, contracts, profiles and SQL hooks."""

import pytest

from airflow_provider_sqb.cli.main import main
from airflow_provider_sqb.errors import ProjectError, SqbError
from support.environments import Environment
from support.site import CHAIN, cursored, partitioned

SHOPPERS = "select shopper, city, level from raw.shoppers"
COUNTED = "select count(*) as n from shoppers"
API = """
models:
  - name: api
    contract: {enforced: true}
    columns:
      - {name: shopper, data_type: integer, tests: [unique]}
      - {name: city, type: varchar}
"""


def audited(header, query=SHOPPERS):
    return f"MODEL ({header}); {query}"


def failure(site, **request):
    (error,) = site.attempt(**request).errors
    return str(error)


def due(site):
    return {audit.name: audit.reason for audit in site.plan().audits}


@pytest.mark.parametrize(
    ("header", "row", "words"),
    [
        (
            "columns (city (audits [not_null]))",
            "4, null, 1",
            "`shoppers.city.not_null` failed: 1 bad row:\n  shopper = 4, city = NULL",
        ),
        ("columns (City (nullable false))", "4, null, 1", "`shoppers.City.not_null` failed"),
        ("columns (shopper (audits [unique]))", "1, 'rome', 1", "1 bad value:\n  shopper = 1, times = 2"),
        ("audits [unique [city, level]]", "4, 'lima', 2", "`shoppers.city.level.unique`"),
        ("""columns (city (audits [accepted_values ["oslo", "lima", "it's (x)"]]))""", "4, 'rome', 1", "city = 'rome'"),
        ("columns (level (audits [accepted_values (values [1, 2, 3])]))", "4, 'oslo', 9", "level = 9"),
        ("columns (shopper (audits [relationships (to visits, field shopper)]))", "4, 'oslo', 1", "shopper = 4"),
        ("columns (level (audits [relationships (to raw.visits, field pages)]))", "4, 'oslo', 6", "level = 6"),
        (
            """audits [expression (name low, expression "level < 9", where "city like 'o%'")]""",
            "4, 'oslo', 9",
            "`shoppers.low`",
        ),
    ],
)
def test_bad_rows_are_never_published(site, header, row, words):
    site.build(visits=CHAIN["visits"], shoppers=audited(header), counted=COUNTED)
    site.sql(f"insert into raw.shoppers values ({row})")
    result = site.attempt()
    assert {outcome.name: outcome.status for outcome in result.outcomes} == {"shoppers": "failed", "counted": "blocked"}
    assert words in str(result.errors[0])
    assert site.value("select count(*) from analytics.shoppers") == 3
    assert site.workspace.history("shoppers")[0].kind == "failure"


def test_a_warning_reports_and_goes_on(site):
    site.write(shoppers=audited("columns (city (audits [unique (severity warn)]))"), counted=COUNTED)
    (result,) = site.attempt().outcomes[0].audits
    assert (result.status, result.rows, result.samples) == ("warned", 1, ("city = 'oslo', times = 2",))
    site.settle()
    assert due(site) == {}


@pytest.mark.any_engine
def test_a_new_audit_is_work_and_no_rebuild_and_holds_readers_back(site):
    site.build(shoppers=SHOPPERS, counted=COUNTED)
    site.write(shoppers=audited("columns (city (audits [unique]))"), counted="select count(*) + 1 as n from shoppers")
    assert (site.planned(), due(site)) == ({"counted"}, {"shoppers.city.unique": "new"})
    assert "shoppers.city.unique" in failure(site)
    assert site.value("select n from analytics.counted") == 3
    assert due(site) == {"shoppers.city.unique": "failed"}
    site.write(shoppers=audited("columns (city (audits [unique (severity warn)]))"))
    assert due(site) == {"shoppers.city.unique": "edited"}
    site.settle()
    assert due(site) == {}
    workspace = site.workspace
    assert [outcome.audits[0].status for outcome in workspace.run(workspace.auditing()).audits] == ["warned"]


def test_a_partitioned_write_audits_its_batch_and_unique_the_rest_too(site):
    site.build(visits=partitioned("select day, pages from raw.visits", extra="columns (pages (audits [unique]))"))
    site.file("audits/few.sql", "AUDIT (severity warn); select * from visits where pages < 3")
    assert site.attempt().audits[0].audits[0].rows == 2
    site.sql("update raw.visits set pages = 6 where pages = 8")
    assert [(result.name, result.status) for result in site.attempt().outcomes[0].audits] == [
        ("visits.pages.unique", "passed"),
        ("few", "passed"),
    ]
    assert due(site) == {}
    site.sql("insert into raw.visits values ('2026-03-05', 1, 2, null)")
    assert "pages = 2, times = 2" in failure(site)
    assert site.value("select count(*) from analytics.visits") == 7


def test_a_merged_row_is_no_duplicate_of_the_one_that_it_replaces(site):
    site.build(seen=cursored("select pages as id, seen_at as changed from raw.visits", extra="audits [unique [id]]"))
    site.sql("update raw.visits set seen_at = '2026-03-09' where pages = 1")
    site.settle()


@pytest.mark.any_engine
def test_an_audit_of_several_models_follows_their_changes(site):
    site.file("audits/known.sql", "select shopper from visits except select shopper from everyone")
    site.build(visits=CHAIN["visits"], shoppers=SHOPPERS, everyone="MODEL (materialized view); select * from shoppers")
    assert due(site) == {}
    site.sql("delete from raw.shoppers where shopper = 3")
    (audit,) = site.plan().audits
    assert (audit.reason, audit.depends_on, audit.task) == ("inputs_changed", ("shoppers",), "audit:known")
    workspace = site.workspace
    plan = workspace.prepare()
    assert "audits/known.sql:1: The audit `known` failed" in str(workspace.run(plan).errors[0])
    assert workspace.unfinished(plan) == ["known"]


@pytest.mark.any_engine
def test_a_relationship_is_checked_again_when_its_other_side_changes(site):
    header = "columns (shopper (audits [relationships (to shoppers)]))"
    site.build(shoppers=SHOPPERS, a_visits=audited(header, "select shopper from raw.visits"))
    site.sql("delete from raw.shoppers where shopper = 3")
    assert site.planned() == {"shoppers"}
    assert "2 bad rows" in failure(site)


def test_a_views_audit_follows_its_sources(site):
    site.build(shoppers=audited("materialized view, columns (shopper (audits [unique]))"))
    assert due(site) == {}
    site.sql("insert into raw.shoppers values (1, 'rome', 1)")
    assert "shoppers.shopper.unique" in failure(site)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("select shopper, city from raw.shoppers", "`level` is missing"),
        ("select *, 1 as more from raw.shoppers", "`more` is not declared"),
        ("select shopper, city, cast(level as bigint) as level from raw.shoppers", "not int4"),
    ],
)
def test_a_contract_fails_a_build_whose_cause_is_upstream(site, query, words):
    site.file("models/schema.yml", API)
    site.build(shoppers=SHOPPERS, api=audited("columns (level (type int4))", "select * from shoppers"))
    site.write(shoppers=query)
    assert words in failure(site)
    assert site.value("select sum(level) from analytics.api") == 6


def test_a_seed_is_audited_from_its_yaml(site):
    site.file("seeds/codes.csv", "code\nno\nno\n")
    site.file(
        "seeds/codes.yml",
        "seeds:\n- name: codes\n  columns:\n  - name: code\n    audits: [unique, {accepted_values: {values: [no]}}]\n",
    )
    assert [result.status for result in site.attempt().outcomes[0].audits] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("columns (id (audits [uniqe]))", "Did you mean `unique`?"),
        ("columns (id (nulable false))", "Did you mean `nullable`?"),
        ("audits [not_null]", "needs its column"),
        ("columns (id (audits [accepted_values]))", "needs its `values`"),
        ("columns (id (audits [relationships (to shoper)]))", "There is no model `shoper`"),
        ("contract enforced", "needs the model's `columns`"),
        ('post_hooks [python("nope")]', "There is no hook `nope`"),
    ],
)
def test_a_wrong_declaration_names_its_line(sketch, header, words):
    sketch.write(shoppers=f"MODEL (\n{header}\n); {SHOPPERS}")
    with pytest.raises(ProjectError, match=r"models/shoppers\.sql:2: ") as raised:
        sketch.plan()
    assert words in str(raised.value)


def test_a_profile_is_recorded_with_each_build(site):
    site.build(shoppers=audited("profile true"))
    site.sql("insert into raw.shoppers values (4, null, 9)")
    site.run()
    new, old = (record.profile for record in site.workspace.history("shoppers"))
    city = new.columns["city"]
    assert (old.rows, new.rows, new.columns["level"].highest) == (3, 4, "9")
    assert (city.nulls, city.distinct, city.lowest, city.highest) == (1, 2, "lima", "oslo")


def test_hooks_run_once_around_all_batches_and_fail_with_the_step(site):
    site.sql("create table raw.log (note text, n bigint)")
    hooks = """pre_hooks ["insert into raw.log values ('__this 100%', 0)"],
        post_hooks ["insert into raw.log select 'after', count(*) from __this"]"""
    site.build(visits=partitioned("select day, pages from raw.visits", extra=f"batch_size 2, {hooks}"))
    assert site.rows("select * from raw.log") == [("__this 100%", 0), ("after", 7)]
    site.build(shoppers=SHOPPERS)
    site.write(shoppers=audited('post_hooks ["delete from raw.log", "select nothing"]', "select 1 as shopper"))
    assert "nothing" in failure(site)
    assert site.value("select count(*) from analytics.shoppers") == 3
    assert site.value("select count(*) from raw.log") == 2


def test_readers_follow_a_hook_that_changes_rows(site):
    site.build(shoppers=SHOPPERS, counted=COUNTED)
    for header, rows in (('post_hooks ["delete from __this where level > 1"]', 1), ("", 3)):
        site.write(shoppers=audited(header))
        assert site.run() == {"shoppers", "counted"}
        assert site.value("select n from analytics.counted") == rows


@pytest.mark.any_engine
def test_an_environment_audits_only_what_differs_and_promotion_carries_that(site):
    site.file("audits/known.sql", "select shopper from visits except select shopper from shoppers")
    site.build(
        visits=audited("audits [not_null [day]]", CHAIN["visits"]), shoppers=audited("audits [unique [shopper]]")
    )
    dev = Environment(site, "dev")
    assert due(dev) == {}
    site.write(shoppers=audited("audits [unique [shopper]]", f"{SHOPPERS} where level < 3"))
    assert "known" in failure(dev)
    with pytest.raises(SqbError, match="Audits have failed in `dev`: known"):
        dev.promote()
    site.write(shoppers=audited("audits [unique [shopper]]", "select shopper from raw.shoppers"))
    dev.run()
    dev.promote()
    assert (site.planned(), due(site)) == (set(), {})


def test_rows_that_a_hook_spoils_are_not_published(site):
    site.build(shoppers=SHOPPERS)
    site.write(shoppers=audited('audits [not_null [city]], post_hooks ["update __this set city = null"]'))
    assert "3 bad rows" in failure(site)
    assert site.value("select count(city) from analytics.shoppers") == 3


def test_a_rename_rewrites_yaml_audits_and_relationships(duck, monkeypatch):
    schema = "models:\n- name: {0}  # shoppers\n  columns:\n  - {{name: shoppers, type: int}}\n- name: daily\n"
    schema += "  columns:\n  - name: shopper\n    tests: [{{relationships: {{to: \"ref('{0}')\"}}}}]\n"
    duck.file("models/schema.yml", schema.format("shoppers"))
    duck.file("audits/low.sql", "AUDIT (severity warn); select shoppers.level from shoppers where level > 9")
    duck.build(
        shoppers=SHOPPERS,
        daily=CHAIN["visits"],
        visits=audited("columns (shopper (audits [relationships (to shoppers)]))", CHAIN["visits"]),
    )
    duck.file("metrics/all.yml", "model: shoppers\nmeasures: {shoppers: {aggregation: count}}")
    monkeypatch.chdir(duck.root)
    assert main(["rename", "shoppers", "people"]) == 0
    assert "select people.level from people" in (duck.root / "audits/low.sql").read_text()
    assert (duck.root / "metrics/all.yml").read_text().startswith("model: people\nmeasures: {shoppers:")
    assert "(to people)" in (duck.root / "models/visits.sql").read_text()
    assert (duck.root / "models/schema.yml").read_text() == schema.format("people")
    assert duck.run() == {"people"}
    assert due(duck) == {}
