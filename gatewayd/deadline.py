"""A request's time (promise 7). Every loop over blocks, files or folders checks it."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from gatewayd.errors import Reason, Refused


class Deadline:
    __slots__ = ("_end",)

    def __init__(self, seconds: float) -> None:
        self._end = monotonic() + seconds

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
        if monotonic() >= self._end:
            raise expired()


def expired() -> Refused:
    return Refused(Reason.DEADLINE_EXCEEDED, "The request ran out of time or was cancelled. Ask for less at once.")
