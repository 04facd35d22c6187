"""Runs a model's hooks, inside its step's transaction where there is one."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from airflow_provider_sqb.errors import WarehouseError
from airflow_provider_sqb.execution.python.calling import call_function
from airflow_provider_sqb.execution.writing.job import Job
from airflow_provider_sqb.nodes import Context, Skipped
from airflow_provider_sqb.partitions.spans import NOTHING
from airflow_provider_sqb.planning.strategies.operations import Announcement
from airflow_provider_sqb.project.models.hook_statements import Statement, read_statements
from airflow_provider_sqb.project.models.hook_tokens import split_hook
from airflow_provider_sqb.project.models.quality import Hook
from airflow_provider_sqb.relation import Relation


def run_hooks(job: Job, hooks: Sequence[Hook], make_context: Callable[[], Context]) -> None:
    """Run the hooks in order. If one of the model's hooks may change rows, they are announced like a write."""
    if hooks and any(hook.may_rewrite for hook in (*job.work.pre_hooks, *job.work.post_hooks)):
        with job.journal.publishing(Announcement(NOTHING, atomic=False)):
            _run(job, hooks, make_context)
    else:
        _run(job, hooks, make_context)


def list_session_hooks(hooks: Sequence[Hook]) -> list[Hook]:
    """Return the statements of these hooks that only set up the session. Each batch has a new one, and needs them."""
    temporary: set[tuple[str, ...]] = set()
    repeated = []
    for hook in hooks:
        for statement in split_hook(hook.sql):
            parts = read_statements(statement)
            temporary.update(part.targets[0].key for part in parts if part.temporary and part.targets)
            if all(_is_local(part, temporary) for part in parts):
                repeated.append(Hook(statement))
    return repeated


def _is_local(statement: Statement, temporary: set[tuple[str, ...]]) -> bool:
    if statement.is_setting or statement.temporary:
        return True
    return bool(statement.targets) and all(target.key in temporary for target in statement.targets)


def _run(job: Job, hooks: Sequence[Hook], make_context: Callable[[], Context]) -> None:
    is_watched = job.work.placement.pointer is not None and any(hook.may_rewrite for hook in hooks)
    locks = job.warehouse.read_write_locks(job.tx) if is_watched else set()
    for hook in hooks:
        if hook.sql:
            job.tx.write(hook.sql.removesuffix(";"))
        else:
            with suppress(Skipped), call_function(job.warehouse, job.work.calls[hook.python], make_context()):
                pass
    if is_watched:
        _check_writes(job, [relation for relation, _ in job.warehouse.read_write_locks(job.tx) - locks])


def _check_writes(job: Job, written: Sequence[Relation]) -> None:
    """Raise if hooks have written to a model behind the step's back, as a procedure may. The step is then undone."""
    shared = sorted({str(relation) for relation in written if relation != job.work.relation and job.is_model(relation)})
    if shared:
        raise WarehouseError(
            f"A hook wrote to {', '.join(shared)}, which other environments may use."
            " Have it write to `__this`, or in Python to `ctx.this`."
        )
