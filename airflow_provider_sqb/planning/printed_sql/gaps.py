"""What a reader could see in the middle of a write, where only the model's last build tells."""

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.planning.staleness.assessment import Staleness
from airflow_provider_sqb.project.models.functions import Signature
from airflow_provider_sqb.state.records import Built
from airflow_provider_sqb.warehouses.sql.statements import Statements


def gap_after(built: Built | None, node: Node, stale: Staleness, work: Work, sql: Statements) -> str | None:
    if not (built and stale.old and work.found == node.kind):
        return None
    if sql.rigid_signatures and _types(stale.old.signature) != _types(node.definition.signature):
        return "its arguments get other types, so it is dropped before it is made again"
    rebuilt = node.holds_rows and work.write_scope.mode == "whole" and stale.old.settings.partitioned
    if not (sql.rigid_partitions and rebuilt and built.axis and stale.diff):
        return None
    column = sql.traits.fold(built.axis.column)
    if column in stale.diff.removed:
        return f"it loses `{column}`, by which it is partitioned, so its table is dropped and made again"
    if column in stale.diff.changed:
        return f"if `{column}`, by which it is partitioned, gets another type, its table is dropped and made again"
    return None


def _types(signature: Signature | None) -> list[str]:
    return ["".join(kind.lower().split()) for _, kind in signature.arguments] if signature else []
