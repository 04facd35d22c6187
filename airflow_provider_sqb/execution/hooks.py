"""Runs a model's hooks, inside its step's transaction where there is one."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from airflow_provider_sqb.execution.python.calling import call_function
from airflow_provider_sqb.execution.writing.job import Job
from airflow_provider_sqb.nodes import Context, Skipped
from airflow_provider_sqb.partitions.spans import NOTHING
from airflow_provider_sqb.planning.strategies.operations import Announcement
from airflow_provider_sqb.project.models.quality import Hook


def run_hooks(job: Job, hooks: Sequence[Hook], make_context: Callable[[], Context]) -> None:
    """Run the hooks in order. If one of the model's hooks may change rows, they are announced like a write."""
    if hooks and job.work.settings.rewritten_by_hooks:
        with job.journal.publishing(Announcement(NOTHING, atomic=False)):
            _run(job, hooks, make_context)
    else:
        _run(job, hooks, make_context)


def _run(job: Job, hooks: Sequence[Hook], make_context: Callable[[], Context]) -> None:
    for hook in hooks:
        if hook.sql:
            job.tx.write(hook.sql.removesuffix(";"))
        else:
            with suppress(Skipped), call_function(job.warehouse, job.work.calls[hook.python], make_context()):
                pass
