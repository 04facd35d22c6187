"""Marks each statement with its transaction's tag, so that a dead worker's can be found and stopped."""

from typing import Any

from sqlalchemy import Connection, Engine, event

from airflow_provider_sqb.warehouses.transaction import Transaction

_TAG = "sqb_tag"


def comment(tag: str) -> str:
    return f"-- sqb {tag}"


def tag_statements(engine: Engine) -> None:
    if not event.contains(engine, "before_cursor_execute", _tagged):
        event.listen(engine, "before_cursor_execute", _tagged, retval=True)


def note_tag(tx: Transaction) -> None:
    tx.connection.info[_TAG] = tx.tag


def _tagged(connection: Connection, cursor: Any, statement: str, parameters: Any, *_: Any) -> tuple[str, Any]:
    """At the end, so that the lines in an error are still the query's. Snowflake would strip one at the start."""
    tag = connection.info.get(_TAG)
    return f"{statement}\n{comment(tag)}" if tag else statement, parameters
