"""Makes and drops the views that show versioned tables, or prod's, under a model's name."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from msgspec import structs

from airflow_provider_sqb.execution.writing.own_views import OwnViews
from airflow_provider_sqb.plan.start_records import Pointer
from airflow_provider_sqb.relation import Relation
from airflow_provider_sqb.state.backend import Backend
from airflow_provider_sqb.state.lease import Lease
from airflow_provider_sqb.state.records import Namespace
from airflow_provider_sqb.state.store import Store
from airflow_provider_sqb.warehouses.transaction import Transaction

_AT_ONCE = 100


def apply_pointers(backend: Backend, namespace: Namespace, pointers: Sequence[Pointer]) -> None:
    for at in range(0, len(pointers), _AT_ONCE):
        _point(backend, namespace, pointers[at : at + _AT_ONCE])


def _point(backend: Backend, namespace: Namespace, pointers: Sequence[Pointer]) -> None:
    warehouse = backend.warehouse

    def write(due: dict[Pointer, Relation | None], own: OwnViews, tx: Transaction) -> list[Pointer]:
        """Gives those that are done. A view that others still read may have to wait for a later run."""
        present, done = warehouse.catalog(tx, [pointer.shown.view for pointer in due if pointer.shown]), []
        for pointer, old in due.items():
            if shown := pointer.shown:
                found = present[shown.view].kind if shown.view in present else None
                warehouse.replace(tx, "view", shown.view, warehouse.sql.all_of(shown.table), found, own.query_of)
            gone = old is None or (shown and shown.view == old) or warehouse.drop_view(tx, old)
            done += [pointer] if gone or shown else []
        return done

    def together(tx: Transaction) -> None:
        store = Store(warehouse, tx, namespace)
        _note(write(_claim(pointers, store), OwnViews(lambda action: action(store), warehouse.sql), tx), store)

    if backend.state_in_warehouse:
        warehouse.atomically(together)
        return
    with ExitStack() as stack:
        for name in sorted(pointer.name for pointer in pointers):
            stack.enter_context(Lease(backend, namespace, name)).tidy = True
        due = backend.with_store(namespace, partial(_claim, pointers))
        own = OwnViews(partial(backend.with_store, namespace), warehouse.sql)
        backend.with_store(namespace, partial(_note, warehouse.atomically(partial(write, due, own))))


def _claim(pointers: Sequence[Pointer], store: Store) -> dict[Pointer, Relation | None]:
    """Those that no other run has overtaken, each with its model's old view. From now on the new name is ours."""
    due = {}
    for pointer in pointers:
        node_state = store.lock(pointer.name)
        if (node_state.built.seq if node_state.built else 0) == pointer.base:
            due[pointer] = node_state.shown.view if node_state.shown else None
            if pointer.shown and not node_state.shown:
                store.save(structs.replace(node_state, shown=structs.replace(pointer.shown, columns="")))
    return due


def _note(done: Sequence[Pointer], store: Store) -> None:
    for pointer in done:
        store.save(structs.replace(store.lock(pointer.name), shown=pointer.shown))
