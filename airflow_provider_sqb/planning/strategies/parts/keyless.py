"""Decides which rows give way in a cursor model that has no key to tell one row from another."""

from collections.abc import Callable
from dataclasses import replace

from airflow_provider_sqb.planning.strategies.operations import Answers, Operation, Read, Unstage
from airflow_provider_sqb.planning.strategies.parts.cursor_step import CursorStep
from airflow_provider_sqb.planning.strategies.parts.redo import find_redone_write
from airflow_provider_sqb.planning.strategies.parts.staging import StagedRows

WithClears = Callable[[list[str]], list[Operation]]
"""Goes on from the tests for the old rows that go."""


def settle_keyless(step: CursorStep, staged: StagedRows, then: WithClears) -> list[Operation]:
    """Replace the step's range, unless the query has only new rows, as one of a landing table does."""
    rows = step.rows
    if rows.back or find_redone_write(step.table) or rows.replay or step.scope.back is not None:
        return _replace_range(step, staged, then)
    sql = step.table.sql
    column = step.column
    stage = sql.relation(staged.upsert.stage)
    at_stake = replace(rows, exclusive=not step.appends).test()
    is_missing = f"({at_stake}) AND NOT {step.write_twin_test(staged, 'sqb_old', stage)}"
    is_older = f"{column} <= (SELECT min({column}) FROM {step.target})"
    if rows.high:
        is_older += f" OR {column} < {rows.high}"

    def look_for_older(answers: Answers) -> list[Operation]:
        if not answers.get("missing"):
            return _replace_range(step, staged, then)
        return [Read({"has_older": f"SELECT 1 FROM {step.whole_query} AS sqb_rows WHERE {is_older} LIMIT 1"}, choose)]

    def choose(answers: Answers) -> list[Operation]:
        if answers["has_older"]:
            return _replace_range(step, staged, then)
        return _add_to_history(step, staged, then)

    return [Read({"missing": f"SELECT 1 FROM {step.target} AS sqb_old WHERE {is_missing} LIMIT 1"}, look_for_older)]


def _replace_range(step: CursorStep, staged: StagedRows, then: WithClears) -> list[Operation]:
    """Replace the range. Under `append`, the rows at the highest value are replaced only if more have come."""
    sql = step.table.sql
    rows = step.rows
    column = step.column
    stage = sql.relation(staged.upsert.stage)
    is_redo = find_redone_write(step.table) is not None
    others = [f"{column} IS NULL"]
    if is_redo:  # whatever lies past the old highest value is written again
        others.append(f"{column} > {rows.high}" if rows.high else f"{column} IS NOT NULL")
    if step.high_is_subquery:  # the stage tells which earlier values were taken, so their query is not run again
        rows = replace(rows, corrected=None)
        others.append(f"{column} IN (SELECT {column} FROM {stage})")
    if rows.high is None or rows.exclusive or not step.appends:
        return then([rows.test(), *others])

    past = replace(rows, exclusive=True).test()
    is_tied = f"{column} = {rows.high}"
    if rows.replay or rows.corrected:
        is_tied += f" AND NOT coalesce({past}, FALSE)"
    staged_count = f"(SELECT count(*) FROM {stage} WHERE {is_tied})"
    stored_count = f"(SELECT count(*) FROM {step.target} WHERE {is_tied})"
    has_grown = f"{staged_count} {'>=' if is_redo else '>'} {stored_count}"
    discard = Unstage(f"DELETE FROM {stage} WHERE {is_tied} AND NOT ({has_grown})")

    def clear(answers: Answers) -> list[Operation]:
        tests = [past, *others]
        if "tied" in answers and answers["tied"][0][0]:
            tests.append(is_tied)
        return then(tests)

    return [discard, Read({"tied": f"SELECT {staged_count}"}, clear)]


def _add_to_history(step: CursorStep, staged: StagedRows, then: WithClears) -> list[Operation]:
    """Keep the rows that the query no longer has, since it has dropped all older ones too."""
    sql = step.table.sql
    column = step.column
    stage = staged.upsert.stage
    no_cursor = f"{column} IS NULL"
    if step.appends:
        is_stored = step.write_twin_test(staged, sql.name(stage.name), step.target)
        return [Unstage(f"DELETE FROM {sql.relation(stage)} WHERE {is_stored}"), *then([no_cursor])]
    kind = step.rows.axis.kind

    def clear(answers: Answers) -> list[Operation]:
        ends = [sql.from_text(end, kind, step.table.axis_type) for end in answers["ends"][0] if end is not None]
        if not ends:
            return then([no_cursor])
        return then([f"({step.rows.test()}) AND {column} BETWEEN {ends[0]} AND {ends[1]}", no_cursor])

    ends = f"{sql.text(f'min({column})', kind)}, {sql.text(f'max({column})', kind)}"
    return [Read({"ends": f"SELECT {ends} FROM {sql.relation(stage)}"}, clear)]
