"""What one caller's sessions have been shown. Bounded (promise 7): the oldest observation goes first."""

import threading
from collections import OrderedDict
from hashlib import blake2b

from msgspec import Struct

from gatewayd import limits

ABSENT = ""
"""In place of a digest: the file was seen not to exist."""

Stretch = tuple[tuple[int, int], tuple[int, int]]
"""From one line and column up to another."""

_STRETCHES = 32


class Observation(Struct, frozen=True, gc=False):
    digest: str | None
    """The version that an edit may rely on."""
    whole: str | None
    """The version of which every line was shown, so that a write may replace it."""
    partial: str | None = None
    """The version that `stretches` are of."""
    stretches: tuple[Stretch, ...] = ()


_NOTHING = Observation(None, None)


def _short(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


class Observations:
    def __init__(self) -> None:
        self._seen: OrderedDict[bytes, Observation] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, session: str, path: str) -> Observation:
        return self._seen.get(_short(session) + _short(path), _NOTHING)

    def saw(self, session: str, path: str, digest: str, lines: int, shown: Stretch, *, truncated: bool) -> None:
        """A reply showed a stretch of a version that has so many lines. Stretches add up."""
        key, everything = _short(session) + _short(path), ((1, 1), (lines + 1, 1))
        with self._lock:
            old = self._seen.get(key, _NOTHING)
            stretches = _joined(shown, old.stretches) if old.partial == digest else (shown,) * (shown[0] < shown[1])
            if old.whole == digest or not lines or stretches == (everything,):
                self._put(key, Observation(digest, digest))
            else:
                self._put(key, Observation(old.digest if truncated else digest, None, digest, stretches))

    def saw_absent(self, session: str, path: str) -> None:
        with self._lock:
            self._put(_short(session) + _short(path), Observation(ABSENT, ABSENT))

    def wrote(self, session: str, path: str, digest: str) -> None:
        """An edit of a file that was seen in part leaves the rest of it unseen."""
        key = _short(session) + _short(path)
        with self._lock:
            partly = self._seen.get(key, _NOTHING).partial is not None
            self._put(key, Observation(digest, None, digest) if partly else Observation(digest, digest))

    def forget(self, session: str, path: str | None) -> int:
        prefix = _short(session)
        with self._lock:
            keys = [prefix + _short(path)] if path else [key for key in self._seen if key.startswith(prefix)]
            return sum(self._seen.pop(key, None) is not None for key in keys)

    def _put(self, key: bytes, observation: Observation) -> None:
        self._seen[key] = observation
        self._seen.move_to_end(key)
        while len(self._seen) > limits.OBSERVATIONS:
            self._seen.popitem(last=False)


def _joined(new: Stretch, old: tuple[Stretch, ...]) -> tuple[Stretch, ...]:
    """In order. Past a few that do not touch, the last are forgotten, and have to be read again."""
    joined: list[Stretch] = []
    for start, end in sorted([new, *old]):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif start < end:
            joined.append((start, end))
    return tuple(joined[:_STRETCHES])
