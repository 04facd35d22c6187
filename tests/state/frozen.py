"""Projects with their warehouses and state, as a release left them. A folder `format_N` holds one release's.

A release with a new format adds a folder: copy the last one's `project` and `dev`, then

    PYTHONPATH=CHECKOUT:tests python -P -m state.frozen tests/state/format_N

where CHECKOUT holds the release's commit. `made_by.json` then names that commit and the libraries that were used.
So that it runs against any release, this module uses little more than the public names of the package.
"""

import json
import lzma
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import duckdb
import psycopg
import sqlglot

import airflow_provider_sqb
from airflow_provider_sqb import Listener, Request, Restatement, SqbError, Workspace
from airflow_provider_sqb.state.store import Store
from support import postgres

KINDS = ("duckdb", "sqlite", "postgres")
"""Where state is. Beside SQLite, the warehouse is DuckDB."""
FILES = {"duckdb": ["warehouse.duckdb"], "sqlite": ["warehouse.duckdb", "state.db"], "postgres": []}
# On PostgreSQL a table's snapshot is of its transaction ids, which a restore changes. A view's is of its values.
SOURCES = """
create schema raw;
create table raw.landed (day date, shopper integer, pages integer);
create view raw.visits as select * from raw.landed;
create table raw.payments (id integer, amount integer, changed timestamp);
create table raw.levels (shopper integer, level integer);
insert into raw.landed values ('2026-03-01', 1, 2), ('2026-03-02', 1, 3), ('2026-03-02', 2, 4), ('2026-03-03', 2, 8);
insert into raw.payments values (1, 11, '2026-03-01 09:00'), (2, 21, '2026-03-03 09:00');
insert into raw.levels values (1, 1), (2, 2);
"""


@dataclass(frozen=True)
class Copy:
    root: Path
    kind: str
    url: str | None

    @property
    def state(self):
        return "state.db" if self.kind == "sqlite" else None

    def workspace(self, **options):
        return Workspace(self.root, url=self.url, state=self.state, **options)

    def attempt(self, request=None, listener=None, **options):
        workspace = self.workspace(**options)
        return workspace.run(workspace.prepare(request), threads=1, listener=listener)

    def run(self, request=None, listener=None, **options):
        result = self.attempt(request, listener, **options)
        assert not result.errors, result.errors

    def rows(self, query):
        return self.workspace().query(query)[1]

    def overlay(self, folder):
        shutil.copytree(folder, self.root, dirs_exist_ok=True)

    def edit(self, path, old, new):
        file = self.root / path
        file.write_text(file.read_text().replace(old, new))


def thaw(folder, kind, root, url=None):
    """Unpacks a frozen project, with its warehouse and state."""
    copy = Copy(root, kind, url)
    copy.overlay(folder / "project")
    for name in FILES[kind]:
        (root / name).write_bytes(lzma.decompress((folder / f"{kind}.{name}.xz").read_bytes()))
    if url:
        with psycopg.connect(url) as connection:
            connection.execute(lzma.decompress((folder / "postgres.sql.xz").read_bytes()))
    return copy


def freeze(folder, kind, root, url=None):
    """Takes the folder's project through its history, and packs the warehouse and state that this leaves."""
    copy = Copy(root, kind, url)
    _live(copy, folder)
    contents = {name: (root / name).read_bytes() for name in FILES[kind]}
    if url:
        dump = subprocess.check_output([postgres.find_binaries() / "pg_dump", "--inserts", "--no-owner", url])
        contents["sql"] = b"".join(line for line in dump.splitlines(keepends=True) if not line.startswith(b"\\"))
    for name, content in contents.items():
        (folder / f"{kind}.{name}.xz").write_bytes(lzma.compress(content))


def _live(copy, folder):
    copy.overlay(folder / "project")
    copy.rows(SOURCES)
    _build_under_a_former_name(copy)
    copy.overlay(folder / "project")
    for target in ("virtual", "unsettled"):
        copy.run(target=target)

    copy.rows("insert into raw.landed values ('2026-03-03', 3, 5)")
    copy.rows("insert into raw.payments values (3, 31, '2026-03-04 09:00')")
    for target in ("default", "restating", "rebuilding"):
        copy.run(target=target)
    _stop_a_backfill(copy)
    _stop_a_rebuild(copy)
    _fail_to_record(copy)

    copy.overlay(folder / "dev")
    copy.run(environment="dev")
    copy.run(target="virtual")  # The next run retires this version of `busy`.
    copy.overlay(folder / "project")
    copy.run(target="virtual")

    copy.edit("sqb.toml", 'name = "frozen"', 'name = "neighbour"')
    copy.run(Request(select=("+shoppers",)), schema="neighbour")


def _build_under_a_former_name(copy):
    """The next run then renames `by_day`, and keeps the history of `rolling` from an edit."""
    for file in copy.root.rglob("*"):
        if file.suffix in (".sql", ".jinja", ".py", ".yml"):
            earlier = file.read_text().replace("daily", "by_day").replace("migrate_from by_day,", "")
            file.write_text(earlier.replace("sum(b.pages)", "sum(b.pages + 0)"))
    (copy.root / "models/daily.sql").rename(copy.root / "models/by_day.sql")
    copy.run()
    (copy.root / "models/by_day.sql").unlink()


class _Interrupt(Listener):
    def batch(self, step, done, total):
        raise KeyboardInterrupt


def _stop_a_backfill(copy):
    """Leaves one restatement with a batch done, and another that no run has begun."""
    copy.rows("update restating.daily set pages = 0; update restating.payments set net = 0")
    days = Restatement(models=("daily",), partitions="2026-03-01..2026-03-03")
    with suppress(KeyboardInterrupt):
        copy.run(Request(restate=days), _Interrupt(), target="restating")
    payments = Restatement(models=("payments",), start="2026-03-01", end="2026-03-04")
    copy.workspace(target="restating").prepare(Request(restate=payments))


def _stop_a_rebuild(copy):
    copy.rows("update rebuilding.daily set pages = 0")
    with suppress(KeyboardInterrupt):
        copy.run(Request(select=("daily",), force=True, full_refresh=True), _Interrupt(), target="rebuilding")


def _fail_to_record(copy):
    """Where state is outside the warehouse, the rows land and their intents stay unsettled."""
    append = Store.append

    def append_but_builds(store, node_state, *records):
        if records[0].kind == "build":
            raise SqbError("The worker died.")
        append(store, node_state, *records)

    with mock.patch.object(Store, "append", append_but_builds):
        assert copy.attempt(target="unsettled").errors


def _describe_release():
    checkout = Path(airflow_provider_sqb.__file__).parent
    edits = subprocess.check_output(["git", "status", "--porcelain", "."], cwd=checkout, text=True)
    assert not edits, f"The package differs from its commit:\n{edits}"
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=checkout, text=True).strip()
    return {"commit": commit, "duckdb": duckdb.__version__, "sqlglot": sqlglot.__version__}


def main(folder):
    release = _describe_release()
    with tempfile.TemporaryDirectory() as scratch, postgres.server(postgres.find_binaries()) as server:
        for kind in KINDS:
            freeze(folder, kind, Path(scratch, kind), server if kind == "postgres" else None)
    (folder / "made_by.json").write_text(json.dumps(release, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
