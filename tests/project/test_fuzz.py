"""Seeded random input for the package's own parsers. FUZZ_ROUNDS=100000 makes it a long campaign."""

import json
import os
import random
import re
from contextlib import suppress
from functools import partial

import msgspec
import pytest

from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.partitions import durations
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.partitions.keys import key_ranges, keys, parse_keys
from airflow_provider_sqb.partitions.spans import OPEN, Spans
from airflow_provider_sqb.project.config_file import load_config
from airflow_provider_sqb.project.formats.fields import check_fields
from airflow_provider_sqb.project.formats.header import parse_header
from airflow_provider_sqb.project.formats.yaml_files import parse_yaml
from airflow_provider_sqb.project.json_layout import key_places, read_json_layout
from airflow_provider_sqb.project.metrics.metric_files import read_metrics
from airflow_provider_sqb.project.model_files import FileReader
from airflow_provider_sqb.project.models.schema_files import read_schema_files
from airflow_provider_sqb.project.models.settings import Settings
from support.site import Site

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "400"))
MARKS = [*"()[]{},;:.=+~*?-#&!|'\"\\ \n\t", "--", "/*", "*/", "..", "null", "true", "[]", "{}", '""', "- ", ": "]
ODD = [*"0²٣ßİ😀\u00a0\u2028\u200b\u201c\ufeff\x1b", "-1", "1e999", "9" * 19, "9" * 5000, "\\ud800", "kind", "<<"]
TEXTS = {
    "m.sql": """MODEL (materialized incremental, incremental_strategy merge, unique_key [id], grain day, -- a
      partition_column dt, window (up 7), lookback 3d, batch_size 2, description "it's \\"so\\"", enabled true,
      columns (id (type decimal(9, 2), audits [unique, accepted_values [1, 2]])), replay_on_change bounded-2w,
      audits [relationships (columns [id], to up), expression "a > 0"], post_hooks [python("f"), "x"]); select 1""",
    "f.sql": "FUNCTION (arguments (x integer, y text), returns table (id decimal(9, 2), a text)); select 1",
    "sqb.toml": """name = "a"\n[targets.x]\nurl = "${U}"\n[defaults]\ntags = ["a"]\ngrain = 5\n[models.m]
      columns = { id = { type = "int", audits = ["unique"] } }\n[sources."raw.t"]\nretention = "9d"\n[seeds.s]
      delimiter = ";"\n[path_defaults.a]\nwindow = { up = 7 }\n""",
    "incremental.json": """{"models": {"m": {"grain": {"Integer": {"step": 100}}, "edges": {"up": {"window": 7}},
      "replace": {"strategy": "merge", "unique_key": ["dt"], "partition_type": "date"}}}}""",
    "schema.yml": """models:\n  - name: m\n    config: &c {contract: {enforced: true}}\n    columns:\n      - name: id
        tests: [unique, {accepted_values: {values: [1]}}]\nseeds:\n  s: {<<: *c, description: "x"}\n""",
    "metrics/m.yml": """model: m\ndimensions: [a, {name: b, type: time}]\nmeasures:\n  n: {aggregation: count}
ratios:\n  - name: r\n    numerator: n\n    denominator: n\n""",
}
AXES = [
    *(Axis("n", "number", step) for step in (1, 7, 10**17)),
    *(Axis("d", "date", grain) for grain in ("day", "week", "month")),
    *(
        Axis("t", "zoned", grain, zone)
        for grain in ("hour", "day", "week", "month")
        for zone in ("UTC", "America/Sao_Paulo", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Apia")
    ),
]


@pytest.fixture
def dice():
    return random.Random(ROUNDS)


def mutated(dice, text):
    """A few of its words and marks are dropped, doubled or replaced."""
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(dice.randint(1, 3)):
        at, other = dice.randrange(len(pieces)), dice.choice(dice.choice([pieces, MARKS, ODD]))
        pieces[at : at + dice.choice([0, 1, 1, 1, 4])] = [dice.choice(["", other, other, other])]
    return "".join(pieces)


def word(dice):
    return "".join(dice.choices([*MARKS, *ODD[:12], "a", "b"], k=dice.randint(0, 5)))


def tree(dice, depth=0):
    kind = dice.choice([str, list, dict] if depth < 3 else [str]) if depth else dict
    if kind is str:
        return word(dice)
    items = [tree(dice, depth + 1) for _ in range(dice.randint(0, 3))]
    return items if kind is list else {word(dice): item for item in items}


def written(dice, value):
    gap = partial(dice.choice, ["", " ", "\n", " /* ); */ ", " -- '\n"])
    if isinstance(value, str):
        quote = dice.choice("'\"")
        return quote + value.replace("\\", "\\\\").replace(quote, dice.choice([quote, "\\"]) + quote) + quote
    if isinstance(value, list):
        ends, items = "[]", [written(dice, item) for item in value]
    else:
        ends, items = "()", [f"{written(dice, key)} {gap()}{written(dice, item)}" for key, item in value.items()]
    return ends[0] + gap() + f"{gap()},{gap()}".join(items) + dice.choice(["", ","] if items else [""]) + ends[1]


def read(root, name, diagnostics):
    """Whatever the file gives, with its settings checked as a model's are."""
    config, given = load_config(root), {}
    diagnostics += config.diagnostics
    if name == "incremental.json":
        layout = read_json_layout(root, "")
        given, diagnostics[:] = layout.models, layout.diagnostics
    elif name == "schema.yml":
        given = read_schema_files(root, [name], parse_yaml, diagnostics)
    elif name == "metrics/m.yml":
        return [each.metric for each in read_metrics(root, parse_yaml, "duckdb", diagnostics).values()]
    reader = FileReader(config, given, None, diagnostics)
    if name.endswith(".sql"):
        return reader.read(name, "function" if name == "f.sql" else "model").settings
    return [reader.parse_model("m", "m.sql", "select 1").settings, reader.read_seed("seeds/s.csv").settings]


@pytest.mark.parametrize("name", TEXTS)
def test_any_file_is_read_or_refused_at_one_of_its_lines(tmp_path, dice, name):
    (tmp_path / "metrics").mkdir()
    outcomes = set()
    for text in (TEXTS[name], *(mutated(dice, TEXTS[name]) for _ in range(ROUNDS // 2))):
        (tmp_path / name).write_text(text, "utf-8")
        diagnostics = []
        try:
            msgspec.json.encode(read(tmp_path, name, diagnostics))  # A plan must be able to hold it.
        except SqbError as error:
            diagnostics += error.diagnostics
        assert all(1 <= each.line <= len(text.splitlines()) + 1 and str(each).encode() for each in diagnostics), text
        outcomes.add(bool(diagnostics))
    assert outcomes == {True, False}


def test_a_written_header_is_read_back(dice):
    for _ in range(ROUNDS):
        values = tree(dice)
        text = f"MODEL {written(dice, values)}; select ');'"
        header = parse_header(text, "m.sql")
        assert (header.values, text[header.end :]) == (values, " select ');'"), text


def test_every_key_of_json_is_found_where_it_is(dice):
    def all_keys(value):
        for key, item in value.items() if isinstance(value, dict) else ((None, item) for item in value):
            yield from [key] * (key is not None)
            yield from () if isinstance(item, str) else all_keys(item)

    for _ in range(ROUNDS):
        value = tree(dice)
        text = json.dumps(value, indent=dice.choice([None, 1]), ensure_ascii=dice.random() < 0.5)
        places = list(key_places(text))
        assert [json.loads(text[place.start : place.end]) for place in places] == list(all_keys(value))
        assert all(place.line == text.count("\n", 0, place.start) + 1 for place in places)


def test_selectors_are_sets(tmp_path, dice):
    site = Site(tmp_path)
    site.write(a="MODEL (tags [t]); select 1 as x from raw.s", b="select x from a", **{"sub/c": "select x from b"})
    graph, walks = site.workspace.graph, ["a", "b+", "+b", "?", "tag:t", "path:sub", "source:raw.s+", "a~b", "+C"]
    for _ in range(ROUNDS):
        one, two, three = dice.choices(walks, k=3)
        text = f"{one}{dice.choice([',', ' , '])}{two} {three}"
        a, b, c = (set(graph.select([walk])) for walk in (one, two, three))
        assert set(graph.select([text])) == a & b | c
        with suppress(SqbError):
            assert set(graph.select([mutated(dice, text)])) <= set(graph.nodes)


def test_any_keys_are_read_or_refused(dice):
    texts = [
        "2026-06-20T13, 2026-W25..2026-07 null",
        "0001-01-01..9999-12-31T23",
        "2026-06-20T13:00:05+02:00",
        "-5..70",
    ]
    for _ in range(ROUNDS):
        axis, text = dice.choice(AXES), mutated(dice, dice.choice([*texts, "0001-W01", "9999-12", "9999-W52"]))
        with suppress(SqbError):
            spans = axis.cover(parse_keys(text, axis))
            assert all(-OPEN <= start < end <= OPEN for start, end in spans.ranges), (axis, text)
            assert list(key_ranges(spans, axis)), (axis, text)


def test_written_keys_are_read_back(dice):
    clock_changes = [1325239200, 1541300400, 1550368800, 1775314800, 1791041400, 1798761600]
    for _ in range(ROUNDS):
        axis = dice.choice(AXES)
        near = dice.choice([*clock_changes, dice.randrange(-(10**10), 10**11)])
        starts = [near + dice.randrange(-90_000, 90_000) for _ in range(2)]
        spans = axis.cover(Spans.of(((at, at + dice.choice([1, 10, 10**4])) for at in starts), dice.random() < 0.2))
        for form in (keys, key_ranges):
            assert axis.cover(parse_keys(",".join(form(spans, axis)), axis)) == spans, (axis, spans)


def test_hours_that_the_clocks_skip_have_no_keys():
    axis = Axis("t", "zoned", "hour", "Pacific/Apia")
    assert keys(parse_keys("2011-12-29T23..2011-12-31T00", axis), axis) == ["2011-12-29T23", "2011-12-31T00"]


def test_a_duration_is_its_number_of_units_or_is_refused(dice):
    units = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
    for _ in range(ROUNDS):
        number, unit = dice.randrange(10 ** dice.randint(1, 12)), dice.choice(list(units))
        for text in (f"{number}{unit.upper()}", mutated(dice, f"{number} {unit}")):
            if valid := check_fields({"lookback": text}, Settings, "", lambda *_: None):
                digits, letter = re.fullmatch(r"(\d+)(\D?)", text).groups()
                assert durations.distance(valid["lookback"]) == int(digits) * units[letter.lower()]
            assert valid or text != f"{number}{unit.upper()}"
