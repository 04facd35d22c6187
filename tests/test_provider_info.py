"""The provider, as Airflow's command line sees it."""

import json
from importlib import import_module

import pytest

from airflow_provider_sqb.provider_info import get_provider_info
from support.dag_projects import CHAIN, connection_json

pytestmark = pytest.mark.airflow


def test_airflow_lists_the_provider(airflow_cli):
    listed = json.loads(airflow_cli("providers", "list", "--output", "json").stdout)
    assert "airflow-provider-sqb" in {provider["package_name"] for provider in listed}


def test_the_modules_it_names_exist():
    info = get_provider_info()
    for entry in (*info["hooks"], *info["operators"], *info["sensors"], *info["triggers"]):
        for module in entry["python-modules"]:
            import_module(module)


def test_airflow_sqb_passes_on_help_and_exit_codes(airflow_cli):
    assert "fingerprint" in airflow_cli("sqb", "--help").stdout
    assert airflow_cli("sqb", "plan", "--no-such-flag").returncode == 2


def test_airflow_sqb_finds_a_connection_in_airflows_database(airflow_cli, project):
    project.configure('conn_id = "stored"')
    assert airflow_cli("connections", "add", "stored", "--conn-json", connection_json(project.url)).returncode == 0
    done = airflow_cli("sqb", "plan", "--project", project.root, "--json")
    assert done.returncode == 0, done.stderr
    assert {step["name"] for step in json.loads(done.stdout)["models"]} == set(CHAIN)
