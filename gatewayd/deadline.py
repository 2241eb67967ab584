"""A request's time (promise 7). Every loop over blocks, files or folders checks it."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, sleep
from typing import ClassVar

from gatewayd.errors import Reason, Refused

_SLICE_SECONDS = 0.0005
_COMPANY_SECONDS = 0.05


class Deadline:
    __slots__ = ("_end", "_pause", "_start")

    latest_request: ClassVar[list[float]] = [0.0]
    """When the pipeline last took a call."""

    def __init__(self, seconds: float) -> None:
        self._start = monotonic()
        self._end = self._start + seconds
        self._pause = self._start + 10 * _SLICE_SECONDS

    def announce(self) -> None:
        """Have long requests make way for this one."""
        self.latest_request[0] = self._start

    def cancel(self) -> None:
        self._end = float("-inf")

    @contextmanager
    def shortened(self, part: float) -> Iterator[None]:
        """For a while, end after this part of the remaining time."""
        spare = self.remaining() * (1 - part)
        self._end -= spare
        try:
            yield
        finally:
            self._end += spare

    def remaining(self) -> float:
        return max(0.0, self._end - monotonic())

    def check(self) -> None:
        if not self.allows_more():
            raise expired()

    def allows_more(self) -> bool:
        if (now := monotonic()) >= self._end:
            return False
        if now >= self._pause:
            # A busy thread gets the GIL and the core back before a woken one can take them, unless it sleeps.
            if self.latest_request[0] > max(self._start, now - _COMPANY_SECONDS):
                sleep(0.00005)
            self._pause = monotonic() + _SLICE_SECONDS
        return True


def expired() -> Refused:
    return Refused(Reason.DEADLINE_EXCEEDED, "The request ran out of time or was cancelled. Ask for less at once.")
