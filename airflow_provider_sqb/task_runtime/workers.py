"""Whether the workers that run a DAG's tasks can share a state file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow.configuration import conf

if TYPE_CHECKING:
    from airflow_provider_sqb.operators.base import SqbOperator


def unshared_state(task: SqbOperator) -> str | None:
    """A warning, unless every task of the DAG runs on the scheduler's own machine."""
    if (file := task.workspace.state_file) is None:
        return None
    configured = [name.strip() for name in conf.get("core", "executor").split(",")]
    by_alias = {name.partition(":")[0]: name for name in configured}
    used = {by_alias.get(each.executor, each.executor) if each.executor else configured[0] for each in task.dag.tasks}
    if not (others := sorted(name for name in used if not name.endswith("LocalExecutor"))):
        return None
    return (
        f"State is the SQLite file {file}, and the workers of {', '.join(others)} may not share its disk."
        " Give the target a `state` or `state_conn_id` that names a PostgreSQL database."
    )
