"""Bounds the memory of all scans together, without letting slow scans hold up ordinary ones (promise 7).

A scan is slow when it finds much, and each finding takes kilobytes while it is made. Scans start in the quick lane,
which has a few places. One that proves slow gives up its place, and waits for the slow lane, which has one.
"""

import threading
from collections.abc import Callable
from time import monotonic
from typing import Self, TypeVar

from kingfisher_sdk import CancellationToken

from gatewayd.deadline import Deadline

T = TypeVar("T")

_QUICK_PLACES = 4
_QUICK_SECONDS = 0.1
_QUICK_STEPS = 1000
_SMALL_BYTES = 16 * 1024
"""Data up to this size cannot take much memory, and waits for nothing."""


class Lanes:
    def __init__(self) -> None:
        self.quick = threading.Semaphore(_QUICK_PLACES)
        self.slow = threading.Semaphore(1)
        self.running: dict[CancellationToken, Callable[[], bool]] = {}

    def cancel_overdue(self) -> None:
        for token, is_overdue in self.running.copy().items():
            if is_overdue():
                token.cancel()


class Turn:
    """One scan's place in the lanes."""

    def __init__(self, lanes: Lanes, size: int, deadline: Deadline) -> None:
        self._lanes = lanes
        self._deadline = deadline
        self._is_small = size <= _SMALL_BYTES
        self._place: threading.Semaphore | None = None
        self._steps = 0

    def __enter__(self) -> Self:
        if not self._is_small:
            self._move_to(self._lanes.quick)
        return self

    def __exit__(self, *_: object) -> None:
        if self._place:
            self._place.release()

    def step(self, count: int = 1) -> None:
        """Count a piece of work that may leave a finding."""
        self._deadline.check()
        self._steps += count
        if self._steps > _QUICK_STEPS and self._place is self._lanes.quick:
            self._move_to(self._lanes.slow)

    def run(self, work: Callable[[CancellationToken], T]) -> T:
        """Native work, which ends with RuntimeError when cancelled. If it proves slow, it starts again."""
        is_quick = self._place is self._lanes.quick
        limit = monotonic() + _QUICK_SECONDS
        token = CancellationToken()
        self._lanes.running[token] = lambda: not self._deadline.remaining() or (is_quick and monotonic() > limit)
        try:
            return work(token)
        except RuntimeError:
            if not (is_quick and token.is_cancelled):
                raise
        finally:
            del self._lanes.running[token]
        self._move_to(self._lanes.slow)
        return self.run(work)

    def _move_to(self, lane: threading.Semaphore) -> None:
        if self._place:
            self._place.release()
            self._place = None
        while not lane.acquire(timeout=0.05):
            self._deadline.check()
        self._place = lane
