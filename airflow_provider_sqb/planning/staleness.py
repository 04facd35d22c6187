"""Why one model is stale, if it is."""

from dataclasses import dataclass, field

from airflow_provider_sqb.compiler.graph import Graph, Node
from airflow_provider_sqb.planning.ledger import Ledger
from airflow_provider_sqb.planning.plan import Reason
from airflow_provider_sqb.planning.situation import Situation
from airflow_provider_sqb.state.changes import Change
from airflow_provider_sqb.state.definition import Definition


@dataclass
class Staleness:
    own: Reason | None = None
    old: Definition | None = None
    changes: list[Change] = field(default_factory=list)
    """What a build would change."""
    because_of: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.own or self.because_of)


def staleness(node: Node, graph: Graph, situation: Situation, ledger: Ledger) -> Staleness:
    head = situation.head(node.name)
    found = Staleness(old=situation.built_definition(node))
    inputs = ledger.live_inputs(node)
    if head.built is None or found.old is None:
        return Staleness("first_run", changes=[Change("code")])
    entry = situation.standing(node)
    if found.old is not node.definition:
        if graph.analyst.fingerprint(found.old) != node.fingerprint:
            found.own = "query_changed"
        elif found.old.settings.without_metadata() != node.settings.without_metadata():
            found.own = "config_changed"
    if not found.own and not entry:
        found.own = "first_run"
        found.notes.append(f"{node.relation} is missing from the warehouse.")
    elif not found.own and entry and not node.is_view and entry.columns != head.built.columns:
        found.own = "schema_changed"
        found.notes.append(f"The columns of {node.relation} were changed outside the project.")
    if found.own:
        found.changes.append(Change("code"))
    for name in inputs:
        changes = [c for c in ledger.since(name, head.built.marks) if c.cause == "code" or not node.is_view]
        if changes:
            found.changes += changes
            found.because_of.append(name)
    for owed in head.owed:
        found.changes.append(Change("data"))
        found.because_of += owed.because_of
    return found
