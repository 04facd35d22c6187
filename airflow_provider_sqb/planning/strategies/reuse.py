"""Gives a model rows that are computed already: an earlier version's, or an environment's."""

from dataclasses import dataclass
from typing import Self

from airflow_provider_sqb.plan.work import ReuseWork, Work
from airflow_provider_sqb.planning.strategies.operations import (
    Audit,
    Finish,
    Operation,
)
from airflow_provider_sqb.planning.strategies.parts.placing import (
    bring_old_table,
    copy_table,
    drop_shadow,
)
from airflow_provider_sqb.planning.strategies.strategy import Strategy, TableFacts


@dataclass(frozen=True)
class ReuseTable(Strategy):
    """A versioned table only has to be shown. A plain one takes a copy of the rows, and so keeps its grants."""

    work: ReuseWork

    @classmethod
    def match(cls, work: Work) -> Self | None:
        return cls(work) if isinstance(work, ReuseWork) else None

    @property
    def action(self) -> str:
        return "virtual_update"

    def cost(self, partitions: int | None) -> float:
        return 0

    def operations(self, table: TableFacts) -> list[Operation]:
        work = self.work
        source = work.built.relation
        operations = [*drop_shadow(table), Audit(table.sql.relation(source))]
        if source != work.relation:
            operations += bring_old_table(work, table)
            operations += copy_table(work, table, source, replaced=None)
        operations.append(Finish(rows=work.built.rows))
        return operations
