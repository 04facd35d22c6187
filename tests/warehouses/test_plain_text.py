"""Reads statements by each engine's documented rules for quotes, with no help from sqlglot, which wrote them."""

import csv
import io
import re

import pytest

from airflow_provider_sqb import Workspace
from airflow_provider_sqb.errors import SqbError
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.warehouses import registry
from airflow_provider_sqb.warehouses.sql.narrowing import CursorRange, make_placeholder
from airflow_provider_sqb.warehouses.sql.upsert import Upsert
from support.awkward import CONTROLS, NULS, RETURNS, TEXTS

SIMPLE = {"b": "\b", "n": "\n", "r": "\r", "t": "\t"}
C_LIKE = SIMPLE | {"f": "\f"}
ESCAPES = {
    "postgres": (r"[0-7]{1,3}|x[0-9a-fA-F]{1,2}", C_LIKE),
    "redshift": (r"[0-7]{1,3}", C_LIKE),
    "snowflake": (r"[0-7]{3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}", C_LIKE | {"0": "\0"}),
    "bigquery": (r"[0-7]{3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}", C_LIKE | {"a": "\a", "v": "\v"}),
    "databricks": (r"[01][0-7]{2}|u[0-9a-fA-F]{4}", SIMPLE | {"0": "\0", "Z": "\x1a", "%": "\\%", "_": "\\_"}),
}
"""The numeric escapes of each, and those by a letter. Any other character after a backslash is itself."""
PLAIN, ESCAPED = r"'(?:[^']|'')*'", r"'(?:[^'\\]|''|\\.)*'"
TEXT = {"duckdb": PLAIN, "trino": PLAIN, "postgres": rf"E{ESCAPED}|{PLAIN}", "snowflake": ESCAPED, "redshift": ESCAPED}
TEXT |= {"bigquery": r"'(?:[^'\\\r\n]|\\.)*'", "databricks": r"'(?:[^'\\]|\\.)*'"}
NAME = {"bigquery": r"`(?:[^`\\\r\n]|\\.)*`", "databricks": r"`(?:[^`]|``)*`"}


def unquoted(token, dialect):
    def meant(found):
        if number := found["number"]:
            return chr(int(number, 8) if number[0].isdigit() else int(number[1:], 16))
        return letters.get(found["other"], found["other"]) if found["other"] else quote

    quote = token[-1]
    inside = token[token.index(quote) + 1 : -1]
    if token[0] != "E" and (dialect in ("duckdb", "trino", "postgres") or (quote != "'" and dialect != "bigquery")):
        return inside.replace(quote * 2, quote)
    numbers, letters = ESCAPES[dialect]
    return re.sub(rf"\\(?:(?P<number>{numbers})|(?P<other>.))|{quote * 2}", meant, inside, flags=re.DOTALL)


def read(statement, dialect):
    """Its code, with a mark in the place of all that is quoted, and then what is quoted."""
    assert "\0" not in statement or dialect in ("trino", "postgres")
    assert dialect != "databricks" or "${" not in statement, "Spark fills that in before it parses"
    name = NAME.get(dialect, '"(?:[^"]|"")*"')
    pieces = re.split(f"({TEXT[dialect]}|{name})", statement, flags=re.DOTALL)
    return "_".join(pieces[::2]), [unquoted(token, dialect) for token in pieces[1::2]]


def printed_seed(root, dialect, header, cell):
    text = io.StringIO()
    csv.writer(text).writerows([("n", header), (1, cell)])
    (root / "seeds").mkdir(parents=True, exist_ok=True)
    (root / "seeds/odd.csv").write_bytes(text.getvalue().encode())
    (root / "sqb.toml").write_text('[seeds.odd]\ndelimiter = ","')
    (step,) = Workspace(root, state="state.db", offline=True, dialect=dialect).plan().models
    return read(";".join(step.sql.statements), dialect)


@pytest.mark.parametrize("dialect", registry.DIALECTS)
def test_a_seed_changes_only_what_is_quoted(tmp_path, dialect):
    header, cell = "a'b\"c`d\\e; -- /* $1 $$ %s :x {{y}} \\", " ".join([*TEXTS, *CONTROLS, "\\"])
    code, quoted = printed_seed(tmp_path, dialect, header, cell)
    assert code == printed_seed(tmp_path, dialect, "plain", "plain")[0]
    assert header in quoted and cell in quoted


@pytest.mark.parametrize("dialect", registry.DIALECTS)
def test_a_cursors_value_changes_only_what_is_quoted(dialect):
    def statement(value):
        high = sql.from_text(value, "text", "text")
        query = f"SELECT at FROM t WHERE at >= {make_placeholder('cursor_start')}"
        taken = CursorRange(sql, Axis("at", "text", "day"), high, high)
        upsert = Upsert(Relation("a", "t"), Relation("a", "stage"), ["at"], clear=taken.test())
        return read(";".join([taken.query(query), *sql.upsert(upsert)]), dialect)

    sql = registry.load_warehouse_class(dialect).sql
    plain, plainly_quoted = statement("plain")
    assert "plain" in plainly_quoted
    # DuckDB spells a NUL outside the quotes, and two of the others store none.
    for value in (*TEXTS, *CONTROLS, RETURNS, *(() if dialect in ("duckdb", "postgres", "redshift") else NULS)):
        code, quoted = statement(value)
        assert (code, quoted) == (plain, [value if each == "plain" else each for each in plainly_quoted])


def test_a_header_that_spark_would_fill_in_is_refused(tmp_path):
    with pytest.raises(SqbError, match=r"seeds/odd.csv:1: .*would fill in.*Rename it"):
        printed_seed(tmp_path, "databricks", "${env:HOME}", "x")
