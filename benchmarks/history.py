"""Planning after many recorded runs, against planning after one."""

from pathlib import Path

from generate import reached
from layouts import WAREHOUSE
from measure import BenchmarkError, medians
from report import at_most, figure, judge, table
from sqlalchemy import NullPool, create_engine
from workload import EDIT, QUIET, Project, expect_planned

from airflow_provider_sqb import Request, Workspace

MODELS = 4
ROUNDS = 15
NOISE = 1.1  # Two timings of the same work differ by about this much.


def compare(folder: Path, runs: int) -> bool:
    young, old = _after(folder / "young", 1), _after(folder / "old", runs)
    results = {QUIET: medians({"young": young.plan, "old": old.plan}, ROUNDS)}
    expect_planned(old.root, set())
    results[EDIT] = medians({"young": young.plan_edit, "old": old.plan_edit}, ROUNDS)
    expect_planned(old.root, reached(MODELS))
    rows = [(work, *map(figure, pair.values())) for work, pair in results.items()]
    table((f"{MODELS} models", "After one run", f"After {runs:,} runs"), rows)
    growth = {work: pair["old"].seconds / pair["young"].seconds for work, pair in results.items()}
    return judge([at_most(work, "growth of time", found, NOISE) for work, found in growth.items()])


def _after(root: Path, runs: int) -> Project:
    """Every run follows an edit. They share this process and an open database, to save the start-up of each."""
    project = Project(root, "sqb", MODELS)
    with create_engine(f"duckdb:///{root / WAREHOUSE}", poolclass=NullPool).connect():
        for number in range(1, runs + 1):
            project.edit()
            workspace = Workspace(root)
            outcomes = workspace.run(workspace.prepare(Request())).outcomes
            if {outcome.status for outcome in outcomes} != {"built"}:
                raise BenchmarkError(f"Run {number} did not build its models: {outcomes}")
    return project
