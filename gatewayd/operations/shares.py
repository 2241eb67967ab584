"""Each caller's share of the gateway: its quotas, its workers and its memory (promise 7).

A caller always has one worker of its own, and room for a reply. More of either comes from what all callers
share, so that the whole process is bounded and yet nobody can be starved.
"""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from time import monotonic

from gatewayd import limits
from gatewayd.deadline import Deadline
from gatewayd.errors import Reason, Refused
from gatewayd.operations.observations import Observations
from gatewayd.policy.schema import Limits

_PATIENCE_SECONDS = 0.01


def _tokens(count: int) -> SimpleQueue[None]:
    tokens: SimpleQueue[None] = SimpleQueue()
    for _ in range(count):
        tokens.put(None)
    return tokens


class _Bucket:
    """What was spent, draining at a steady rate. The rate is passed in because a reload may change it."""

    def __init__(self) -> None:
        self.spent = 0.0
        self._at = monotonic()

    def wait(self, per_second: float, allowed: float) -> float:
        """Seconds until no more than `allowed` is spent."""
        before, self._at = self._at, monotonic()
        self.spent = max(0.0, self.spent - (self._at - before) * per_second)
        return (self.spent - allowed) / per_second


class Shares:
    """By the caller's name, so that a reload resets no quota and loses no observation."""

    def __init__(self) -> None:
        self._shares: dict[str, Share] = {}
        self.workers = _tokens(limits.SHARED_WORKERS)
        self.lock = threading.Lock()
        self.unsent = 0

    def of(self, caller: str) -> "Share":
        return self._shares.get(caller) or self._shares.setdefault(caller, Share(self))


class Turn:
    """A call's hold on a worker. `end` may be called more than once."""

    __slots__ = ("taken",)

    def __init__(self) -> None:
        self.taken: list[SimpleQueue[None]] = []

    def take(self, tokens: SimpleQueue[None], seconds: float) -> bool:
        try:
            tokens.get(seconds > 0, seconds)
        except Empty:
            return False
        self.taken.append(tokens)
        return True

    def end(self) -> None:
        while self.taken:
            self.taken.pop().put(None)


class Share:
    def __init__(self, everyone: Shares) -> None:
        self.observations = Observations()
        self._everyone = everyone
        self._lock = everyone.lock
        self._requests = _Bucket()
        self._bytes = _Bucket()
        self._unsent = 0
        self._in_flight = _tokens(limits.CALLS_IN_FLIGHT)
        self._workers = _tokens(limits.WORKERS)
        self._own_worker = _tokens(1)

    def wait_for_turn(self, quota: Limits, deadline: Deadline) -> Turn:
        self.check_bytes(quota)
        turn = Turn()
        try:
            if not turn.take(self._in_flight, 0):
                raise _crowded()
            self._check_rate(quota)
            while not turn.take(self._workers, deadline.remaining()):
                deadline.check()
            while not (turn.take(self._own_worker, 0) or turn.take(self._everyone.workers, _PATIENCE_SECONDS)):
                deadline.check()
            self._check_room()  # Only now, since the calls ahead of this one have made their replies while it waited.
        except BaseException:
            turn.end()
            raise
        return turn

    def _check_rate(self, quota: Limits) -> None:
        if rate := quota.requests_per_second:
            with self._lock:
                if (wait := self._requests.wait(rate, max(0.0, rate - 1))) > 0:
                    raise _limited(f"The quota is {rate:g} requests a second", "limits.requests_per_second", wait)
                self._requests.spent += 1

    def check_bytes(self, quota: Limits) -> None:
        """A reply's size is known only afterwards, so the quota may be overdrawn, and then has to be waited off."""
        if allowed := quota.bytes_per_minute:
            with self._lock:
                wait = self._bytes.wait(allowed / 60, allowed - 1)
            if wait > 0:
                raise _limited(f"The quota is {allowed:,} bytes a minute", "limits.bytes_per_minute", wait)

    def spend(self, quota: Limits, size: int) -> None:
        if quota.bytes_per_minute:
            with self._lock:
                self._bytes.spent += size

    def hold(self, size: int) -> Callable[[], None]:
        """Count a reply's bytes, until the returned function is called. Refuses if others took the room meanwhile."""
        self._check_room()
        self._count_unsent(size)
        return lambda: self._count_unsent(-size)

    def _check_room(self) -> None:
        if self._unsent > (limits.UNSENT_BYTES if self._everyone.unsent < limits.ALL_UNSENT_BYTES else limits.MIB):
            raise _crowded()

    def _count_unsent(self, size: int) -> None:
        with self._lock:
            self._unsent += size
            self._everyone.unsent += size


def _crowded() -> Refused:
    return _limited("Too many of this caller's calls are under way", "limits.in_flight", 0.1)


def _limited(cause: str, rule: str, wait: float) -> Refused:
    wait = round(wait + 0.001, 3)
    return Refused(Reason.RATE_LIMITED, f"{cause}. Try again in {wait:g} s.", rule, wait)
