"""The intent protocol: where rows and checkpoint cannot commit together, a write is announced in state first."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import structs

from airflow_provider_sqb.digest import digest
from airflow_provider_sqb.errors import TransientError
from airflow_provider_sqb.execution.writing.job import Journal
from airflow_provider_sqb.partitions.spans import NOTHING, Spans
from airflow_provider_sqb.plan.plan import Plan, Step
from airflow_provider_sqb.planning.strategies.operations import Announcement
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.changes import Change, merged
from airflow_provider_sqb.state.lease import Lease
from airflow_provider_sqb.state.records import Intent, NodeState, PendingWork, Shadow
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.transaction import Log


class Intents(Journal):
    """Of one batch of a step."""

    def __init__(self, backend: Backend, plan: Plan, step: Step, lease: Lease, found: Intent | None) -> None:
        super().__init__(found)
        self._backend, self._namespace, self._step, self._lease = backend, plan.namespace, step, lease
        self._found, self._landed = found, False
        self._statements = 0

    @contextmanager
    def publishing(self, what: Announcement) -> Iterator[None]:
        intent = _joined(self.unsettled, _intent(self._step, what))
        self._backend.with_store(self._namespace, lambda store: self._save(store, intent))
        self.unsettled = intent
        self._landed |= not what.atomic
        before = self._statements
        try:
            yield
        finally:
            self._landed |= self._statements - before > 1  # what failed may have followed the write itself
        self._landed = True

    def counting(self, log: Log) -> Log:
        def count(sql: str) -> None:
            self._statements += 1
            log(sql)

        return count

    def starting_rebuild(self, blank: Shadow) -> None:
        def abandon(store: Store) -> None:
            node_state = self._node_state(store)
            store.save(structs.replace(node_state, shadow=(node_state.shadow or blank).abandoned()))

        self._backend.with_store(self._namespace, abandon)

    def withdraw(self) -> None:
        """After a failure that is sure to have written nothing. Mending its cause then costs no rebuild."""
        if self.unsettled != self._found and (self._backend.warehouse.sql.transactional or not self._landed):
            self._backend.with_store(self._namespace, lambda store: self._save(store, self._found))

    def still_ours(self, store: Store) -> bool:
        """If not, a successor may have written before us. Then what we wrote is owed again."""
        if self._lease.renew(store):
            return True
        if self.unsettled:
            node_state, pending_work = (
                store.lock(self._step.name),
                structs.replace(self.unsettled.pending_work, id=self._lease.holder),
            )
            store.save(
                structs.replace(
                    node_state,
                    pending_work=(*node_state.pending_work, structs.replace(pending_work, work=self._lease.holder)),
                )
            )
        return False

    def _save(self, store: Store, intent: Intent | None) -> None:
        """Until a rename is recorded its intent goes with the old name, where a revert finds it too."""
        node_state, former = self._node_state(store), self._step.work.formerly
        if former and not (node_state.built or node_state.intent):
            node_state = store.lock(former)
        store.save(structs.replace(node_state, intent=intent))

    def _node_state(self, store: Store) -> NodeState:
        if not self._lease.renew(store):
            raise lost(self._step)
        return store.lock(self._step.name)


def lost(step: Step) -> TransientError:
    return TransientError(f"Another run took over `{step.name}`, as this one was silent for too long. Run again.")


def _intent(step: Step, what: Announcement) -> Intent:
    work = step.work
    changes = merged([*work.changes, *what.unforeseen])
    blind = [Change("data")] if not changes and what.spans != NOTHING and work.kind == "table" else []
    pending_work = PendingWork(
        id=digest(work.position, what.spans, changes),
        reason=step.reason,
        because_of=step.because_of,
        spans=what.spans,
        axis=what.axis,
        changes=(*changes, *blind),
        work=work.position.work,
    )
    return Intent(
        pending_work=pending_work,
        relation=work.relation,
        moves_from=what.moves_from,
        pointer=work.placement.pointer,
        unforeseen=what.unforeseen,
        by_cursor=what.by_cursor,
        high=what.high,
    )


def _joined(earlier: Intent | None, new: Intent) -> Intent:
    """Either write may have landed."""
    if earlier is None:
        return new
    parts = [each.pending_work for each in (earlier, new) if each.pending_work.spans != NOTHING] or [new.pending_work]
    axis = parts[-1].axis or earlier.pending_work.axis
    placed = all(each.spans is not None and each.axis == axis for each in parts)
    pending_work = structs.replace(
        new.pending_work,
        spans=Spans.union(each.spans or NOTHING for each in parts) if placed else None,
        axis=axis,
        changes=merged([*earlier.pending_work.changes, *new.pending_work.changes]),
    )
    first = earlier if earlier.by_cursor and axis and axis.along(earlier.pending_work.axis) else new
    unforeseen = merged(
        [*(earlier.unforeseen if earlier.pending_work.work == pending_work.work else ()), *new.unforeseen]
    )
    moves_from = new.moves_from or earlier.moves_from
    return structs.replace(
        new,
        pending_work=pending_work,
        moves_from=moves_from,
        unforeseen=unforeseen,
        by_cursor=first.by_cursor,
        high=first.high,
    )
