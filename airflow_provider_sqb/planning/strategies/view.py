"""Creates or replaces a view."""

from dataclasses import dataclass
from typing import Self

from airflow_provider_sqb.plan.work import ViewWork, Work
from airflow_provider_sqb.planning.strategies.operations import (
    Audit,
    Operation,
    Replace,
)
from airflow_provider_sqb.planning.strategies.parts.placing import (
    prepare_table,
)
from airflow_provider_sqb.planning.strategies.parts.replacing import (
    name_replacement,
    publish_whole,
)
from airflow_provider_sqb.planning.strategies.strategy import Strategy, TableFacts


@dataclass(frozen=True)
class ReplaceView(Strategy):
    """Audits the view's query first, so that a view that fails is never shown."""

    work: ViewWork

    @classmethod
    def match(cls, work: Work) -> Self | None:
        return cls(work) if isinstance(work, ViewWork) else None

    @property
    def action(self) -> str:
        return name_replacement(self.work)

    def cost(self, partitions: int | None) -> float:
        return 0

    def operations(self, table: TableFacts) -> list[Operation]:
        work = self.work
        replace_view = Replace("view", work.relation, work.query, work.placement.found)
        return [*prepare_table(work, table), Audit(f"(\n{work.query}\n)"), publish_whole(work, table, replace_view)]
