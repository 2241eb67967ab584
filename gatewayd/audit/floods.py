"""Refusals that come too fast to record one by one. Each is still counted."""

import threading
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from gatewayd.model.events import Access

SOURCES = 4
"""How many peers and tokens are told apart between two drains. A client can make up any number."""


class Floods:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recorded: set[Access] = set()
        self._counts: Counter[Access] = Counter()

    def folds(self, refusal: Access) -> bool:
        """Whether a refusal is only counted. The first of its kind since a `drain` is not."""
        with self._lock:
            kind = refusal
            if kind not in self._recorded and len(self._recorded) >= SOURCES:
                kind = _without_source(refusal)
            if kind not in self._recorded:
                self._recorded.add(kind)
                return False
            self._counts[kind] += 1
            return True

    def add(self, refusals: Iterable[Access]) -> None:
        """Count refusals that could not be recorded."""
        with self._lock:
            for refusal in refusals:
                self._counts[_without_source(refusal)] += refusal.count or 1

    def drain(self) -> list[Access]:
        with self._lock:
            counts, self._counts, self._recorded = self._counts, Counter(), set()
        return [replace(kind, count=count) for kind, count in counts.items()]


def _without_source(refusal: Access) -> Access:
    return replace(refusal, peer=None, token_fingerprint=None, count=None)
