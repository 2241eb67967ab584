"""A bounded cache whose entries differ in size (promise 7)."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class Cache(Generic[V]):
    """Drops the least recently used entries once their weights add up to more than `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> V | None:
        try:
            self._entries.move_to_end(key)
            return self._entries[key][0]
        except KeyError:
            return None

    def put(self, key: Hashable, value: V, weight: int) -> None:
        with self._lock:
            self._room += self._entries.pop(key, (None, 0))[1] - weight
            self._entries[key] = value, weight
            while self._room < 0:
                self._room += self._entries.popitem(last=False)[1][1]

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._room += self._entries.pop(key, (None, 0))[1]
