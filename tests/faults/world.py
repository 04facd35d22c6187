"""A warehouse with its state, its sources and the project's folder."""

from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import duckdb
import psycopg

from faults import project
from faults.project import NAMES, Data, Table
from faults.worker import Command
from support import postgres

PROD, DEV, VERSIONS = "analytics", "analytics__dev", "sqb__analytics"


class Setup(NamedTuple):
    warehouse: str
    state: str | None = None
    """`SQLite` or `PostgreSQL`, if it is outside the warehouse."""
    virtual: bool = False

    @property
    def has_server(self):
        return "PostgreSQL" in (self.warehouse, self.state)

    def __str__(self):
        return f"{self.warehouse}, state in {self.state or 'it'}"


class World:
    def __init__(self, setup, folder, url, state, dice):
        self.setup, self._folder, self._url, self._state = setup, folder, url, state
        self.data, self.code = Data(dice), dict.fromkeys(NAMES, 0)
        self.land(["create schema raw", *self.data.first()])

    def command(self, code=None, folder="ours", **options):
        """Writes the project, by default as it now is."""
        root, virtual = self._folder / folder / "shop", "virtual = true\n" * self.setup.virtual
        config = f'[targets.default]\nurl = "{self._url}"\nschema = "{PROD}"\n{virtual}{project.UNWATCHED}'
        config += '[sources."raw.events"]\nretention = "forever"\n'
        for path, text in (project.files(code or self.code) | {"sqb.toml": config}).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        return Command(root, self._url, self._state, **options)

    def land(self, statements):
        with self._connect() as db:
            db.execute(";".join(statements))

    def read(self, schema=PROD):
        """The models that are there, and the schema and name of every table and view."""
        with self._connect() as db:
            listed = "select table_schema, table_name from information_schema.tables"
            found = db.execute(f"{listed} where table_schema not in ('pg_catalog', 'information_schema')").fetchall()
            there = [name for name in NAMES if (schema, name) in found]
            return {name: Table.of(db.execute(f"select * from {schema}.{name}")) for name in there}, found

    def _connect(self):
        if self.setup.warehouse == "DuckDB":
            return duckdb.connect(self._url.removeprefix("duckdb:///"))
        return psycopg.connect(self._url, autocommit=True)


@contextmanager
def world(setup, folder, server, dice):
    with ExitStack() as stack:
        files = {"DuckDB": f"duckdb:///{folder}/warehouse.duckdb", "SQLite": f"{folder}/state.db", None: None}
        url, state = (
            files[kind] if kind in files else stack.enter_context(postgres.database(server.url))
            for kind in (setup.warehouse, setup.state)
        )
        yield World(setup, folder, url, state, dice)
