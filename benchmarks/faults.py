"""Plays faults into live runs on DuckDB and PostgreSQL, and prints what they left as Markdown.

    python benchmarks/faults.py [--faults 500] [--first 0] [--log FILE]

A round is ten faults on one new warehouse, and its number is its seed. Each round is appended to the log, and those
already there are not played again, so the same command resumes. Exits 1 if any fault did damage.
"""

import argparse
import gc
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from faults.play import FAULTS, WORKS, durable_server, play
from faults.world import Setup

MEMORY = Path("/dev/shm")
ROUND = 10
PLACES = [
    ("DuckDB", None),
    ("PostgreSQL", None),
    ("DuckDB", "SQLite"),
    ("PostgreSQL", "PostgreSQL"),
    ("PostgreSQL", None),
    ("DuckDB", "PostgreSQL"),
    ("PostgreSQL", "SQLite"),
    ("DuckDB", None),
    ("PostgreSQL", None),
]
"""Of the warehouse and its state. Their number is odd, so that each has a virtual prod every other time."""


def main() -> int:
    gc.set_threshold(200_000)  # as the `sqb` program does
    options = parse_arguments()
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    trials = [trial for line in lines for trial in json.loads(line)]
    for played in rounds(trials, options):
        trials += played
        print(f"round {played[0]['round']}: {played[-1]['damage'] or 'no damage'}", file=sys.stderr, flush=True)
        if options.log:
            with options.log.open("a") as file:
                file.write(json.dumps(played) + "\n")
    summarise(trials)
    return int(any(trial["damage"] for trial in trials))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=500, help="how many must hit a live run")
    parser.add_argument("--first", type=int, default=0, help="the number of the first round")
    parser.add_argument("--log", type=Path, help="results, one round a line")
    return parser.parse_args()


def rounds(earlier: list[dict], options: argparse.Namespace) -> Iterator[list[dict]]:
    left = options.faults - sum(bool(trial["place"]) for trial in earlier)
    seed = max((trial["round"] + 1 for trial in earlier), default=options.first)
    with tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as folder, durable_server() as server:
        os.environ["XDG_CACHE_HOME"] = folder
        while left > 0:
            setup = Setup(*PLACES[seed % len(PLACES)], virtual=seed % 2 == 1)
            trials = play(seed, setup, server, min(left, ROUND), folder)
            yield [asdict(trial) | {"round": seed, "setup": str(setup), "virtual": setup.virtual} for trial in trials]
            left, seed = left - sum(bool(trial.place) for trial in trials), seed + 1


def summarise(trials: list[dict]) -> None:
    hits = [trial for trial in trials if trial["place"]]
    columns = [*(("work", work) for work in WORKS), *(("left", left) for left in ("old", "some of each", "new"))]
    row("Fault", "Hits", *(value.capitalize() for _, value in columns), "Damage")
    row("---", *["---:"] * (len(columns) + 2))
    for label, some in [*((fault, [hit for hit in hits if hit["fault"] == fault]) for fault in FAULTS), ("All", hits)]:
        counts = (sum(hit[key] == value for hit in some) for key, value in columns)
        row(label, len(some), *counts, sum(bool(hit["damage"]) for hit in some))
    print()
    for key in ("setup", "place"):
        counted = Counter(hit[key] for hit in hits).most_common()
        print(f"- By {key}: {'; '.join(f'{value}: {count}' for value, count in counted)}.")
    print(f"- With a virtual prod: {sum(hit['virtual'] for hit in hits)}.")
    print(f"- Rivals that ended with exit code 3: {sum(hit['moved'] for hit in hits)}.")
    print(f"- Faults that came too late, and were checked but not counted: {len(trials) - len(hits)}.")
    for trial in trials:
        if trial["damage"]:
            print("\nRound {round} ({setup}), {fault} in a {work}: {damage}".format_map(trial))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    sys.exit(main())
