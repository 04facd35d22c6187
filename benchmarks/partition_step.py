"""Times the step for one restated day against a full rebuild, on a throwaway PostgreSQL server.

    python benchmarks/partition_step.py [--rows 10000000] [--steps 5]

The source has 365 days and an index on the day. Exits 1 if the median step takes over a twentieth of the rebuild.
"""

import argparse
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psycopg

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from airflow_provider_sqb import Request, Workspace
from airflow_provider_sqb.plan.request import Restatement
from support import postgres

FIRST, DAYS = date(2025, 1, 1), 365
LEAST_RATIO = 20
MODEL = """
MODEL (materialized incremental, incremental_strategy delete_insert, grain day, partition_column day);
select day, shopper, count(*) as visits, sum(pages) as pages from raw.visits group by day, shopper
"""


class Timing(NamedTuple):
    plan: float
    step: float
    rows: int | None


def main() -> int:
    options = parse_arguments()
    binaries = postgres.find_binaries() or sys.exit(postgres.MISSING)
    with postgres.server(binaries) as url, tempfile.TemporaryDirectory(prefix="sqb-step-") as folder:
        load(url, options.rows)
        root = write_project(Path(folder), url)
        show("first build", timed(root, Request()))
        full = timed(root, Request(full_refresh=True))
        show("full rebuild", full)
        execute(url, "vacuum analyze analytics.daily")
        days = [restate(root, FIRST + timedelta(DAYS * n // options.steps)) for n in range(options.steps)]
    step, plan = median(day.step for day in days), median(day.plan for day in days)
    print(f"\nMedian day: plan {plan:.3f} s, step {step:.3f} s, which is 1/{full.step / step:.0f} of the rebuild")
    return int(step * LEAST_RATIO > full.step)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--steps", type=int, default=5, help="days to restate, one at a time")
    return parser.parse_args()


def execute(url: str, *statements: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def load(url: str, rows: int) -> None:
    """Rows lie in the order of their days, as in a table that is loaded daily."""
    execute(
        url,
        "create schema raw",
        f"create table raw.visits as select date '{FIRST}' + cast(n * {DAYS} / {rows} as integer) as day,"
        " cast(n * 7919 % 5000 as integer) as shopper, cast(n % 17 as integer) as pages"
        f" from generate_series(cast(0 as bigint), {rows - 1}) as g(n)",
        "create index on raw.visits (day)",
        "vacuum analyze raw.visits",
    )


def write_project(root: Path, url: str) -> Path:
    (root / "models").mkdir()
    (root / "models" / "daily.sql").write_text(MODEL)
    (root / "sqb.toml").write_text(f'[targets.default]\nurl = "{url}"\nschema = "analytics"\n')
    return root


def restate(root: Path, day: date) -> Timing:
    timing = timed(root, Workspace(root).restating(Restatement(models=("daily",), partitions=str(day))))
    show(str(day), timing)
    return timing


def timed(root: Path, request: Request) -> Timing:
    workspace, began = Workspace(root), time.perf_counter()
    plan = workspace.prepare(request)
    planning = time.perf_counter() - began
    (outcome,) = workspace.run(plan).outcomes
    if outcome.status != "built":
        sys.exit(f"The step was not built: {outcome.error or outcome.status}")
    return Timing(planning, outcome.seconds, outcome.rows)


def show(label: str, timing: Timing) -> None:
    print(f"{label:<14}plan {timing.plan:>7.3f} s   step {timing.step:>7.3f} s   {timing.rows} rows", flush=True)


if __name__ == "__main__":
    sys.exit(main())
