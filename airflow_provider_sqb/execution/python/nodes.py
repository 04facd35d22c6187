"""The step of a Python node."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import structs

from airflow_provider_sqb.compiler.python import FILLS
from airflow_provider_sqb.errors import PythonError
from airflow_provider_sqb.execution.audits.auditor import AuditError
from airflow_provider_sqb.execution.python.calling import called
from airflow_provider_sqb.execution.python.tables import as_query
from airflow_provider_sqb.execution.results import AuditResult
from airflow_provider_sqb.execution.writing.job import Job, Written
from airflow_provider_sqb.nodes import Context, Skipped
from airflow_provider_sqb.partitions.axis import kind_of
from airflow_provider_sqb.partitions.batches import next_batch
from airflow_provider_sqb.partitions.keys import every_key
from airflow_provider_sqb.partitions.spans import NOTHING, Spans
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.relation import Column, Relation
from airflow_provider_sqb.state.axes import ModelMismatchError, axis_of
from airflow_provider_sqb.warehouses.sql import ranges

_LONGEST_RESULT = 10_000
"""In bytes of JSON. A larger one is not kept."""


def context(job: Job, plan: Plan, step: Step) -> Context:
    work, sql = job.work, job.sql
    this = work.relations.get(FILLS) if work.is_action else work.relation
    return Context(
        name=step.name,
        environment=plan.environment,
        connection=job.tx.connection,
        this=sql.relation(this) if this else None,
        _relations={name: sql.relation(relation) for name, relation in work.relations.items() if name != FILLS},
        _run=job.tx.execute,
    )


def write_python(job: Job, ctx: Context, remaining: Spans, write: Callable[[Job], Written]) -> Written:
    """`write` takes a model's rows from there, as it would a query's."""
    code = job.work.definition.code
    assert code
    try:
        if code.role == "model":
            return _model(job, ctx, remaining, write)
        return _check(job, ctx) if code.role == "check" else _action(job, ctx)
    except Skipped as skip:
        return Written(spans=NOTHING, changes=(), outcome="skipped", result=job.warehouse.masked(str(skip)) or None)


def _model(job: Job, ctx: Context, remaining: Spans, write: Callable[[Job], Written]) -> Written:
    work, alone = job.work, True
    old = _columns(job, work.moves_from or work.copies_from or work.relation)
    if work.write_scope.mode == "partitions":
        axis = axis_of(job.settings, old)
        batch = next_batch(remaining, work.write_scope.known, axis, job.settings.batch_size)
        alone = batch == work.write_scope.spans
        ctx = replace(
            ctx,
            partitions=every_key(batch & work.write_scope.known, axis),
            where=f"({ranges.within(job.sql, axis, batch)})",
        )

    def written(query: str) -> Written:
        return replace(write(replace(job, work=structs.replace(work, query=query))), outcome="ran")

    try:
        with (
            called(job.warehouse, work.calls[""], ctx) as returned,
            as_query(job.warehouse, job.tx, returned, work.relation, old) as query,
        ):
            return written(query)
    except Skipped:
        if alone:
            raise
    return written(job.sql.all_of(work.relation))  # just this batch stays as it is, and the others are still asked for


def _action(job: Job, ctx: Context) -> Written:
    """A loader records no change. Its source's next snapshot tells just what it has loaded."""
    work, source = job.work, job.work.relations.get(FILLS)
    with called(job.warehouse, work.calls[""], ctx) as returned:
        if source is None:
            return Written(outcome="ran", result=_plain(job, returned))
        return Written(None if returned is None else _load(job, source, returned), changes=(), outcome="ran")


def _load(job: Job, source: Relation, returned: Any) -> int | None:
    warehouse, sql, old, code = job.warehouse, job.sql, _columns(job, source), job.work.definition.code
    with as_query(warehouse, job.tx, returned, source, old) as query:
        if not (old and code and code.mode == "append"):
            return warehouse.replace(job.tx, "table", source, query, "table" if old else None, job.own)
        columns = warehouse.describe(job.tx, query) or old
        _require_room(job, query, columns, old)
        names = ", ".join(sql.name(column.name) for column in columns)
        return job.tx.write(
            f"INSERT INTO {sql.relation(source)} ({names}) SELECT {names} FROM (\n{query}\n) AS sqb_rows"
        )


def _require_room(job: Job, query: str, columns: Sequence[Column], old: Sequence[Column]) -> None:
    """An insert would round a value to the type that the first load happened to give its column."""
    sql, stored = job.sql, {column.name.lower(): column.type for column in old}
    for column in columns:
        name, kept = sql.name(column.name), stored.get(column.name.lower(), column.type)
        if kept == column.type or kind_of(column.type) in (None, "text") or kind_of(kept) in (None, "text"):
            continue
        same = sql.survives(name, column.type, kept)
        if lost := job.tx.rows(f"SELECT {name} FROM (\n{query}\n) AS sqb_rows WHERE NOT ({same}) LIMIT 1"):
            raise ModelMismatchError(
                f"`{lost[0][0]}` does not fit `{column.name}`, which is {kept}. Widen the source's column."
            )


def _check(job: Job, ctx: Context) -> Written:
    code, complaint = job.work.definition.code, None
    try:
        with called(job.warehouse, job.work.calls[""], ctx) as returned:
            if returned is not None and str(returned) not in ("True", "False"):
                raise ModelMismatchError(f"A check returns True or False, and it returned a {type(returned).__name__}.")
            complaint = "It returned False." if str(returned) == "False" else None
    except PythonError as error:
        if not isinstance(error.__cause__, AssertionError):
            raise
        complaint = str(error)
    warns = code is not None and code.severity == "warn"
    result = AuditResult(
        ctx.name,
        "passed" if complaint is None else "warned" if warns else "failed",
        0,
        (complaint,) if complaint else (),
    )
    if failure := AuditError.of([result]):
        raise failure
    job.audited.append(result)
    return Written(changes=(), outcome=result.status)


def _columns(job: Job, relation: Relation) -> tuple[Column, ...]:
    return job.columns(relation) if job.warehouse.has_table(job.tx, relation) else ()


def _plain(job: Job, value: Any) -> Any:
    try:
        text = msgspec.json.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
    return _masked(job, msgspec.json.decode(text)) if len(text) <= _LONGEST_RESULT else None


def _masked(job: Job, value: Any) -> Any:
    if isinstance(value, dict):
        return {_masked(job, key): _masked(job, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(job, each) for each in value]
    return job.warehouse.masked(value) if isinstance(value, str) else value
