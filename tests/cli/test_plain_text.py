"""What the terminal shows of a value is text, and no instruction to it."""

import re

from support.awkward import CONTROLS

ESCAPE, MARKUP = CONTROLS[-1], "[bold red]x[/]:smile:"
SHOWN = r"\x1b[2J\x1b]0;x\x9c\x9b1m"
DAILY = "MODEL (materialized incremental, incremental_strategy delete_insert, grain day, partition_column day);"


def test_a_selector_and_a_value_in_an_error_are_shown_as_text(sqb, local_shop):
    assert f"There is no model `{SHOWN}[/b]`" in sqb("plan", "--models", f"{ESCAPE}[/b]", code=1).err
    local_shop.sql(f"create table raw.days as select '{ESCAPE}{MARKUP}' as day")
    local_shop.write(daily=f"{DAILY} select day from raw.days")
    assert f"holds `{SHOWN}{MARKUP}`" in sqb("run", "--select", "daily", code=1).err


def test_statements_are_exact_in_a_pipe_and_harmless_on_a_terminal(sqb, local_shop, monkeypatch):
    (local_shop.root / "seeds").mkdir()
    (local_shop.root / "seeds/odd.csv").write_text(f'n,note\n1,"{ESCAPE}"\n', "utf-8")
    assert ESCAPE in sqb("plan", "--select", "odd", "--sql", "duckdb").out
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    shown = re.sub(r"\x1b\[[\d;]*m", "", sqb("plan", "--select", "odd", "--sql", "duckdb").out)
    assert SHOWN in shown and "\x1b" not in shown


def test_a_name_stays_in_its_comment_and_its_label(sqb, local_shop):
    local_shop.write(**{'a"]\nselect 2; <b>': "select 1 as n"})
    for words in (["compile"], ["plan", "--sql", "duckdb"]):
        assert re.search(r'^-- .*a"]\\nselect 2; <b>', sqb(*words).out, re.MULTILINE)
    assert '["a#34;#93;#10;select#32;2#59;#32;#60;b#62;"]' in sqb("graph", "--format", "mermaid").out
