"""Times a model's task against an empty task, and a run with nothing to do, on a real scheduler.

    python benchmarks/airflow_runs.py [--models 100 1000 10000] [--quiet-models 1000]

It starts PostgreSQL, Airflow's API server, its DAG processor and its scheduler with LocalExecutor, on 127.0.0.1.
A task's time is the duration that Airflow records, which includes its parse of the DAG file. The tasks run one at a
time, and each builds a table in DuckDB. Exits 1 if a median misses its target.
"""

import argparse
import os
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psycopg

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.append(str(TESTS))

from generate import generate  # noqa: E402

from airflow_provider_sqb import Workspace  # noqa: E402
from support import postgres  # noqa: E402
from support.cluster import Cluster, DagRun, running  # noqa: E402

MOST_OVER_EMPTY = 1.3
MOST_FOR_QUIET = 15.0
QUIET_RUNS = 3
TIMED = "+m_2_0 +m_1_1"
"""A few models of the first layers, which every size has."""
SETTINGS = {
    "scheduler__scheduler_idle_sleep_time": 1,  # These two are Airflow's defaults, which the tests shorten.
    "dag_processor__bundle_refresh_check_interval": 5,
    "workers__execution_api_timeout": 120,  # Skipping 10,000 tasks can take longer than the default allows.
}
PREAMBLE = """
import time
from airflow.sdk import DAG, BaseOperator

def note(context):  # A task's process is a fork, so its clock starts at nought.
    with open(f"{__file__}.cpu", "a") as file:
        print(context["ti"].task_id, time.process_time(), file=file)

ARGUMENTS = {"max_active_tasks": 1, "default_args": {"on_success_callback": note}}
"""
EMPTY = """
class Nothing(BaseOperator):  # The scheduler would give EmptyOperator no process.
    def execute(self, context): ...

with DAG({dag_id!r}, **ARGUMENTS):
    for number in range(9):
        Nothing(task_id=f"empty_{{number}}")
"""
OURS = """
from airflow_provider_sqb import SqbDag

dag = SqbDag({dag_id!r}, project_dir={project!r}, **ARGUMENTS)
"""


class Timing(NamedTuple):
    tasks: int
    wall: float
    cpu: float


def main() -> int:
    options = parse_arguments()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # The first task of each kind then compiles for the rest.
    os.environ |= {"DO_NOT_TRACK": "1", "OPENLINEAGE_DISABLED": "true"}
    binaries = postgres.find_binaries() or sys.exit(postgres.MISSING)
    with tempfile.TemporaryDirectory(prefix="sqb-runs-") as folder, postgres.server(binaries) as url:
        deepen_stack(url)
        projects = {models: baked(Path(folder), models) for models in {*options.models, options.quiet_models}}
        with running(Path(folder, "airflow"), url, **SETTINGS) as cluster:
            empty = time_tasks(cluster, deploy(cluster, "empty", EMPTY))
            tasks, quiet = {}, []
            for models, project in sorted(projects.items()):
                dag_id = deploy(cluster, f"models_{models}", OURS, project=str(project))
                if models in options.models:
                    tasks[models] = time_tasks(cluster, dag_id, select=TIMED)
                if models == options.quiet_models:
                    quiet = time_quiet_runs(cluster, dag_id, project)
    show(empty, tasks, options.quiet_models, quiet)
    slow = any(timing.wall - empty.wall > MOST_OVER_EMPTY for timing in tasks.values())
    return int(slow or median(quiet) > MOST_FOR_QUIET)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", type=int, nargs="+", default=[100, 1000, 10_000], help="sizes to time a task in")
    parser.add_argument("--quiet-models", type=int, default=1000, help="the size to time a quiet run in")
    return parser.parse_args()


def deepen_stack(url: str) -> None:
    """Airflow names all of a DAG's assets in one statement, which at 10,000 overflows the default of 2 MB."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("alter role all set max_stack_depth = '7MB'")


def baked(folder: Path, models: int) -> Path:
    root = folder / f"project_{models}"
    generate(root, models)
    Workspace(root).compile()
    return root


def deploy(cluster: Cluster, dag_id: str, body: str, **values: str) -> str:
    draft = cluster.dags / f"{dag_id}.tmp"  # The DAG processor is watching.
    draft.write_text(PREAMBLE + body.format(dag_id=dag_id, **values))
    draft.rename(draft.with_suffix(".py"))
    return dag_id


def succeeded(cluster: Cluster, dag_id: str, **conf: str) -> DagRun:
    print(f"Running {dag_id}", file=sys.stderr)
    run = cluster.trigger(dag_id, **conf)
    if run.wait() != "success":
        sys.exit(f"{dag_id} failed.\n{run.log()[-5000:]}")
    return run


def ended_well(run: DagRun) -> dict[str, float]:
    """The duration of each task that succeeded."""
    listed = run.cluster.api("GET", f"/dags/{run.dag_id}/dagRuns/{run.run_id}/taskInstances?state=success")
    return {task["task_id"]: task["duration"] for task in listed["task_instances"]}


def time_tasks(cluster: Cluster, dag_id: str, **conf: str) -> Timing:
    wall = ended_well(succeeded(cluster, dag_id, **conf))
    names = wall.keys() - {"plan", "finish"}
    notes = map(str.split, (cluster.dags / f"{dag_id}.py.cpu").read_text().splitlines())
    cpu = median(float(seconds) for name, seconds in notes if name in names)
    return Timing(len(names), median(wall[name] for name in names), cpu)


def time_quiet_runs(cluster: Cluster, dag_id: str, project: Path) -> list[float]:
    """From when each was queued until it ended."""
    workspace, seconds = Workspace(project), []
    if errors := workspace.run(workspace.prepare()).errors:
        raise errors[0]
    for _ in range(QUIET_RUNS):
        run = succeeded(cluster, dag_id)
        if (ran := ended_well(run).keys()) != {"plan", "finish"}:
            sys.exit(f"The run was not quiet: {', '.join(ran)} ran.")
        found = cluster.api("GET", f"/dags/{dag_id}/dagRuns/{run.run_id}")
        queued, ended = (datetime.fromisoformat(found[key]) for key in ("queued_at", "end_date"))
        seconds.append((ended - queued).total_seconds())
    return seconds


def show(empty: Timing, tasks: dict[int, Timing], quiet_models: int, quiet: list[float]) -> None:
    print(f"| One task | Median of | Seconds | Over an empty task (at most {MOST_OVER_EMPTY}) | CPU seconds |")
    print("|---|---|---|---|---|")
    print(f"| Empty, in a DAG of its own | {empty.tasks} | {empty.wall:.2f} | | {empty.cpu:.2f} |")
    for models, (count, wall, cpu) in tasks.items():
        print(f"| A model of {models:,} | {count} | {wall:.2f} | {wall - empty.wall:.2f} | {cpu:.2f} |")
    print(f"\n| Quiet run | Median of | Seconds (at most {MOST_FOR_QUIET:g}) | Range |\n|---|---|---|---|")
    print(f"| {quiet_models:,} models | {len(quiet)} | {median(quiet):.1f} | {min(quiet):.1f} to {max(quiet):.1f} |")


if __name__ == "__main__":
    sys.exit(main())
