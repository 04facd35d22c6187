"""The provider, as Airflow's command line sees it."""

import json
import logging
from importlib import import_module

import pytest
from airflow.cli.cli_parser import get_parser
from airflow.models import Connection
from airflow.providers_manager import ProvidersManager
from airflow.utils.session import create_session

from airflow_provider_sqb.provider_info import get_provider_info
from support.dag_projects import CHAIN, connection_json

pytestmark = pytest.mark.airflow


def test_airflow_lists_the_provider():
    assert "airflow-provider-sqb" in ProvidersManager().providers


def test_the_modules_it_names_exist():
    info = get_provider_info()
    for entry in (*info["hooks"], *info["operators"], *info["sensors"], *info["triggers"]):
        for module in entry["python-modules"]:
            import_module(module)


def test_airflow_sqb_passes_on_help_and_exit_codes(capsys, monkeypatch):
    def exit_code(*words):
        parsed = get_parser().parse_args(["sqb", *words])
        with pytest.raises(SystemExit) as ended:
            parsed.func(parsed)
        return ended.value.code

    monkeypatch.setattr(logging.getLogger(), "handlers", [])  # The command would redirect this process's own.
    assert exit_code("--help") == 0
    assert "fingerprint" in capsys.readouterr().out
    assert exit_code("plan", "--no-such-flag") == 2


def test_airflow_sqb_finds_a_connection_in_airflows_database(airflow_cli, project):
    project.configure('conn_id = "stored"')
    with create_session() as session:
        session.add(Connection.from_json(connection_json(project.url), conn_id="stored"))
    done = airflow_cli("sqb", "plan", "--project", project.root, "--json")
    assert done.returncode == 0, done.stderr
    assert {step["name"] for step in json.loads(done.stdout)["models"]} == set(CHAIN)
