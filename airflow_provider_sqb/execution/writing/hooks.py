"""Runs a model's hooks, inside its step's transaction where there is one."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from airflow_provider_sqb.execution.writing.job import Announcement, Job
from airflow_provider_sqb.nodes import Context, Skipped
from airflow_provider_sqb.partitions.spans import NOTHING
from airflow_provider_sqb.project.models.quality import Hook


def run_hooks(job: Job, hooks: Sequence[Hook], context: Callable[[], Context]) -> None:
    if hooks and job.settings.rewritten_by_hooks:
        with job.journal.publishing(Announcement(NOTHING, atomic=False)):
            _run(job, hooks, context)
    else:
        _run(job, hooks, context)


def _run(job: Job, hooks: Sequence[Hook], context: Callable[[], Context]) -> None:
    for hook in hooks:
        if hook.sql:
            job.tx.write(hook.sql.removesuffix(";"))
            continue
        from airflow_provider_sqb.execution.python.calling import called

        with suppress(Skipped), called(job.warehouse, job.work.calls[hook.python], context()):
            pass
