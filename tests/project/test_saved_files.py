"""Models and settings as people save them give the clean project, or a message that names the cause."""

import pytest

from airflow_provider_sqb import Workspace
from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.project.formats.yaml_files import parse_yaml
from airflow_provider_sqb.project.metrics.metric_files import read_metrics
from support.site import Site

FILES = {
    "sqb.toml": 'name = "shop"\n[defaults]\nowner = "Zoë"\n',
    "models/events.sql": "-- Köln\nMODEL (\n  schema marts, -- here\n  tags [a, b]\n);"
    "\nselect dt,\n  'é' as mark\nfrom raw",
    "models/daily.sql.jinja": "select dt,\n  {{ 1 + 1 }} as n\nfrom events",
    "models/schema.yml": "models:\n  - name: events\n    columns:\n      - name: größe\n        audits: [unique]\n",
    "models/sources.json": '{\n"raw": ["dt", "größe"]\n}',
    "models/materializations.json": '{\n"events": "view"\n}',
    "models/incremental.json": '{"models": {\n"daily": {"grain": "Day", "edges": {"events": {"window": 7.0}},\n'
    '"replace": {"strategy": "merge", "unique_key": ["dt"], "partition_type": "Date"}}}}',
    "metrics/m.yml": "model: events\nmeasures:\n  größe:\n    aggregation: count\n    filter: null\n",
}


def load(root, files):
    site = Site(root)
    for path, content in files.items():
        site.file(path, content)
    project = Workspace(root).project
    diagnostics = list(project.diagnostics)
    metrics = read_metrics(root, parse_yaml, "duckdb", diagnostics)
    if diagnostics:
        raise ProjectError(diagnostics)
    return project, metrics


def check_clean(project, metrics):
    daily, events = project.models
    assert (project.name, events.settings.owner, events.settings.schema) == ("shop", "Zoë", "marts")
    assert (events.settings.materialized, events.settings.tags) == ("view", ("a", "b"))
    assert (events.body, events.first_line) == ("\nselect dt,\n  'é' as mark\nfrom raw", 5)
    assert [audit.kind for audit in events.settings.columns["größe"].audits] == ["unique"]
    assert (daily.body, daily.settings.window) == ("select dt,\n  2 as n\nfrom events", {"events": 7})
    assert project.config.sources["raw"].columns == ("dt", "größe")
    assert project.partition_kinds == {"daily": "date"}
    assert metrics["größe"].metric.measure.filter == ""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le"))],
)
def test_encodings_and_line_endings(tmp_path, newline, mark, encoding):
    files = {path: (mark + text.replace("\n", newline)).encode(encoding) for path, text in FILES.items()}
    check_clean(*load(tmp_path, files))


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("models/events.sql", "schema marts", "schema\u00a0marts\u00a0"),
        ("models/events.sql", "schema marts", "\u200bSCHEMA marts\u200b"),
        ("models/events.sql", "-- Köln\nMODEL", "\ufeff\ufeff-- Köln\nmodel"),
        ("models/schema.yml", "models:\n", "---\n# Ours\n version: 2\n models:\n"),
        ("models/schema.yml", "    columns:", "    description: ~\n    columns:"),
        (
            "models/schema.yml",
            FILES["models/schema.yml"],
            '{"models": [{"name": "events", "columns": {"größe": {"audits": ["unique"]}}}]}',
        ),
    ],
)
def test_other_ways_to_type(tmp_path, path, old, new):
    check_clean(*load(tmp_path, FILES | {path: FILES[path].replace(old, new)}))


def test_suffixes_in_capitals(tmp_path):
    capitals = {".sql": ".SQL", ".jinja": ".JINJA", ".yml": ".YAML"}
    named = {p: next((p.replace(a, b) for a, b in capitals.items() if p.endswith(a)), p) for p in FILES}
    check_clean(*load(tmp_path, {named[path]: text for path, text in FILES.items()}))


@pytest.mark.parametrize("path", FILES)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_encoding_that_would_be_a_guess_is_refused(tmp_path, path, encoding):
    with pytest.raises(ProjectError, match=rf"(?m)^{path}:\d: .*Save it as UTF-8"):
        load(tmp_path, FILES | {path: f"{FILES[path]} é".encode(encoding)})


@pytest.mark.parametrize(
    ("path", "old", "new", "said"),
    [
        ("models/events.sql", "marts", "\u201cmarts\u201d", ":3: .*left double quotation mark.*straight quote"),
        ("models/events.sql", "[a, b]", "[a, \u2018b\u2019]", ":4: .*left single quotation mark"),
        ("models/events.sql", "tags", "\u201ctags\u201d", ":4: .*quotation mark"),
        ("models/events.sql", "marts,", "marts materialized view,", ":3: Expected `,` before `materialized`"),
        ("models/events.sql", "tags", "owner ann tags", ":4: Expected `,` before `tags`"),
        ("models/events.sql", "tags [a, b]", "columns (a (type int nullable false))", ":4: .*before `nullable`"),
        ("sqb.toml", '"Zoë"', "\u201cZoë\u201d", ":3: .*TOML.*quotation mark"),
        ("sqb.toml", "name =", "name\u00a0=", ":1: .*no-break space"),
        ("sqb.toml", "name", "```toml\nname", ":1: .*code fence"),
        ("sqb.toml", "owner", "<<<<<<< HEAD\nowner", ":3: .*merge conflict"),
        ("sqb.toml", "owner", "# ownr = 1\nownr", ":4: .*Did you mean `owner`"),
        ("models/sources.json", '"raw"', "\u201craw\u201d", ":2: .*quotation mark"),
        ("models/sources.json", "]", "],", ":[23]: .*comma before"),
        ("models/sources.json", '"raw"', '// Ours\n"raw"', ":2: .*comment"),
        ("models/sources.json", "dt", "\\ud800", ":1: .*no character"),
        ("models/sources.json", FILES["models/sources.json"], "\n", ":2: .*empty"),
        ("models/schema.yml", "models:", "Models:", ":1: .*lower case"),
        ("models/schema.yml", FILES["models/schema.yml"], "models:events", ":1: No entry"),
        ("models/schema.yml", "    columns", "columns", ":3: `columns` belongs to no model"),
        ("models/schema.yml", "\n  - name: events\n    ", "\n\u00a0\u00a0- name: events\n", ":2: .*no-break space"),
        ("models/schema.yml", "name: events", "name: evnts", ":2: .*Did you mean `events`"),
        ("models/schema.yml", "unique", "\u201cunique\u201d", ":5: .*quotation mark"),
        ("metrics/m.yml", "model: ", "model:\u00a0", ":1: .*no-break space"),
        ("metrics/m.yml", "    agg", "\tagg", ":4: .*indent by spaces"),
        ("metrics/m.yml", "count", "count\x1b", ":4: .*control character"),
    ],
)
def test_a_doubt_is_named(tmp_path, path, old, new, said):
    with pytest.raises(ProjectError, match=f"(?m)^{path}{said}"):
        load(tmp_path, FILES | {path: FILES[path].replace(old, new)})


def test_a_keys_name_may_stand_in_a_value(tmp_path):
    header = (
        'MODEL (description "by owner and grain", owner the schema, audits [expression (expression a = schema + 1)]);'
    )
    (model,) = load(tmp_path, {"models/m.sql": f"{header} select 1"})[0].models
    assert (model.settings.description, model.settings.owner) == ("by owner and grain", "the schema")


def test_sql_from_a_web_page(tmp_path, warehouse_url):
    site = Site(tmp_path, warehouse_url)
    query = """select 'a b' as x, 1 as "c d", $$e f$$ as y -- it\u2019s so\nfrom base order by x"""
    site.build(base="select 1 as n", pasted=query.replace(" ", "\u00a0"))
    found = site.workspace.query("select * from analytics.pasted")
    assert found == (["x", "c\u00a0d", "y"], [("a\u00a0b", 1, "e\u00a0f")])
    for word, said in (("\u201cx\u201d", "quotation mark"), ("x\u200b", "zero width space")):
        site.write(pasted=f"select 1 as\n{word}")
        with pytest.raises(ProjectError, match=f"pasted.sql:2: .*{said}"):
            site.plan()
