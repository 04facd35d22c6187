"""The quick start, the guides and the manual's Python. `airflow dags test` is `dag.test()` in this process."""

import json
import runpy
import shutil
import textwrap
from pathlib import Path

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

from airflow_provider_sqb import Workspace
from support.cli import Sqb
from support.manual import GUIDES, QUICK_START, REFERENCE, Reader, blocks, built_shop

pytestmark = pytest.mark.airflow

PYTHON = [block for page in REFERENCE for block in blocks(page) if block.language == "python"]
PRELUDE = """
from datetime import timedelta
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, Asset, AssetWatcher, task
from airflow_provider_sqb import *

load = export = notify = task(lambda *_: None, task_id="yours")
"""


def dags_here():
    values = (value for path in Path.cwd().glob("*.py") for value in runpy.run_path(str(path)).values())
    return {value.dag_id: value for value in values if isinstance(value, DAG)}


@pytest.fixture
def reader(runner, monkeypatch, capsys):
    def sqb(words, fails):
        capsys.readouterr()
        return Sqb(capsys)(*words, code=int(fails)).out

    def airflow(words, fails):
        assert words[:2] == ["dags", "test"]
        run = runner.run(dags_here()[words[2]], **(json.loads(words[4]) if words[3:4] == ["--conf"] else {}))
        assert run.state == ("failed" if fails else "success"), run.log

    monkeypatch.chdir(runner.folder)
    return Reader(monkeypatch, {"sqb": sqb, "airflow": airflow})


def test_the_quick_start(reader):
    reader.follow(QUICK_START)
    assert not Workspace().plan().models


@pytest.mark.thorough
@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide(reader, guide, request):
    airflow = reader.programs["airflow"]
    reader.programs["airflow"] = lambda words, fails: reader.programs["sqb"](["run"], fails)  # It is quicker.
    reader.follow(QUICK_START)
    reader.programs["airflow"] = airflow
    if guide.stem == "many-workers":
        reader.url = request.getfixturevalue("postgres_url")
        reader.replacements["postgres://etl:secret@db.example.com/shop"] = reader.url
        reader.query(next(block for block in blocks(QUICK_START) if "create schema raw" in block.text))
    reader.follow(guide)
    assert dags_here()
    assert not Workspace(url=reader.url).plan().models


@pytest.fixture(scope="module")
def beside_the_shop(tmp_path_factory):
    root = built_shop(tmp_path_factory.mktemp("dags"))
    shutil.copytree(root, root.parent / "dbt" / "shop", ignore=shutil.ignore_patterns("*.duckdb"))
    return root.parent


@pytest.mark.parametrize("block", PYTHON, ids=str)
def test_python_in_the_reference_runs_beside_the_shop(block, beside_the_shop, monkeypatch):
    """A fragment runs inside a DAG. Every DAG must then be one that Airflow can store."""
    monkeypatch.chdir(beside_the_shop)
    text = block.text if "DAG(" in block.text else f"with DAG('around'):\n{textwrap.indent(block.text, '    ')}"
    Path("example.py").write_text(PRELUDE + text)
    bag = DagBag(str(beside_the_shop / "example.py"))
    assert not bag.import_errors
    assert all(DagSerialization.to_dict(dag) for dag in bag.dags.values()) and bag.dags
