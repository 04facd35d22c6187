"""What a checkpoint needs to know from the warehouse, once a batch is written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_provider_sqb.execution.checkpoint.drift import drifted
from airflow_provider_sqb.execution.checkpoint.profiling import profile
from airflow_provider_sqb.execution.writing.job import Written
from airflow_provider_sqb.partitions.axis import Axis
from airflow_provider_sqb.plan.work import Work
from airflow_provider_sqb.relation import Column
from airflow_provider_sqb.state.axes import axis_of
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.quality import Profile
from airflow_provider_sqb.state.records import NodeState
from airflow_provider_sqb.warehouses.base import Warehouse
from airflow_provider_sqb.warehouses.snapshots.scanning import extent
from airflow_provider_sqb.warehouses.transaction import Transaction

if TYPE_CHECKING:
    from airflow_provider_sqb.planning.draft import Draft
    from airflow_provider_sqb.planning.offline.type_guesses import TypeGuesses


@dataclass(frozen=True)
class Findings:
    columns: tuple[Column, ...] = ()
    axis: Axis | None = None
    extent: tuple[int, int] | None = None
    drift: tuple[tuple[str, Change], ...] = ()
    """Each source that the write may have seen otherwise than state has it."""
    profile: Profile | None = None


def findings(
    warehouse: Warehouse, tx: Transaction, work: Work, written: Written, sources: Mapping[str, NodeState] | None
) -> Findings:
    """Without the sources' heads, they are not looked at again."""
    wrote = (written.shadow or work.write_scope.writes_rows) and not work.fills
    drift = tuple(drifted(warehouse, tx, work, sources, written.spans)) if sources is not None and wrote else ()
    if written.shadow or work.kind == "function" or work.is_action:
        return Findings(drift=drift)
    columns, settings = warehouse.columns(tx, work.relation), work.definition.settings
    axis = axis_of(settings, columns) if settings.keeps_rows else None
    measured = (
        profile(tx, warehouse.sql, work.relation, columns) if settings.profile and not written.remaining else None
    )
    return Findings(columns, axis, extent(tx, warehouse.sql, work.relation, axis) if axis else None, drift, measured)


def foreseen_findings(name: str, draft: "Draft", type_guesses: "TypeGuesses") -> Findings:
    """With no warehouse to ask. Types stay empty, which says that neither they nor the extent are known."""
    node, names = draft.graph.nodes[name], draft.columns.of(name)
    if node.kind == "function":
        return Findings()
    axis = type_guesses.axis(node, names) if node.settings.keeps_rows else None
    return Findings(tuple(Column(each, "") for each in names or ()), axis)
