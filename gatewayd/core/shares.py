"""Each caller's share of the gateway: its quotas, its workers and its memory (promise 7)."""

import queue
import threading
from time import monotonic

from gatewayd import limits
from gatewayd.core.observations import Observations
from gatewayd.deadline import Deadline, expired
from gatewayd.errors import Reason, Refused
from gatewayd.policy.callers import Caller
from gatewayd.policy.schema import Limits
from gatewayd.text.document import Library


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


class Share:
    def __init__(self, library: Library) -> None:
        self.library = library.apart()
        self.observations = Observations()
        self._requests = _Bucket()
        self._bytes = _Bucket()
        self._in_flight = self._unsent = 0
        self._lock = threading.Lock()
        self._workers: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(limits.WORKERS):
            self._workers.put(None)

    def enter(self, quota: Limits, deadline: Deadline) -> None:
        """Wait for one of the caller's workers. `leave` gives it back."""
        self.check_bytes(quota)
        with self._lock:
            if self._in_flight >= limits.CALLS_IN_FLIGHT or self._unsent > limits.UNSENT_BYTES:
                raise _limited("Too many of this caller's calls are under way", "limits.in_flight", 0.1)
            if rate := quota.requests_per_second:
                if (wait := self._requests.wait(rate, max(0.0, rate - 1))) > 0:
                    raise _limited(f"The quota is {rate:g} requests a second", "limits.requests_per_second", wait)
                self._requests.spent += 1
            self._in_flight += 1
        try:
            self._workers.get(timeout=deadline.remaining())
        except queue.Empty:
            with self._lock:
                self._in_flight -= 1
            raise expired() from None

    def leave(self) -> None:
        self._workers.put(None)
        with self._lock:
            self._in_flight -= 1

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

    def hold(self, size: int) -> None:
        """Count (or, if negative, stop counting) reply bytes that the caller has not taken yet."""
        with self._lock:
            self._unsent += size


def _limited(cause: str, rule: str, wait: float) -> Refused:
    wait = round(wait + 0.001, 3)
    return Refused(Reason.RATE_LIMITED, f"{cause}. Try again in {wait:g} s.", rule, wait)


class Shares:
    """By the caller's name, so that a reload resets no quota and loses no observation."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._shares: dict[str, Share] = {}

    def of(self, caller: Caller) -> Share:
        return self._shares.get(caller.name) or self._shares.setdefault(caller.name, Share(self._library))
