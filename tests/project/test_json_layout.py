"""The three JSON files."""

import json

import pytest

from airflow_provider_sqb.project.json_layout import JsonLayout, read_json_layout

INCREMENTAL = """{"models": {
  "events": {
    "grain": "Day",
    "edges": {"up": {"window": 7}, "plain": {}},
    "replace": {"strategy": "merge", "unique_key": ["dt"], "partition_type": "Date"}},
  "ids": {"grain": {"Integer": {"step": 100}},
    "Replace": {"Strategy": "InsertOverwrite", "partitionColumn": "id", "unique_key": null}}}}
"""


def read(root, files, folder="models"):
    for path, text in files.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_json_layout(root, folder)


def model(**fields):
    return json.dumps({"models": {"m": fields}}, indent=1)


def test_no_files_say_nothing(tmp_path):
    assert read(tmp_path, {}) == read(tmp_path, {}, "") == JsonLayout()


def test_the_files_become_header_keys_with_their_places(tmp_path):
    kinds, path = "models/materializations.json", "models/incremental.json"
    files = {kinds: '{"a \\"{": "VIEW",\n"events": "Incremental"}', path: INCREMENTAL}
    layout = read(tmp_path, files | {"sources.json": '{"raw_events": ["dt", "user_id"]}'.encode("utf-16")})
    assert (layout.diagnostics, layout.sources) == ((), {"raw_events": ("dt", "user_id")})
    assert layout.models == {
        'a "{': {"materialized": ("view", kinds, 1)},
        "events": {
            "materialized": ("incremental", kinds, 2),
            "grain": ("day", path, 3),
            "window": ({"up": "7"}, path, 4),
            "incremental_strategy": ("merge", path, 5),
            "unique_key": (["dt"], path, 5),
            "partition_column": ("dt", path, 5),
        },
        "ids": {
            "materialized": ("incremental", path, 6),
            "grain": ("100", path, 6),
            "incremental_strategy": ("insert_overwrite", path, 7),
            "partition_column": ("id", path, 7),
        },
    }


@pytest.mark.parametrize(
    "fields", [{"grain": "day", "replace": {"unique_key": ["a", "b"]}}, {"replace": {"unique_key": "a"}}]
)
def test_only_a_partitioned_models_single_key_is_its_partition_column(tmp_path, fields):
    assert "partition_column" not in read(tmp_path, {"incremental.json": model(**fields)}, "").models["m"]


@pytest.mark.parametrize(
    ("name", "text", "line", "said"),
    [
        ("sources", '{\n"a": ["x"],\n}', (2, 3), "not valid JSON"),
        ("sources", "", (1,), "not valid JSON"),
        ("sources", "[" * 100_000, (1,), "Check"),
        ("sources", '["a"]', (1,), "The file cannot be"),
        ("sources", '{\n"a": "x"}', (2,), "a list of columns"),
        ("materializations", '{"a": "view",\n"a": "table"}', (2,), "`a` is given twice"),
        ("materializations", '{"a": "tabel"}', (1,), "Did you mean `table`?"),
        ("incremental", '{"models": {"a": {"grain": "Day"},\n"a": {"grain": "Day"}}}', (2,), "`a` is given twice"),
        ("incremental", '{"events": {}}', (1,), "Known: models"),
        ("incremental", model(grian="Day"), (4,), "Did you mean `grain`?"),
        ("incremental", model(grain="Day", Grain="Day"), (5,), "given twice"),
        ("incremental", model(grain="Quarter"), (4,), "hour, day, week, month, or"),
        ("incremental", model(grain={"Integer": {}}), (4,), "Give it a step"),
        ("incremental", model(grain={"Integer": {"step": 0}}), (6,), "above 0"),
        ("incremental", model(edges={"up": {"window": True}}), (6,), "above 0"),
        ("incremental", model(edges={"up": 7}), (5,), '{"window": 7}'),
        ("incremental", model(replace={"partition_type": "blob"}), (5,), "Use one of: date"),
        ("incremental", model(replace={"partition_column": ["dt"]}), (5,), "a column's name"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_has_its_file_line_and_remedy(tmp_path, name, text, line, said):
    (found,) = read(tmp_path, {f"models/{name}.json": text}).diagnostics
    assert found.path == f"models/{name}.json"
    assert found.line in line  # Python's versions differ on where a trailing comma is.
    assert said in found.message


def test_a_file_in_both_places_is_a_mistake(tmp_path):
    (found,) = read(tmp_path, {"models/sources.json": "{}", "sources.json": "{}"}).diagnostics
    assert str(found) == "sources.json:1: models/sources.json exists too. Merge the two files into one."
