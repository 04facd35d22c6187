"""Tells whether the workers that run a DAG's tasks can share a state file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow.configuration import conf

if TYPE_CHECKING:
    from airflow.sdk import DAG

    from airflow_provider_sqb.task_runtime.task import RunningTask


def describe_unshared_state(task: RunningTask) -> str | None:
    """Returns a warning if state is a file and some task of the DAG may run away from the scheduler's machine."""
    file = task.workspace.state_file
    if file is None:
        return None
    remote = sorted(name for name in _list_executors(task.dag) if not name.endswith("LocalExecutor"))
    if not remote:
        return None
    return (
        f"State is the SQLite file {file}, and the workers of {', '.join(remote)} may not share its disk."
        " Give the target a `state` or `state_conn_id` that names a PostgreSQL database."
    )


def _list_executors(dag: DAG) -> set[str]:
    configured = [name.strip() for name in conf.get("core", "executor").split(",")]
    by_alias = {name.partition(":")[0]: name for name in configured}
    used = set()
    for task in dag.tasks:
        if task.executor:
            used.add(by_alias.get(task.executor, task.executor))
        else:
            used.add(configured[0])
    return used
