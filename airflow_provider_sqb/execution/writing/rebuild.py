"""Rebuilds an incremental model in a table beside it, in batches. Readers see the old one until the last."""

from msgspec import structs

from airflow_provider_sqb.execution.writing.job import Job, Written
from airflow_provider_sqb.execution.writing.whole import publish_table
from airflow_provider_sqb.partitions.batches import batch_count, next_batch
from airflow_provider_sqb.partitions.spans import EVERYTHING, OPEN, Spans
from airflow_provider_sqb.planning.strategies.queries import whole_query
from airflow_provider_sqb.planning.validation.sizes import too_many_batches
from airflow_provider_sqb.state.axes import ModelMismatchError
from airflow_provider_sqb.state.records import Shadow
from airflow_provider_sqb.warehouses.snapshots.scanning import extent
from airflow_provider_sqb.warehouses.sql import ranges
from airflow_provider_sqb.warehouses.sql.narrowing import filtered, partition_query
from airflow_provider_sqb.warehouses.sql.upsert import Upsert


def write_rebuild(job: Job, begun: Shadow | None, blank: Shadow) -> Written:
    """`begun` is the model's unfinished rebuild, and `blank` has what a new one takes from its step."""
    work, sql = job.work, job.sql
    shadow = _shadow(job, begun, blank)
    size = None if work.definition.code else job.settings.batch_size  # Python has given all its rows at once
    batch = next_batch(shadow.remaining, shadow.known, shadow.axis, size)
    table = sql.relation(shadow.relation)
    job.tx.write(f"DELETE FROM {table} WHERE {ranges.within(sql, shadow.axis, batch)}")
    partitioned, names = job.settings.partitioned, ", ".join(sql.name(column.name) for column in job.query_columns)
    query = partition_query(sql, work.query, shadow.axis, batch) if partitioned else whole_query(sql, work, shadow.axis)
    rows = job.tx.write(f"INSERT INTO {table} ({names})\n{filtered(query, 'TRUE')}")
    if left := shadow.remaining - batch:
        batches = batch_count(left & shadow.known, shadow.axis, job.settings.batch_size)
        return Written(rows, batch, left, batches, shadow=structs.replace(shadow, remaining=left))
    job.move()
    if kept := _kept(job, shadow):
        _carry_over(job, shadow, kept)
    publish_table(job, shadow.relation)
    return Written(rows, ~kept)


def _kept(job: Job, shadow: Shadow) -> Spans:
    write_scope = job.work.write_scope
    if not write_scope.keeps_older:
        return write_scope.keeps
    ends = extent(job.tx, job.sql, shadow.relation, shadow.axis)
    oldest = OPEN if ends is None else shadow.axis.floor(ends[0]) if job.settings.partitioned else ends[0]
    return write_scope.keeps | Spans.between(end=oldest)


def _carry_over(job: Job, shadow: Shadow, spans: Spans) -> None:
    """Brings the kept partitions from the old table, in the columns that both have. A new row wins its key."""
    sql, old = job.sql, {column.name for column in job.columns(job.work.relation)}
    names = ", ".join(sql.name(column.name) for column in job.columns(shadow.relation) if column.name in old)
    table, kept = sql.relation(shadow.relation), ranges.within(sql, shadow.axis, spans)
    job.tx.write(f"DELETE FROM {table} WHERE {kept}")
    new = Upsert(job.work.relation, shadow.relation, None, [name for name in job.key(job.query_columns) if name in old])
    wanted = f"({kept}) AND NOT {new.is_staged(sql)}" if new.key else kept
    source = f"{sql.relation(job.work.relation)} AS sqb_old"
    job.tx.write(f"INSERT INTO {table} ({names}) SELECT {names} FROM {source} WHERE {wanted}")


def _shadow(job: Job, begun: Shadow | None, blank: Shadow) -> Shadow:
    if begun is None or begun == begun.abandoned() or not (begun.work == blank.work or job.work.write_scope.resumes):
        return _started(job, begun, blank)
    if job.journal.unsettled and not job.warehouse.has_table(job.tx, begun.relation):
        return _started(job, begun, blank)  # a try that was never recorded has used it up
    if begun.work == blank.work:
        return begun
    remaining = begun.remaining | job.work.write_scope.spans
    return structs.replace(blank, relation=begun.relation, axis=job.query_axis, known=begun.known, remaining=remaining)


def _started(job: Job, begun: Shadow | None, blank: Shadow) -> Shadow:
    sql, axis = job.sql, job.query_axis
    job.journal.starting_rebuild(blank)
    for table in {blank.relation, *([begun.relation] if begun else [])}:
        job.tx.write(sql.drop("table", table), quietly=begun is None)
    # Where it is copied into place, it needs no partitions of its own.
    query, layout = whole_query(sql, job.work, axis), job.layout if sql.transactional else None
    job.warehouse.replace(job.tx, "table", blank.relation, filtered(query, "FALSE"), None, job.own, layout)
    job.warehouse.index(job.tx, blank.relation, [[axis.column]])
    buckets = job.tx.rows(ranges.by_partition(sql, axis, f"(\n{query}\n) AS sqb_rows"))
    known = ranges.partitions_at((row[0] for row in buckets), axis)
    closed = Spans.of((each for each in known.ranges if OPEN not in map(abs, each)), known.null)
    if cause := too_many_batches(batch_count(closed, axis, job.settings.batch_size)):
        raise ModelMismatchError(f"It {cause}")
    return structs.replace(blank, axis=axis, known=closed, remaining=EVERYTHING)
