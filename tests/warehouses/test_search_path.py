"""DuckDB reads a project's files wherever the project lies."""

import pytest

from support.cli import Folder


@pytest.mark.parametrize("cache", ["cache", "a,cache"])
def test_a_comma_in_the_path_of_the_project(sqb, tmp_path, duckdb_url, monkeypatch, cache):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
    shop = Folder(tmp_path / "Smith, Jo", duckdb_url).create()
    shop.write(filed="select sum(n) as n from read_csv('in_*.csv')")
    for number in (1, 2):
        (shop.root / "in_a.csv").write_text(f"n\n{number}\n")
        sqb("run", "--project", shop.root)
        assert shop.sql("select n from analytics.filed") == [(number,)]
    moved = shop.root.rename(tmp_path / "plain")
    assert sqb("plan", "--json", "--project", moved).names == set()
