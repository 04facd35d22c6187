"""Refuses a model that would lose rows by comparing a timestamp with `@end_ds`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.errors import Diagnostic
from airflow_provider_sqb.partitions.axis import kind_of
from airflow_provider_sqb.planning.draft import Draft

if TYPE_CHECKING:
    from airflow_provider_sqb.analysis.end_dates import Origin


def check_end_dates(node: Node, draft: Draft) -> Iterator[Diagnostic]:
    """Yield an error for each `@end_ds` that is the upper limit of a value with a time of day."""
    if not any(each.kind == "bound" and each.written == "end_ds" for each in node.facts.references):
        return
    from airflow_provider_sqb.analysis.end_dates import find_compared

    compared = find_compared(node.sql, node.definition.dialect)
    for offset in sorted({offset for offset, origin in compared if _has_time_of_day(node, origin, draft)}):
        message = (
            f"`{node.name}` compares a timestamp with `@end_ds`, which is a date, so it would lose the rows after"
            " midnight on each step's last day. Write `< __cursor_end()`, or cast the timestamp to a date."
        )
        yield node.diagnostic(offset, message)


def _has_time_of_day(node: Node, origin: "Origin", draft: Draft) -> bool:
    """Whether a column has a time of day in every input of a model that it may come from."""
    if not origin.column:
        return True
    named = [node.definition.input_of(each) for each in node.facts.references if each.end == origin.table_end]
    answers = []
    for name in filter(None, named or (*node.parents, *node.sources)):
        for column in draft.columns.get_planned(name) or ():
            if column.lower() == origin.column:
                answers.append(_is_timestamp(name, column, origin, draft))
    return bool(answers) and all(answers)


def _is_timestamp(name: str, column: str, origin: "Origin", draft: Draft) -> bool:
    """A model's column is judged by its query, since it may not be built yet, or hold only midnights."""
    from airflow_provider_sqb.analysis.end_dates import find_origins

    parent = draft.graph.nodes.get(name)
    if parent and parent.sql:
        earlier = find_origins(parent.sql, parent.definition.dialect, origin.column)
        return any(
            _has_time_of_day(parent, each._replace(parsed=each.parsed or origin.parsed), draft) for each in earlier
        )
    kind = kind_of(draft.columns.get_type(name, draft.columns.fold(column)))
    return kind in ("timestamp", "zoned") or (kind == "text" and origin.parsed)
