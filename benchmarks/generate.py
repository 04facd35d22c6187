"""Writes a synthetic project: ten layers, in which each model joins two models of the layer before.

python benchmarks/generate.py OUT --models 1000
"""

import argparse
import random
from pathlib import Path

LAYERS = 10
COLUMNS = 10
SOURCES = 10
CONFIG = 'name = "bench"\n\n[targets.default]\nurl = "duckdb:///warehouse.duckdb"\n'


def generate(root: Path, models: int) -> None:
    """The same count always gives the same files."""
    chance, width = random.Random(0), -(-models // LAYERS)
    root.mkdir(parents=True, exist_ok=True)
    (root / "sqb.toml").write_text(CONFIG)
    for number in range(models):
        layer, index = divmod(number, width)
        path = root / "models" / f"layer_{layer}" / f"m_{layer}_{index}.sql"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_joined(layer, index, width, chance) if layer else _staging(index))


def _staging(index: int) -> str:
    columns = ",\n".join(f"  v{column} + {index} as v{column}" for column in range(COLUMNS))
    return f"select\n  id,\n{columns}\nfrom raw.source_{index % SOURCES}\nwhere id >= 0\n"


def _joined(layer: int, index: int, width: int, chance: random.Random) -> str:
    left, right = (f"m_{layer - 1}_{each % width}" for each in (index, index + chance.randrange(1, 9)))
    totals = ", ".join(f"max(v{column}) as v{column}" for column in range(COLUMNS))
    columns = ",\n".join(
        f"  case when l.v{column} > {chance.randrange(9999)} then l.v{column} else r.v{column} end as v{column}"
        for column in range(COLUMNS)
    )
    return (
        f"with r as (\n  select id, {totals} from {right} group by id\n)\n"
        f"select\n  l.id,\n{columns}\nfrom {left} as l\nleft join r on l.id = r.id\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--models", type=int, default=1000)
    arguments = parser.parse_args()
    generate(arguments.out, arguments.models)
