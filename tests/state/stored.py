"""Direct access to the state of a thawed project."""

import sqlite3
from contextlib import closing
from pathlib import Path

from airflow_provider_sqb.state.backend import open_backend
from airflow_provider_sqb.state.migration.migrate import migrate
from airflow_provider_sqb.warehouses.registry import open_url

FORMAT_1 = Path(__file__).parent / "format_1"
DAILY = [("2026-03-01", 2), ("2026-03-02", 7), ("2026-03-03", 13)]
LATE_ROW = "insert into raw.landed values ('2026-03-02', 3, 10)"


def in_state(copy, sql):
    if copy.kind != "sqlite":
        return copy.rows(sql)
    with closing(sqlite3.connect(copy.root / "state.db")) as db, db:
        return db.execute(sql.replace("_sqb.", "")).fetchall()


def read_version(copy):
    [(version,)] = in_state(copy, "select version from _sqb.format")
    return version


def read_tables(copy):
    """Returns the rows of every table of state."""
    query = "select table_name from information_schema.tables where table_schema = '_sqb'"
    if copy.kind == "sqlite":
        query = "select name from sqlite_master where type = 'table'"
    return {name: in_state(copy, f"select * from _sqb.{name} order by 1") for (name,) in in_state(copy, query)}


def read_daily(copy, schema):
    return copy.rows(f"select cast(day as text), pages from {schema}.daily order by day")


def open_copy(copy):
    return open_backend(open_url(copy.url or "duckdb:///warehouse.duckdb", copy.root), copy.state)


def migrate_copy(copy):
    migrate(open_copy(copy).states)


def plan_work(copy, **options):
    """Returns the parts of a plan that are not empty."""
    plan = copy.workspace(**options).plan()
    parts = ("models", "audits", "metrics", "metadata_only", "removed", "views")
    return {part: getattr(plan, part) for part in parts if getattr(plan, part)}
