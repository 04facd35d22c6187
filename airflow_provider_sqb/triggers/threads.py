"""Keeps blocking calls off the triggerer's event loop."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from asgiref.sync import sync_to_async

T = TypeVar("T")

# Slow scans must not use up the loop's own threads, which Airflow and other triggers need.
_SCANS = ThreadPoolExecutor(16, "sqb-watch")


async def off_loop(call: Callable[[], T], *, slow: bool = False) -> T:
    """Makes the call on a thread, through asgiref, by which Airflow's look-ups find their way back to the loop."""
    return await sync_to_async(call, thread_sensitive=False, executor=_SCANS if slow else None)()
