"""What one caller's sessions have seen. Bounded (promise 7): the oldest observation goes first."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from hashlib import blake2b

from gatewayd import limits

ABSENT = ""
"""In place of a digest: the file was seen not to exist."""


def _short(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


class Observations:
    def __init__(self) -> None:
        self._digests: OrderedDict[bytes, str] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, session: str, path: str) -> str | None:
        return self._digests.get(_short(session) + _short(path))

    def put(self, session: str, seen: Iterable[tuple[str, str]]) -> None:
        prefix, digests = _short(session), self._digests
        with self._lock:
            for path, digest in seen:
                digests[key := prefix + _short(path)] = digest
                digests.move_to_end(key)
            while len(digests) > limits.OBSERVATIONS:
                digests.popitem(last=False)

    def forget(self, session: str, path: str | None) -> int:
        prefix = _short(session)
        with self._lock:
            keys = [prefix + _short(path)] if path else [key for key in self._digests if key.startswith(prefix)]
            return sum(self._digests.pop(key, None) is not None for key in keys)
