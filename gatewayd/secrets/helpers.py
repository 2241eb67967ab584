"""Spare threads, with which a scan uses a second core. Work never queues for one, so nobody waits for another's."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

_THREADS = 2
_pool = ThreadPoolExecutor(_THREADS, "gatewayd-scan")
_idle = threading.Semaphore(_THREADS)


def both(first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U | None]:
    """The result of `first`, and that of `second` if a helper was free to do it meanwhile."""
    if not _idle.acquire(blocking=False):
        return first(), None
    try:
        helper = _pool.submit(second)
        try:
            ours = first()
        finally:
            # A helper that has started may read from our descriptor, so it must finish before we leave.
            theirs = None if helper.cancel() else helper.result()
        return ours, theirs
    finally:
        _idle.release()
