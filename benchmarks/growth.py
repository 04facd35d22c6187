"""Measures how a run's cost grows with its batches, and with the ranges of partitions that it writes.

    python benchmarks/growth.py [--batches 100] [--hours 9600]

It runs on DuckDB. Exits 1 if ten times the batches cost over 13 times the CPU, or if writing every other hour takes
over five times the CPU of a full refresh.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from airflow_provider_sqb import Request, Workspace

MOST_GROWTH = 13
MOST_SCATTERED_SHARE = 5
CONFIG = '[targets.default]\nurl = "duckdb:///warehouse.duckdb"\nschema = "analytics"\n'
MODEL = """
MODEL (materialized incremental, incremental_strategy delete_insert, grain hour, partition_column hour{settings});
select date_trunc('hour', seen_at) as hour, sum(pages) as pages from raw.visits group by 1
"""
SOURCE = """
create schema raw;
create table raw.visits as
select timestamp '2020-01-01' + to_hours(n // 10) as seen_at, 1 as pages from range({hours} * 10) numbers(n)
"""


def main() -> int:
    """Prints the measurements, and returns 1 if an aim is missed."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batches", type=int, default=100, help="the smaller number of batches")
    parser.add_argument("--hours", type=int, default=9600)
    options = parser.parse_args()

    measure_batches(2)  # Loads the modules.
    few = measure_batches(options.batches)
    many = measure_batches(options.batches * 10)
    print(f"{options.batches} batches: {few:.2f} s of CPU. Ten times as many: {many:.2f} s, {many / few:.1f} times")
    scattered, full = measure_ranges(options.hours)
    print(f"Every other hour of {options.hours}: {scattered:.2f} s of CPU. A full refresh: {full:.2f} s")
    return int(many > few * MOST_GROWTH or scattered > full * MOST_SCATTERED_SHARE)


def measure_batches(batches: int) -> float:
    """Returns the cost of a first build that writes one hour a batch."""
    with tempfile.TemporaryDirectory(prefix="sqb-growth-") as folder:
        root = write_project(Path(folder), batches, ", batch_size 1")
        return measure_run(root, Request())


def measure_ranges(hours: int) -> tuple[float, float]:
    """Returns the cost of a run after every other hour has changed, and that of a full refresh."""
    with tempfile.TemporaryDirectory(prefix="sqb-growth-") as folder:
        root = write_project(Path(folder), hours, "")
        measure_run(root, Request())
        execute(root, "update raw.visits set pages = 2 where hour(seen_at) % 2 = 0")
        return measure_run(root, Request()), measure_run(root, Request(full_refresh=True))


def write_project(root: Path, hours: int, settings: str) -> Path:
    """Writes a project of one hourly model, and its source."""
    (root / "models").mkdir()
    (root / "models" / "hourly.sql").write_text(MODEL.format(settings=settings))
    (root / "sqb.toml").write_text(CONFIG)
    execute(root, SOURCE.format(hours=hours))
    return root


def execute(root: Path, statements: str) -> None:
    """Runs statements in the project's warehouse."""
    with duckdb.connect(root / "warehouse.duckdb") as connection:
        connection.execute(statements)


def measure_run(root: Path, request: Request) -> float:
    """Plans and runs a request, and returns the seconds of CPU that it took."""
    began = time.process_time()
    workspace = Workspace(root)
    with workspace.connected():
        result = workspace.run(workspace.prepare(request))
    if result.errors:
        sys.exit(str(result.errors[0]))
    return time.process_time() - began


if __name__ == "__main__":
    sys.exit(main())
