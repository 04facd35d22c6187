"""Seeds as spreadsheets and other programs save them load with the values that were meant."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.project.seeds.model import SeedSettings
from airflow_provider_sqb.project.seeds.read import profile_seed, read_rows

SAVED = {
    "spaces": ("k;v\na;12 500\nb;950\n", [12500, 950]),
    "postal": ("k;v\na;110 001\nb;400 050\n", ["110 001", "400 050"]),
    "plus": ("k,v\na,+5.2\nb,+10.5\n", [Decimal("5.2"), Decimal("10.5")]),
    "signs": ("k,v\na,+5\nb,-3\n", [5, -3]),
    "dialling": ("k,v\na,+47\nb,+1\n", ["+47", "+1"]),
    "nulls": ("k,v\na,3\nb,NULL\nc,#N/A\n", [3, None, None]),
    "null_dates": ("k,v\na,2024-01-01\nb,\\N\n", [date(2024, 1, 1), None]),
    "countries": ("k,v\na,NA\nb,NO\n", ["NA", "NO"]),
    "comments": ("# source: ERP, prod\n# by Ann\nk,v\na,first\n", ["first"]),
    "labelled": ("Source: ERP, prod\nk,v\na,first\n", ["first"]),
    "hash_header": ("# of,k,v\nx,a,first\n", ["first"]),
    "frame": (",k,v\n0,a,1\n1,b,2\n", [1, 2]),
    "dos": ("k,v\r\na,1\r\n\x1a", [1]),
    "dos_joined": ("k,v\r\na,1\x1a", [1]),
    "measure": ("k,v\na,1.5E+12\nb,0.5\n", [1_500_000_000_000, Decimal("0.5")]),
    "skoda": ("k,v\na,Škoda\n".encode("cp1252"), ["Škoda"]),
    "summer": ("k,v\na,« été »\n".encode("cp1252"), ["« été »"]),
    "euros": ("k,v\na,5 €\nb,£7\n".encode("cp1252"), ["5 €", "£7"]),
    "symbols": ("k,v\na,5 €\nb,©\n", ["5 €", "©"]),
    "days": ("k,v\na,45292\nb,2024-01-02\n", [date(2024, 1, 1), date(2024, 1, 2)]),
    "moments": ("k;v\na;45292,3333333333\n", [datetime.fromisoformat("2024-01-01 08:00")]),
}
DECLARED = '[seeds.days]\ncolumns = { v = "date" }\n[seeds.moments]\ncolumns = { v = "timestamp" }\n'


def save(root, name, content):
    (root / "seeds").mkdir(exist_ok=True)
    (root / f"seeds/{name}.csv").write_bytes(content.encode() if isinstance(content, str) else content)


def test_saved_files_load_the_values_that_were_meant(sqb, shop):
    with (shop.root / "sqb.toml").open("a") as config:
        config.write(DECLARED)
    for name, (content, _) in SAVED.items():
        save(shop.root, name, content)
    sqb("run")
    loaded = {name: [v for (v,) in shop.sql(f"select v from analytics.{name} order by k")] for name in SAVED}
    assert loaded == {name: values for name, (_, values) in SAVED.items()}


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("chapter;v\n1.2;1.500\n", {}, "`1.500` .*ambiguous"),
        ("chapter;v\n1.2;1,500\n", {}, "`1,500` .*ambiguous"),
        ("k,v\na,4.00638E+12\nb,4006381333931\n", {}, ":2: `4.00638E.12` .*last digits"),
        ("k;v\na;4,00638E+12\n", {"v": "bigint"}, "last digits"),
        ("k,v\na,2024\n", {"v": "date"}, "not written like"),
        ("k,v\na,45292.5\n", {"v": "date"}, "lose its time"),
    ],
)
def test_a_value_in_doubt_is_refused(tmp_path, content, columns, message):
    save(tmp_path, "s", content)
    with pytest.raises(ProjectError, match=message):
        profile_seed(tmp_path, "seeds/s.csv", SeedSettings(columns=columns))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_a_file_counts(tmp_path, encoding):
    save(tmp_path, "s", ("v\n" + ("x" * 999 + "\n") * 1100 + "Köln\n").encode(encoding))
    profile = profile_seed(tmp_path, "seeds/s.csv", SeedSettings())
    assert list(read_rows(tmp_path, "seeds/s.csv", profile))[-1] == ("Köln",)
    assert all(note.startswith("seeds/s.csv:1102: ") for note in profile.notes)


def test_a_seed_that_loses_its_values_keeps_its_types(sqb, shop):
    shop.write(kept="select count(*) as n from raw.orders where id not in (select id from blocked where id > 0)")
    for content, count in [("id,why\n1,x\n", 1), ("id,why\n", 2), ("id,why\n,x\n", 2), ("id,why\n2,x\n", 1)]:
        save(shop.root, "blocked", content)
        sqb("run")
        assert shop.sql("select n from analytics.kept") == [(count,)]
        assert sqb("plan", "--json").names == set()
    save(shop.root, "blocked", "id,why\n")
    sqb("run", "--env", "dev")
    assert shop.sql("select n from analytics__dev.kept") == [(2,)]
