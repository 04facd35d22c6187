"""The package as users install it, away from the checkout. Only its dependencies come from this environment."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from support.cli import run_program

pytestmark = [pytest.mark.packaging, pytest.mark.xdist_group("packaging")]

CHECKOUT = Path(__file__).parents[2]
CHAIN = {"orders", "sales", "daily_revenue", "customer_value", "invoices"}
CHAIN |= {"forecast", "forecast_is_positive", "forecast_report", "sync_regulars"}
OTHERS = {"customers", "products", "customers_by_country", "countries", "line_total", "load_holidays"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the sources, in which someone has run the example."""
    root = tmp_path_factory.mktemp("source")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, root)
    for name in ("airflow_provider_sqb", "example_dags"):
        shutil.copytree(CHECKOUT / name, root / name)
    (root / "example_dags/shop/warehouse.duckdb").write_text("left behind")
    return root


def distribution(kind, source, folder):
    """What to give pip."""
    if kind != "git":
        run_program(sys.executable, "-m", "build", "--no-isolation", f"--{kind}", "--outdir", folder, source)
        return next(folder.iterdir())
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    isolated = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    git = partial(run_program, "git", "-c", "user.name=t", "-c", "user.email=t@example.com", cwd=source, env=isolated)
    git("init")
    git("add", ".")
    git("commit", "-m", "Sources")
    return f"git+{source.as_uri()}"


def install(kind, source, folder, *options):
    """Gives the folder that it is installed in."""
    site = folder / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    wanted = distribution(kind, source, folder / "dist")
    run_program(sys.executable, "-m", "pip", "install", *offline, *options, "--target", site, wanted)
    return site


def contents(site):
    """All but bytecode and pip's notes on where the files came from."""
    files = (path for path in site.rglob("*") if path.is_file() and path.suffix != ".pyc")
    notes = ("RECORD", "direct_url.json")
    return {path.relative_to(site): path.read_bytes() for path in files if path.name not in notes}


@pytest.fixture(scope="module")
def site(source, tmp_path_factory):
    """The installed wheel."""
    return install("wheel", source, tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def installed_sqb(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    where = run_program(sys.executable, "-c", "import airflow_provider_sqb as p; print(p.__file__)", cwd=tmp_path)
    assert str(site) in where.out
    return partial(run_program, site / "bin" / "sqb", cwd=tmp_path)


def test_a_wheel_has_the_starter_and_the_example(site, installed_sqb):
    installed_sqb("init", "mine")
    assert installed_sqb("run", "--project", "mine", "--json").names == {"orders", "daily_revenue"}

    package = site / "airflow_provider_sqb"
    assert (package / "py.typed").exists()
    assert not list(package.rglob("*.duckdb"))
    assert not (site / "example_dags").exists()


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_other_installs_are_the_same_as_a_wheels(kind, source, site, tmp_path):
    assert contents(install(kind, source, tmp_path, "--no-compile")) == contents(site)


@pytest.mark.thorough
@pytest.mark.airflow
def test_the_demo_makes_three_runs_and_leaves_the_users_airflow_alone(installed_sqb, tmp_path, monkeypatch):
    home = tmp_path / "their_airflow"
    home.mkdir()
    monkeypatch.setenv("AIRFLOW_HOME", str(home))
    monkeypatch.setenv("AIRFLOW_CONFIG", str(home / "airflow.cfg"))
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", f"sqlite:///{home}/airflow.db")

    answer = installed_sqb("demo", "--json", "--keep", "kept")

    first, quiet, later = runs = answer.json["runs"]
    for run, models in zip(runs, (CHAIN | OTHERS, set(), CHAIN), strict=True):
        assert {step["name"] for step in run["plan"]["models"]} == models
        ran = {task for task, state in run["tasks"].items() if state != "skipped"}
        assert ran == models | {"plan", "finish"} | ({"audit_every_sale_is_invoiced"} if models else set())
    assert first["rows"] == [["2026-06-01", 2, "117.00"], ["2026-06-02", 2, "42.00"], ["2026-06-03", 1, "72.00"]]
    assert quiet["rows"] == first["rows"]
    assert later["rows"] == [*first["rows"], ["2026-06-04", 2, "78.00"]]
    assert installed_sqb("plan", "--json", "--project", "kept/dags/shop").names == set()
    report = (tmp_path / "kept/dags/shop/reports/forecast.md").read_text().splitlines()
    assert report == [f"- 2026-06-{day:02}: 72.00" for day in (5, 6, 7, 9, 10, 11)]
    assert not list(home.iterdir())
