"""Statements run on worker threads, so that a timeout or a signal reaches the caller at once."""

import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from airflow_provider_sqb.warehouses.base import Warehouse


@contextmanager
def cancelling(warehouse: Warehouse, pool: Executor) -> Iterator[None]:
    """If the caller is interrupted, cancels the pool's statements and waits for their rollback."""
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
