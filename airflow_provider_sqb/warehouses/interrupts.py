"""Statements run on worker threads, so that a timeout or a signal reaches the caller at once."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from airflow_provider_sqb.warehouses.base import Warehouse

T = TypeVar("T")


@contextmanager
def cancel_on_interrupt(warehouse: Warehouse, pool: Executor) -> Iterator[None]:
    """Cancel the pool's statements and wait for their rollback, if the block is interrupted."""
    try:
        yield
    except BaseException:
        closing = threading.Thread(target=pool.shutdown, kwargs={"cancel_futures": True})
        closing.start()
        while closing.is_alive():  # a cancel that lands between two statements is lost, so repeat it
            closing.join(0.01)
            if closing.is_alive():
                warehouse.cancel()
                closing.join(0.2)
        raise


def run_interruptibly(warehouse: Warehouse, action: Callable[[], T]) -> T:
    """Run an action on a worker thread and return its result. An interrupt cancels the action's statements."""
    with ThreadPoolExecutor(1, "sqb") as pool, cancel_on_interrupt(warehouse, pool):
        return pool.submit(action).result()
