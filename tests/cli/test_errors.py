"""Arguments, and every way to fail."""

import pytest

from support.postgres import free_port


def test_help_and_version(sqb):
    assert "fingerprint" in sqb().out
    assert "--threads" in sqb("run", "--help").out
    assert sqb("--version").out == "sqb 0.1.0\n"


def test_shared_flags_go_on_either_side(sqb, local_shop, monkeypatch):
    monkeypatch.chdir(local_shop.root.parent)
    assert sqb("--project", "shop", "--json", "--schema", "one", "plan").json["schema"] == "one"
    assert sqb("--schema", "one", "plan", "--project", "shop", "--json", "--schema", "two").json["schema"] == "two"


@pytest.mark.parametrize(
    "line",
    [
        "rnu",
        "run --for",
        "run extra",
        "run --threads 0",
        "run --models ,",
        "run --changed --refresh",
        "run --refresh --models total",
        "history --limit many",
        "demo --schema mine",
    ],
)
def test_wrong_usage_exits_2(sqb, line):
    text = sqb(*line.split(), code=2)
    assert (text.out, text.err[:7]) == ("", "error: ")
    assert sqb(*line.split(), "--json", code=2).json["error"]["type"] == "UsageError"


def test_all_mistakes_are_reported_whole(sqb, local_shop, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    local_shop.write(
        a_model_with_a_rather_long_name="MODEL (materialised view); select 1", b="MODEL (ownr me); select 1"
    )
    first, second, total = sqb("run", code=1).err.splitlines()
    assert first.startswith("models/a_model_with_a_rather_long_name.sql:1: ")
    assert "`materialized`" in first
    assert second.startswith("models/b.sql:1: ")
    assert total == "error: The project has 2 mistakes."
    assert [each["line"] for each in sqb("plan", "--json", code=1).json["error"]["mistakes"]] == [1, 1]


def test_an_error_is_never_read_as_markup(sqb):
    assert "[/bold]" in sqb("run", "--threads", "[/bold]", code=2).err


def test_an_unreachable_warehouse_exits_2_and_keeps_its_password(sqb, local_shop):
    url = f"postgresql://sqb:hunter2@127.0.0.1:{free_port()}/warehouse"
    for flag in ("--url", "--ulr"):
        answer = sqb("run", flag, url, "--json", code=2)
        assert "hunter2" not in answer.out + answer.err
