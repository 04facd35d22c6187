"""Plays many random histories on DuckDB. Prints the misses, and the share of rebuilds avoided.

    python benchmarks/random_projects.py [--family partitions] [--seeds 0:5000] [--processes 2] [--log FILE]

Each result is appended to the log, and seeds already there are not played again. So the same command resumes, and
a range over several earlier ones adds them up. Start a new log for another family, or when the product or the
generator changes.
`--show` prints histories in place of playing them. Exits 1 if there is a miss.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from properties.families import FAMILIES
from properties.play import MissError
from properties.shrink import report

MEMORY = Path("/dev/shm")
CAUSES = {"edits": "edits only", "data": "changed data"}


def main() -> int:
    options = parse_arguments()
    if options.show:
        for seed in options.seeds:
            print(f"Seed {seed}", *FAMILIES[options.family].history(seed), "", sep="\n")
        return 0
    results = {result["seed"]: result for result in logged(options.log) if result["seed"] in options.seeds}
    for result in examples([seed for seed in options.seeds if seed not in results], options):
        results[result["seed"]] = result
        record(result, options.log)
        if len(results) % 100 == 0:
            print(f"{len(results)} of {len(options.seeds)}", file=sys.stderr)
    summarise(list(results.values()))
    return int(any(result["miss"] for result in results.values()))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--family", choices=FAMILIES, default="columns", help="the kind of history")
    parser.add_argument("--seeds", type=seed_range, default="0:300", help="one seed, or FIRST:END without END itself")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--log", type=Path, help="results, one JSON object a line")
    parser.add_argument("--shrink", type=float, default=20, metavar="SECONDS", help="to spend on each miss")
    parser.add_argument("--show", action="store_true")
    return parser.parse_args()


def seed_range(text: str) -> range:
    first, _, end = text.partition(":")
    return range(int(first), int(end) if end else int(first) + 1)


def logged(log: Path | None) -> list[dict]:
    return [json.loads(line) for line in log.read_text().splitlines()] if log and log.exists() else []


def record(result: dict, log: Path | None) -> None:
    if result["miss"]:
        print(result["report"], end="\n\n", flush=True)
    if log:
        with log.open("a") as file:
            file.write(json.dumps(result) + "\n")


def examples(seeds: list[int], options: argparse.Namespace) -> Iterator[dict]:
    with tempfile.TemporaryDirectory(prefix="sqb-random-", dir=MEMORY if MEMORY.is_dir() else None) as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        with multiprocessing.get_context("spawn").Pool(options.processes, forget_absent_modules) as pool:
            yield from pool.imap_unordered(partial(example, options.family, Path(folder), options.shrink), seeds)


def forget_absent_modules() -> None:
    """DuckDB's client looks for these again for every bound parameter."""
    for name in ("pandas", "numpy", "pyarrow"):
        if not find_spec(name):
            sys.modules[name] = None


def example(family: str, folder: Path, shrink: float, seed: int) -> dict:
    history, play = FAMILIES[family]
    began, events = time.process_time(), history(seed)
    try:
        return {"seed": seed, "miss": None, "counts": dict(play(events, folder)), "cpu": time.process_time() - began}
    except MissError as miss:
        result = {"seed": seed, "miss": miss.kind, "counts": {}, "cpu": time.process_time() - began}
        return result | {"report": report(seed, events, miss, folder, shrink, play)}
    except Exception as error:
        error.add_note(f"The seed was {seed}.")
        raise


def summarise(results: list[dict]) -> None:
    counts = sum((Counter(result["counts"]) for result in results), Counter())
    for label in sorted(label for label in counts if label.partition(":")[0] not in (*CAUSES, "partitions")):
        print(f"{counts[label]:>8}  {label}")
    (print_partitions if counts["partitions: whole"] else print_tables)(counts)
    print_misses(results)


def print_partitions(counts: Counter) -> None:
    whole, written, needed = (counts[f"partitions: {label}"] for label in ("whole", "written", "needed"))
    print("\nPartitions with rows, in the steps of whole runs but for first builds. `needed` came out different.")
    print(f"{'whole':>10}{'written':>10}{'needed':>10}{'avoided':>10}")
    print(f"{whole:>10}{written:>10}{needed:>10}{1 - written / whole:>10.1%}")


def print_tables(counts: Counter) -> None:
    print("\nTables, in whole runs that follow a whole run. `needed` were edited or came out different.")
    print(f"{'after':<14}{'downstream':>12}{'rebuilt':>10}{'needed':>10}{'avoided':>10}")
    for label, causes in [*((label, [cause]) for cause, label in CAUSES.items()), ("any change", list(CAUSES))]:
        every, rebuilt, needed = (sum(counts[f"{c}: {k}"] for c in causes) for k in ("downstream", "rebuilt", "needed"))
        print(f"{label:<14}{every:>12}{rebuilt:>10}{needed:>10}{1 - rebuilt / every if every else 0:>10.1%}")


def print_misses(results: list[dict]) -> None:
    misses = sorted((result["seed"], result["miss"]) for result in results if result["miss"])
    cpu = sum(result["cpu"] for result in results) / max(1, len(results))
    print(f"\n{len(results)} examples, {cpu:.2f} s of CPU each, {len(misses)} misses")
    for seed, kind in misses:
        print(f"  seed {seed}: {kind}")


if __name__ == "__main__":
    sys.exit(main())
