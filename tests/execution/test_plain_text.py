"""Values from data and from requests stay text on real warehouses."""

import csv
import io
import shlex
import subprocess

import pytest
from sqlalchemy import make_url

from airflow_provider_sqb import Request, Restatement, Workspace
from airflow_provider_sqb.cli.parser import parse
from airflow_provider_sqb.errors import SqbError
from support.awkward import CANARY, CONTROLS, NULS, RETURNS, TEXTS
from support.site import cursored, partitioned


@pytest.fixture(params=["duckdb", "postgres", "postgres with backslash escapes"])
def guarded(request):
    """A site with a table that must outlive the test."""
    site = request.getfixturevalue("duck" if request.param == "duckdb" else "pg")
    site.sql(CANARY)
    if "backslash" in request.param:
        site.sql(f'alter database "{make_url(site.url).database}" set standard_conforming_strings = off')
    yield site
    assert site.rows("select * from raw.canary") == [(1,)]


def everything(site):
    """As one value. PostgreSQL's text holds no NUL."""
    return " ".join([*TEXTS, *CONTROLS, RETURNS, *([] if site.is_postgres else NULS)])


def insert(site, *row):
    with site.connect() as db:
        db.execute(f"insert into raw.notes values ({', '.join(['%s' if site.is_postgres else '?'] * len(row))})", row)


def test_the_highest_value_of_a_cursor_or_a_source_is_data(guarded):
    site, query = guarded, "select id, changed from raw.notes"
    site.sql("create table raw.notes (id integer, changed text)")
    site.config('[sources."raw.notes"]\nsnapshot = "column"\ncolumn = "changed"')
    bounded = f"{query} where changed >= __cursor_start()"
    site.write(appended=cursored(bounded, "append"), merged=cursored(query, extra="cursor_inputs (notes changed)"))
    rows = [(at, f"{at + 1} {everything(site)}\\") for at in range(3)]
    for row in rows:
        insert(site, *row)
        assert site.run() == {"appended", "merged"}
    assert site.rows("select * from analytics.appended") == site.rows("select * from analytics.merged") == rows
    assert site.planned() == set()


def test_a_text_partition_is_data(guarded):
    site = guarded
    site.sql("create table raw.notes (day text, n integer)")
    site.write(daily=partitioned("select day, n from raw.notes", extra="batch_size 1"))
    rows = [(f"2026-03-0{at}{everything(site)}", at) for at in (1, 2)]
    for row in rows:
        insert(site, *row)
        site.run()
    assert site.rows("select * from analytics.daily") == rows
    insert(site, TEXTS[0], 3)
    (error,) = site.attempt().errors
    assert f"holds `{TEXTS[0]}`, which is no key" in str(error)
    assert site.rows("select * from analytics.daily") == rows


def test_a_seed_is_data_in_a_run_and_in_printed_statements(guarded):
    site, text = guarded, io.StringIO()
    names = ["n", *(each for each in TEXTS if len(each) < 60 and each.isascii())]
    rows = [(at, *[cell] * (len(names) - 1)) for at, cell in enumerate([*TEXTS, *CONTROLS], 10)]
    csv.writer(text).writerows([names, *rows])
    site.file("seeds/odd.csv", text.getvalue())
    site.config('[seeds.odd]\ndelimiter = ","')

    def loaded():
        with site.connect() as db:
            found = db.execute("select * from analytics.odd order by n")
            return [column[0] for column in found.description], found.fetchall()

    (step,) = Workspace(site.root, dialect="postgres" if site.is_postgres else "duckdb").plan().models
    site.sql(";\n".join(step.sql.statements))
    assert loaded() == (names, rows)
    site.sql("drop table analytics.odd")
    site.run()
    assert loaded() == (names, rows)


def test_a_request_names_only_what_is_there(duck):
    duck.sql(CANARY)
    duck.build(daily=partitioned("select day, pages from raw.visits"))
    workspace, before = duck.workspace, duck.workspace.history()
    with workspace.connected():
        for text in (*TEXTS[:12:2], *CONTROLS[::3], NULS[0]):
            for request in (
                Request(select=(text,)),
                Request(exclude=(f"tag:{text}",)),
                Request(models=(text,)),
                Request(recreate=(text,)),
                Request(start=f"2026-03-01{text}"),
                Request(restate=Restatement(models=(text,))),
                Request(restate=Restatement(models=("daily",), partitions=f"2026-03-01..2026-03-02{text}")),
            ):
                with pytest.raises(SqbError):
                    workspace.prepare(request)
    assert (workspace.history(), duck.rows("from raw.canary"), duck.wrong()) == (before, [(1,)], {})


def test_an_environment_and_its_branch_are_data_in_state(site, monkeypatch):
    site.sql(CANARY)
    site.build(total="select sum(pages) as pages from raw.visits")
    site.write(total="select max(pages) as pages from raw.visits")
    name, branch = f"a {TEXTS[3]} {TEXTS[7]} {TEXTS[8]} {TEXTS[9]}", f"-b {TEXTS[1]} {TEXTS[10]} \\"
    monkeypatch.setenv("SQB_CHANGE_SET", name)
    assert site.run() == {"total"}
    taken = Workspace(site.root, branch=branch)
    assert not taken.run(taken.prepare()).errors
    assert [model.state for model in taken.diff().models] == ["changed"]
    assert not taken.run(taken.promotion()).errors
    assert set(taken.gc(drop=[name, branch]).environments) == {name, branch}
    assert (site.wrong(), site.rows("select * from raw.canary")) == ({}, [(1,)])


@pytest.mark.parametrize("name", [*CONTROLS[::2], *NULS[:1]])
def test_an_environment_has_no_control_character(duck, name):
    with pytest.raises(SqbError, match="cannot name an environment"):
        Workspace(duck.root, environment=name).plan()


def test_a_git_branch_is_only_a_name(duck):
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], **here)

    here = {"cwd": duck.root, "check": True, "capture_output": True}
    duck.config(top="git_sync = true")
    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "first")
    git("tag", "main")
    assert duck.workspace.environment == "prod"
    for written, name in ((odd := "a';$(touch${IFS}canary);`id`{{6}}\"", odd), (b"caf\xe9", "caf\\xe9")):
        git("switch", "-c", written)
        assert duck.workspace.environment == name
    assert not (duck.root / "canary").exists()


def test_a_suggested_command_gives_a_shell_the_name_as_one_word(duck):
    duck.write(total="select 1 as n")
    for name in ("a b; $(touch canary) 'c'", "-x"):
        workspace = Workspace(duck.root, environment=name)
        for ask in (workspace.promotion, workspace.diff):
            with pytest.raises(SqbError, match="has never run") as error:
                ask()
            words = shlex.split(str(error.value).split("`")[-2])
            assert parse(words[1:])[1].env == name
    duck.write(**{"a b;c": "select 1 as n"})
    duck.sql('create schema analytics; create table analytics."a b;c" (n integer)')
    with pytest.raises(SqbError, match="`--recreate 'a b;c'`"):
        duck.plan()
