"""Which audits are work in themselves, and how each is to be run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import structs

from airflow_provider_sqb.compiler.graph import AuditNode, Graph
from airflow_provider_sqb.compiler.render import render
from airflow_provider_sqb.compiler.snippets import snippet
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.plan.audit_work import ROWS, AuditStep, AuditWork
from airflow_provider_sqb.plan.plan import Step
from airflow_provider_sqb.plan.version import WORK_VERSION
from airflow_provider_sqb.plan.write_scope import AllRows
from airflow_provider_sqb.planning.inputs.ledger import Ledger
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.inputs.scope import Scope
from airflow_provider_sqb.project.models.quality import Declared
from airflow_provider_sqb.state.quality import Checked
from airflow_provider_sqb.state.records import NodeState
from airflow_provider_sqb.warehouses.sql.statements import Statements


def audit_work(audit: AuditNode, graph: Graph, sql: Statements, last: Checked | None) -> AuditWork:
    declared, file, subject = audit.declared, audit.file, _subject(audit)
    behind = graph.behind(audit.inputs)
    views = {name: each.fingerprint for name in behind if (each := graph.nodes.get(name)) and not each.holds_rows}
    contract = None
    if subject and not (declared or file):
        contract = {name: Declared(type=each.type) for name, each in graph.nodes[subject].settings.columns.items()}
    written = [each.definition for each in (file, *(graph.nodes[name] for name in sorted(views))) if each]
    text = digest(declared, audit.severity, contract, written)
    meaning = digest(declared, file and file.fingerprint, audit.severity, contract, views)
    work = AuditWork(
        version=WORK_VERSION,
        name=audit.name,
        path=audit.path,
        line=audit.line,
        severity=audit.severity,
        definition=last.definition if last and last.text == text else meaning,
        text=text,
        others=tuple(sorted(behind - views.keys() - {audit.owner})),
    )
    if file:
        return structs.replace(work, query=render(file, graph, sql, lambda _, name: ROWS if name == subject else None))
    assert subject
    dialect, place = graph.nodes[subject].definition.dialect, (audit.path, audit.line)
    if declared is None:
        return structs.replace(work, contract=contract, dialect=dialect)
    texts = {key: snippet(getattr(declared, key), dialect, sql, place) for key in ("expression", "where")}
    other = audit.inputs[-1]
    relation = graph.nodes[other].relation if other in graph.nodes else graph.sources[other].relation
    to = sql.relation(relation) if relation and other != subject else ""
    return structs.replace(work, declared=structs.replace(declared, **texts), to=to)


def _subject(audit: AuditNode) -> str | None:
    return audit.owner if audit.file else audit.inputs[0]


@dataclass(frozen=True)
class AuditPlanner:
    graph: Graph
    scope: Scope
    plan_inputs: PlanInputs
    ledger: Ledger
    steps: Mapping[str, Step]
    sql: Statements
    prods: Mapping[str, NodeState]
    """In an environment, what prod has audited need not be again."""

    def due(self, *, every: bool = False) -> Iterator[AuditStep]:
        """An audit that a step is sure to run on all of its model's new rows is not among them."""
        unsure = self._unsure()
        fills = {name: step.work.fills for name, step in self.steps.items() if step.work.fills}
        for audit in self.scope.audits:
            step = self.steps.get(audit.owner or "")
            covered = step and isinstance(step.work.write_scope, AllRows) and step.name not in unsure
            if covered or not all(map(self._is_there, audit.inputs)):
                continue
            node_state = self.plan_inputs.node_state(audit.task)
            last = node_state.audits.get(audit.name) or self.prods.get(audit.task, node_state).audits.get(audit.name)
            work = audit_work(audit, self.graph, self.sql, last)
            identity = work.identity({name: self.ledger.version(name) for name in work.others})
            behind, subject = self.graph.behind(audit.inputs), _subject(audit)
            loaders = [name for name, source in fills.items() if source in behind]
            if last and last.identity == identity and last.status != "failed" and not (every or loaders):
                continue
            yield AuditStep(
                name=audit.name,
                models=tuple(dict.fromkeys(name for name in audit.inputs if name in self.graph.nodes)),
                severity=audit.severity,
                reason="requested"
                if every
                else "new"
                if last is None
                else "edited"
                if last.definition != work.definition
                else "failed"
                if last.status == "failed"
                else "inputs_changed",
                depends_on=tuple(sorted({*(behind & self.steps.keys()), *loaders})),
                task=audit.task,
                seq=node_state.seq,
                rows=self.sql.relation(self.graph.nodes[subject].relation) if subject else "",
                work=work,
            )

    def _unsure(self) -> set[str]:
        """The steps that may end with nothing written, after a skip or a load that brings nothing."""
        python = {name for name, step in self.steps.items() if step.work.definition.code}
        reached = self.graph.downstream(python) & self.steps.keys()
        return {name for name in reached if self.steps[name].reason != "first_run"}

    def _is_there(self, name: str) -> bool:
        node = self.graph.nodes.get(name)
        return node is None or name in self.steps or self.plan_inputs.standing(node) is not None
