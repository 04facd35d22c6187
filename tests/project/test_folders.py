"""Folders as editors, systems and deploys leave them."""

import os
import shutil

import pytest

from airflow_provider_sqb import Workspace
from airflow_provider_sqb.errors import ProjectError, SqbError, UsageError
from airflow_provider_sqb.project.checkouts import lasting_name
from support.site import Site

NODE = "from airflow_provider_sqb.nodes import model\n@model\ndef made(ctx):\n    return [{'n': 7}]\n"


def fill(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("" if path.endswith("toml") else "select 1 as x")
    return root


def paths(root):
    project = Workspace(root).project
    assert project.diagnostics == ()
    return [model.path for model in project.models]


def refusal(root):
    with pytest.raises(ProjectError) as caught:
        Workspace(root).plan()
    return str(caught.value)


@pytest.mark.parametrize("folder", ["models/", ""])
def test_leftovers_are_passed_over(tmp_path, folder):
    left = "a.sql~ #a.sql# ._a.sql .a.sql.swp a.sql.orig a.sql.bak .DS_Store Thumbs.db __MACOSX/a.sql ~a.sql"
    tools = ".ipynb_checkpoints/a-checkpoint.sql env/pyvenv.cfg env/models/b.sql node_modules/c.sql"
    fill(tmp_path, *(folder + name for name in f"a.sql {left} {tools}".split()), "seeds/S.CSV", "seeds/~$S.CSV")
    fill(tmp_path, "seeds/.~lock.S.CSV#", "pyvenv.cfg")
    (tmp_path / f"{folder}.#a.sql").symlink_to("ann@laptop.4711")
    assert paths(tmp_path) == [f"{folder}a.sql", "seeds/S.CSV"]
    assert Workspace(tmp_path).project.notes == ()


def test_links_that_lead_in_a_circle_add_nothing(tmp_path):
    root = fill(tmp_path / "shop", "models/sub/a.sql", "audits/b.sql", "../other/models/c.sql", "../shared/d.sql")
    for link, target in {
        "here": ".",
        "up": "..",
        "project": "../..",
        "all": "../../..",
        "in": "../../../shared",
    }.items():
        (root / "models/sub" / link).symlink_to(target)
    (tmp_path / "shared/back").symlink_to(root / "models")
    assert paths(root) == ["models/sub/a.sql", "models/sub/in/d.sql"]


@pytest.mark.parametrize("link", ["models", "models/shared", "seeds", "audits", "models/b.sql", "sqb.toml"])
@pytest.mark.parametrize("target", ["gone", None])
def test_a_broken_link_is_a_mistake(tmp_path, link, target):
    fill(tmp_path, "a.sql" if link == "models" else "models/a.sql")
    (tmp_path / link).symlink_to(target or tmp_path / link)
    message = refusal(tmp_path)
    assert message.startswith(f"{link}:1: ")
    assert "link" in message


@pytest.mark.parametrize(
    ("path", "blamed", "meant"),
    [
        ("sqb.TOML", "sqb.TOML", "sqb.toml"),
        ("sqb.toml.txt", "sqb.toml.txt", "sqb.toml"),
        ("models/Incremental.JSON", "models/Incremental.JSON", "incremental.json"),
        ("Audits/b.sql", "Audits", "audits"),
        ("SEEDS/b.csv", "SEEDS", "seeds"),
    ],
)
def test_a_fixed_name_in_another_spelling_is_a_mistake(tmp_path, path, blamed, meant):
    message = refusal(fill(tmp_path, "models/a.sql", path))
    assert message == f"{blamed}:1: This is only read under the name {meant}. Rename it."


def test_files_that_are_nearly_the_projects_are_warned_of(tmp_path):
    fill(tmp_path, "a.sql", "b.sql.txt", "metrics/c.sql", "seeds/d.tsv", "seeds/e.xlsx", "seeds/e.csv")
    warned = [warning.partition(":")[0] for warning in Workspace(tmp_path).graph.warnings]
    assert warned == ["b.sql.txt", "seeds/d.tsv", "metrics/c.sql"]


def test_names_that_a_system_spells_otherwise(tmp_path):
    fill(tmp_path, "models/gro\u0308ße.sql")
    (tmp_path / "models/reader.sql").write_text('select x from "größe"', "utf-8")
    assert Workspace(tmp_path).graph.nodes["reader"].parents == ("größe",)
    fill(tmp_path, "python/nodes.PY")
    assert "python/nodes.PY:1: Python cannot import" in refusal(tmp_path)
    fill(tmp_path, os.fsdecode("models/köln.sql".encode("cp1252")))
    assert refusal(tmp_path).startswith("models/k?ln.sql:1: The file's name is not UTF-8.")
    with pytest.raises(SqbError, match="is not UTF-8"):
        Workspace(tmp_path / os.fsdecode("köln".encode("cp1252")))


@pytest.mark.parametrize(
    ("files", "inner"),
    [
        (["shop/sqb.toml", "shop/a.sql"], "shop"),
        (["notes.sql", "dags/my shop/models/sub/a.sql"], "'dags/my shop'"),
        (["shop/dbt_project.yml"], "shop"),
    ],
)
def test_the_folder_above_a_project_is_none(tmp_path, files, inner):
    assert f"is a project, and {tmp_path} is not. Give --project {inner}." in refusal(fill(tmp_path, *files))
    assert not (tmp_path / "warehouse.duckdb").exists()


def test_a_config_makes_a_folder_one_project(tmp_path):
    assert paths(fill(tmp_path, "sqb.toml", "finance/models/a.sql")) == ["finance/models/a.sql"]
    assert refusal(fill(tmp_path, "finance/sqb.toml")).startswith("finance/sqb.toml:1: This file lies among the models")


def test_a_folder_inside_a_project_is_none(tmp_path):
    assert paths(fill(tmp_path, "models/marts/a.sql") / "models") == ["marts/a.sql"]
    assert refusal(fill(tmp_path, "sqb.toml") / "models/marts").endswith(f"Give --project {tmp_path}.")


def test_any_path_builds(tmp_path):
    site = Site(tmp_path / "Zoë's 数据 [v1] 100% #1")
    site.file("seeds/wechsel kurse.csv", "n\n1\n")
    site.file("python/nodes.py", NODE)
    site.build(**{"für später/sum": 'select a.n + b.n as n from "wechsel kurse" a, made b'})
    assert site.workspace.query('select n from analytics."sum"')[1] == [(8,)]
    assert site.planned() == set()
    with pytest.raises(UsageError, match="path has a `\\?`"):
        Workspace(site.root.rename(tmp_path / "why?")).plan()


def git_sync(mount, number):
    return f".worktrees/{f'{number}' * 40}", "repo", mount / "repo/shop"


def config_map(mount, number):
    (mount / "shop").is_symlink() or (mount / "shop").symlink_to("..data/shop")
    return f"..2026_03_0{number}_10_00_00.123456789", "..data", mount / "shop"


def deploy(mount, style, number, url):
    """Writes a new version, turns the link to it, and deletes the old one."""
    version, link, folder = style(mount, number)
    site = Site(mount / version / "shop", url)
    site.file("seeds/codes.csv", "n\n1\n2\n")
    site.file("python/nodes.py", NODE)
    site.write(total="select sum(codes.n + made.n) as n from codes, made")
    old = (mount / link).resolve()
    (mount / "next").symlink_to(version)
    (mount / "next").replace(mount / link)
    if number > 1:
        shutil.rmtree(old)
    return folder


@pytest.mark.parametrize("style", [git_sync, config_map])
def test_a_deploy_between_plan_and_step_changes_nothing(tmp_path, warehouse_url, style):
    folder = deploy(tmp_path, style, 1, warehouse_url)
    workspace = Workspace(folder)
    plan = workspace.prepare()
    deploy(tmp_path, style, 2, warehouse_url)
    assert not workspace.run(plan).errors
    assert workspace.query("select n from analytics.total")[1] == [(17,)]
    assert lasting_name(workspace.config.root) == lasting_name(folder.resolve())
    after = Workspace(folder).plan()
    assert (after.models, after.warnings) == ((), ())


def test_a_config_map_may_be_the_project(tmp_path):
    fill(tmp_path / "..2026_03_01_10_00_00.1", "a.sql", "sqb.toml")
    for link, target in {"..data": "..2026_03_01_10_00_00.1", "a.sql": "..data/a.sql"}.items():
        (tmp_path / link).symlink_to(target)
    assert paths(tmp_path) == ["a.sql"]


@pytest.mark.parametrize("style", [git_sync, config_map])
def test_a_database_that_a_deploy_would_delete_is_refused(tmp_path, duckdb_url, style):
    folder = deploy(tmp_path, style, 1, "duckdb:///inside.duckdb")
    for options, name in (({}, "inside.duckdb"), ({"url": duckdb_url, "state": "state.db"}, "state.db")):
        with pytest.raises(UsageError) as refusal:
            Workspace(folder, **options).prepare()
        assert str(refusal.value).startswith(f"{folder.resolve() / name} lies in a checkout of one version")
        assert not (folder / name).exists()
