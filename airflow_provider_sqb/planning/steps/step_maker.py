"""Turns a stale model, and the decision on how much of it to write, into a step."""

from collections.abc import Container, Iterable, Iterator, Mapping
from difflib import unified_diff
from typing import cast

from msgspec import structs

from airflow_provider_sqb.compiler.graph import Node
from airflow_provider_sqb.compiler.python import FILLS
from airflow_provider_sqb.compiler.render import untranslated
from airflow_provider_sqb.compiler.snippets import snippet
from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.partitions.batches import batch_count
from airflow_provider_sqb.partitions.keys import keys, moment
from airflow_provider_sqb.plan.plan import Category, Reason, Step, Unit
from airflow_provider_sqb.plan.work import LogPosition, Work
from airflow_provider_sqb.planning.inputs.plan_inputs import PlanInputs
from airflow_provider_sqb.planning.offline.type_guesses import is_foreseen
from airflow_provider_sqb.planning.printed_sql.gaps import gap_after
from airflow_provider_sqb.planning.printed_sql.printer import Table, by_hand
from airflow_provider_sqb.planning.staleness.assessment import Staleness
from airflow_provider_sqb.planning.staleness.propagation import Propagation
from airflow_provider_sqb.planning.staleness.write_scope import Decision
from airflow_provider_sqb.planning.steps.audits import audit_work
from airflow_provider_sqb.planning.steps.pins import Pinned, Pins
from airflow_provider_sqb.planning.steps.placement import origin, placement
from airflow_provider_sqb.project.models.quality import Hook
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.axes import axis_with
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.warehouses.snapshot import SnapshotMethod
from airflow_provider_sqb.warehouses.sql.statements import Statements

_PARTITION_COST = 0.1
_DAY = 86400


class StepMaker:
    def __init__(
        self,
        plan_inputs: PlanInputs,
        propagation: Propagation,
        sql: Statements,
        stale: Mapping[str, Staleness],
        steps: Container[str],
        forced: Container[str],
    ) -> None:
        """`stale` and `steps` are those of the models so far."""
        self.plan_inputs, self.propagation, self.sql = plan_inputs, propagation, sql
        self.graph, self.ledger, self.columns = propagation.graph, propagation.ledger, propagation.columns
        self._is_current, self._forced = lambda name: name in steps or not stale[name], forced
        self.pins = Pins(self.graph, plan_inputs.observations, sql, self._is_current)

    def step(self, node: Node, stale: Staleness, decision: Decision) -> Step:
        work, built = self._work(node, stale, decision), self.plan_inputs.node_state(node.name).built
        axis, write_scope = decision.axis, decision.write_scope
        counted = axis if write_scope.mode == "partitions" or write_scope.resumes else None
        count = counted.count(write_scope.known) if counted else None
        edited = stale.own in ("query_changed", "checksum_changed") or (stale.own == "renamed" and bool(stale.diff))
        cost = {"nothing": 0, "cursor": _PARTITION_COST, "partitions": min(1, _PARTITION_COST * (count or 1))}
        names = (
            self.columns.lineage(node).names
            if write_scope.mode != "whole" or write_scope.keeps or write_scope.keeps_older
            else None
        )
        foreseen = is_foreseen(built)
        empty = None if foreseen else not (built and built.extent)
        statements, gap = by_hand(work, Table(axis, names, "code" in stale.causes, empty, foreseen), self.sql)
        loaders = [f"`{name}`" for name in stale.because_of if self.ledger.is_loader(name)]
        waiting = (
            [f"It is planned again after {', '.join(sorted(loaders))}, for just what that loads."] if loaders else []
        )
        notes = (*waiting, *stale.notes, *decision.notes, *(self._notes(node, stale) if built else ()), *node.notes)
        return Step(
            name=node.name,
            materialized=node.materialized,
            reason=self._reason(stale),
            category=_category(node, stale) if edited or stale.own == "function_changed" else None,
            action=_action(node, work),
            unit=_unit(node, decision),
            partition_count=count,
            batches=batch_count(write_scope.known, counted, node.settings.batch_size) if counted else None,
            because_of=tuple(sorted(stale.because_of | stale.functions)),
            via=tuple(sorted({self._spelt(name, column) for name, column in stale.via})),
            changed_columns=self._changed_columns(node, work.changes) if built else (),
            changed_functions=tuple(sorted(stale.functions)),
            cost=0
            if work.ready
            else _PARTITION_COST
            if write_scope.preview
            else round(cost.get(write_scope.mode, int(node.holds_rows)), 6),
            seconds=built.estimate(count if write_scope.mode == "partitions" else None, write_scope.mode)
            if built and not (work.ready or write_scope.preview)
            else None,
            relation=str(work.relations.get(FILLS, "") if node.is_action else node.relation),
            diff=_diff(stale.old.text, node.definition.text) if stale.old and edited else None,
            notes=tuple(dict.fromkeys(notes)),
            warnings=step_warnings(node, gap or gap_after(built, node, stale, work, self.sql), self.sql),
            sql=statements,
            work=work,
        )

    def _reason(self, stale: Staleness) -> Reason:
        pending_work = [
            cast(Reason, pending_work.reason)
            for pending_work in stale.pending_work
            if pending_work.reason != "source_changed"
        ]
        if (
            reason := stale.own
            or stale.resumed
            or ("restated" if "restated" in pending_work else next(iter(pending_work), None))
        ):
            return reason
        if not stale.because_of:
            return "run_despite_unchanged"
        return "upstream_changed" if any(name in self.graph.nodes for name in stale.because_of) else "source_changed"

    def _changed_columns(self, node: Node, changes: Iterable[Change]) -> tuple[str, ...]:
        lineage = self.columns.lineage(node)
        own = lineage.names or self.columns.present(node.name) or ()
        names = {name for change in changes for name in change.columns or map(self.columns.fold, own)}
        return tuple(sorted(lineage.spelling.get(name) or self._spelt(node.name, name) for name in names))

    def _spelt(self, name: str, column: str) -> str:
        known = (*(self.columns.of(name) or ()), *(self.columns.present(name) or ()))
        return (
            column if column in known else next((each for each in known if self.columns.fold(each) == column), column)
        )

    def _notes(self, node: Node, stale: Staleness) -> Iterator[str]:
        if not node.holds_rows and stale.diff is None:
            return
        lineage = self.columns.lineage(node)
        if lineage.opaque:
            yield f"Analysis does not follow {lineage.opaque}, so any change counts as changing every column."
        elif node.holds_rows and stale.changes and all(change.columns or change.within for change in stale.changes):
            drawn = self.propagation.nondeterministic_columns(node)
            if drawn is None or drawn:
                what = "Its rows" if drawn is None else ", ".join(sorted(drawn))
                yield f"{what} may differ on every build, by chance, the clock or ties in an order."

    def _work(self, node: Node, stale: Staleness, decision: Decision) -> Work:
        node_state, inputs, write_scope = (
            self.plan_inputs.node_state(node.name),
            self.ledger.live_inputs(node),
            decision.write_scope,
        )
        identity, came = self._identity(node, inputs), origin(node, write_scope, self.plan_inputs)
        returns = node.name not in self._forced and not stale.own_pending_work and not write_scope.preview
        place = placement(node, stale, write_scope, self.plan_inputs, identity if returns else "")
        # History that an earlier version kept from its own changes may differ in any way.
        changes = (
            merged([*decision.changes, Change("code")])
            if place.ready and place.ready.built and place.ready.built.outdated
            else decision.changes
        )
        as_computed = (came or (node_state.fork and node_state.fork.origin)) not in ("copy", "preview")
        settles = tuple(pending_work.id for pending_work in stale.pending_work)
        versions = {name: self.ledger.version(name) for name in inputs}
        shadow = node_state.shadow.work if node_state.shadow else ""
        key = digest(
            node.name,
            node_state.version,
            shadow,
            node.definition,
            versions,
            settles,
            decision.write_scope,
            decision.changes,
        )
        query, reads = self.pins.query(node), [self.pins.read(name) for name in node.cursor_inputs]
        cursor_inputs = tuple((self._relation(name), self._column(name, c)) for name, c in node.cursor_inputs.items())
        plain = (self.sql.relation(relation) for relation, _ in cursor_inputs)
        rigid = node.kind == "view" and self.sql.rigid_views
        return Work(
            position=LogPosition(node_state.seq, digest(key, place.relation) if place.pointer else key),
            base=node_state.built.seq if node_state.built else 0,
            shadow=shadow,
            recipe=self.columns.recipe(node) if node.settings.partitioned else "",
            path=node.path,
            line=node.line,
            definition=node.definition,
            relation=place.relation,
            query=query.text,
            found=place.found,
            moves_from=place.moves_from,
            copies_from=place.copies_from,
            pointer=place.pointer,
            pointer_found=entry.kind if place.pointer and (entry := self.plan_inputs.entry(node)) else None,
            ready=place.ready,
            identity=identity if as_computed else "",
            origin=came,
            formerly=self.plan_inputs.renames.get(node.name),
            write_scope=decision.write_scope,
            cursor_inputs=cursor_inputs,
            cursor_reads=tuple(read or other for read, other in zip(reads, plain, strict=True)) if any(reads) else (),
            source_types={name: self.columns.types(name) for name in node.sources} if rigid else None,
            inputs={name: self.ledger.position(name) for name in inputs},
            parents={name: self.graph.nodes[name].relation for name in node.parents},
            source_columns={name: self.columns.of(name) for name in node.sources},
            sources={
                name: None if place.ready else self._snapshot_method(node, name, decision, query)
                for name in inputs
                if name not in self.graph.nodes
            },
            changes=changes,
            compare=decision.compare and not place.ready,
            new_key=bool(node.settings.key and stale.old and stale.old.settings.key != node.settings.key),
            settles=settles,
            audits=tuple(
                audit_work(audit, self.graph, self.sql, self.plan_inputs.node_state(node.name).audits.get(audit.name))
                for audit in self.graph.audits_of.get(node.name, ())
            ),
            pre_hooks=self._hooks(node, node.settings.pre_hooks, place.relation),
            post_hooks=self._hooks(node, node.settings.post_hooks, place.relation),
            calls=node.calls,
            relations={key: self._relation(name) for key, name in node.definition.names.items()} if node.role else {},
        )

    def _hooks(self, node: Node, hooks: Iterable[Hook], this: Relation) -> tuple[Hook, ...]:
        dialect, place = node.definition.dialect, (node.path, 1)
        return tuple(
            structs.replace(hook, sql=snippet(hook.sql, dialect, self.sql, place, self.sql.relation(this)))
            for hook in hooks
        )

    def _identity(self, node: Node, inputs: Iterable[str]) -> str:
        """Equal for the same code over the same rows. A view has none, so it counts by its code."""
        if not (self.plan_inputs.versioned and node.holds_rows):
            return ""
        views = {name: each for name in inputs if (each := self.graph.nodes.get(name)) and not each.holds_rows}
        contents = {
            name: views[name].fingerprint if name in views else self.ledger.version(name)
            for name in inputs
            if not self.ledger.is_loader(name)
        }
        known = all(map(self._is_current, views))
        return digest(node.fingerprint, node.settings.without_metadata(), contents) if known else ""

    def _snapshot_method(self, node: Node, name: str, decision: Decision, query: Pinned) -> SnapshotMethod | None:
        observation, settings = self.plan_inputs.observations.get(name), node.settings
        if not (observation and observation.snapshot and observation.method and node.holds_rows):
            return None
        if name in query.sources - query.live:
            return structs.replace(observation.method, pinned=observation.snapshot.token)
        if not settings.ordered_by or (decision.axis is None and not settings.batch_size):
            return observation.method
        # Before its first build the column's type is not known, nor so whether its time zone applies.
        axis = decision.axis or axis_with(settings, settings.ordered_by, "timestamp")
        margin = self.propagation.margin(node, axis, name)
        doubt = _DAY if decision.axis is None and axis.timezone != "UTC" else 0
        return structs.replace(observation.method, margin=None if margin is None else margin + doubt)

    def _relation(self, name: str) -> Relation:
        return (
            self.graph.nodes[name].relation
            if name in self.graph.nodes
            else self.graph.sources[name].relation or Relation("", name)
        )

    def _column(self, name: str, column: str) -> str:
        known = self.columns.of(name) or ()
        return column if column in known else next((each for each in known if each.lower() == column.lower()), column)


def step_warnings(node: Node, gap: str | None, sql: Statements) -> tuple[str, ...]:
    return (*([f"The write of `{node.name}` is not atomic: {gap}."] if gap else ()), *untranslated(node, sql))


def _action(node: Node, work: Work) -> str:
    if work.ready:
        return "virtual_update"
    if node.is_action:
        return f"run_{node.role}"
    if work.write_scope.mode == "nothing":
        return "rename" if work.moves_from else "record"
    if work.write_scope.mode != "whole":
        return "replace_partitions" if node.settings.partitioned else str(node.settings.incremental_strategy)
    return "load_seed" if node.materialized == "seed" else f"{'replace' if work.found else 'create'}_{node.kind}"


def _unit(node: Node, decision: Decision) -> Unit:
    axis, write_scope = decision.axis, decision.write_scope
    if write_scope.preview:
        return {"range": dict(zip(("start", "end"), write_scope.preview, strict=True))}
    if write_scope.mode == "whole":
        return "full_model"
    if axis and write_scope.mode == "cursor":
        return {"range": {"start": moment(decision.start, axis), "end": None}}
    return {"partitions": keys(write_scope.known, axis) if axis and node.settings.partitioned else []}


def _category(node: Node, stale: Staleness) -> Category:
    harmless = stale.diff is not None and not stale.diff.breaking and not stale.functions
    return "non_breaking" if harmless and node.materialized != "function" else "breaking"


def _diff(old: str, new: str) -> str | None:
    return "\n".join(unified_diff(old.splitlines(), new.splitlines(), "built", "planned", lineterm="")) or None
