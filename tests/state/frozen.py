"""Projects with their warehouses and state, as a release left them. A folder `format_N` is never changed afterwards.

A release with a new format adds one: copy the last folder's `project` and `dev`, then

    PYTHONPATH=tests python -m state.frozen tests/state/format_N
"""

import lzma
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg

from airflow_provider_sqb import Listener, Request, Restatement, Workspace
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

    def workspace(self, **options):
        return Workspace(self.root, url=self.url, state="state.db" if self.kind == "sqlite" else None, **options)

    def run(self, request=None, listener=None, **options):
        workspace = self.workspace(**options)
        with workspace.connected():
            result = workspace.run(workspace.prepare(request), threads=1, listener=listener)
        assert not result.errors, result.errors

    def rows(self, query):
        return self.workspace().query(query)[1]

    def overlay(self, folder):
        shutil.copytree(folder, self.root, dirs_exist_ok=True)


def thaw(folder, kind, root, url=None):
    copy = Copy(root, kind, url)
    copy.overlay(folder / "project")
    for name in FILES[kind]:
        (root / name).write_bytes(lzma.decompress((folder / f"{kind}.{name}.xz").read_bytes()))
    if url:
        with psycopg.connect(url) as connection:
            connection.execute(lzma.decompress((folder / "postgres.sql.xz").read_bytes()))
    return copy


def freeze(folder, kind, root, url=None):
    copy = Copy(root, kind, url)
    _live(copy, folder)
    contents = {name: (root / name).read_bytes() for name in FILES[kind]}
    if url:
        dump = subprocess.check_output([postgres.find_binaries() / "pg_dump", "--inserts", "--no-owner", url])
        contents["sql"] = b"".join(line for line in dump.splitlines(keepends=True) if not line.startswith(b"\\"))
    for name, content in contents.items():
        (folder / f"{kind}.{name}.xz").write_bytes(lzma.compress(content))


class _Interrupt(Listener):
    def batch(self, step, done, total):
        raise KeyboardInterrupt


def _live(copy, folder):
    """A rename, an edit that keeps history, late rows, a backfill that stops half-way, and an environment."""
    copy.overlay(folder / "project")
    copy.rows(SOURCES)
    for file in (file for file in copy.root.rglob("*") if file.suffix in (".sql", ".jinja", ".py", ".yml")):
        earlier = file.read_text().replace("daily", "by_day").replace("migrate_from by_day,", "")
        file.write_text(earlier.replace("sum(b.pages)", "sum(b.pages + 0)"))
    (copy.root / "models/daily.sql").rename(copy.root / "models/by_day.sql")
    copy.run()
    (copy.root / "models/by_day.sql").unlink()
    copy.overlay(folder / "project")
    copy.run(target="virtual")
    copy.rows("insert into raw.landed values ('2026-03-03', 3, 5)")
    copy.rows("insert into raw.payments values (3, 31, '2026-03-04 09:00')")
    for target in ("default", "virtual", "owing"):
        copy.run(target=target)
    copy.rows("update owing.daily set pages = 0")
    with suppress(KeyboardInterrupt):
        days = Restatement(models=("daily",), partitions="2026-03-01..2026-03-03")
        copy.run(Request(restate=days), _Interrupt(), target="owing")
    copy.overlay(folder / "dev")
    copy.run(environment="dev")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, postgres.server(postgres.find_binaries()) as server:
        for each in KINDS:
            freeze(Path(sys.argv[1]), each, Path(scratch, each), server if each == "postgres" else None)
