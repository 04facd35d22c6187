"""A plan in the making: all that the walk found, for the checks and warnings to read."""

from dataclasses import dataclass, field

from airflow_provider_sqb.compiler.graph import Graph
from airflow_provider_sqb.planning.columns import Columns
from airflow_provider_sqb.planning.ledger import Ledger
from airflow_provider_sqb.planning.plan import Step
from airflow_provider_sqb.planning.portions import Decision
from airflow_provider_sqb.planning.scope import Scope
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.planning.staleness import Staleness


@dataclass(frozen=True)
class Draft:
    graph: Graph
    scope: Scope
    situation: Situation
    ledger: Ledger
    columns: Columns
    stale: dict[str, Staleness] = field(default_factory=dict)
    decisions: dict[str, Decision] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
