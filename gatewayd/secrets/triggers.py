"""Many expressions in one pass, by Hyperscan: linear, and without the GIL. It tells only where a match ends."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import hyperscan

from gatewayd.secrets.rule_cache import CacheEntry

_FEW = 5000


class Triggers:
    def __init__(self, expressions: Sequence[bytes], cache_dir: Path | None = None) -> None:
        entry = CacheEntry(cache_dir, "triggers", expressions)
        self._database = _stored(entry) or _compiled(expressions, entry)
        # Each scan under way needs working memory of its own.
        self._idle: list[hyperscan.Scratch] = []

    def scan(self, data: bytes, on_match: Callable[[int, int, int, int, Any], bool | None]) -> None:
        """Call `on_match(expression's number, 0, end, 0, None)` for each end of a match, until it is true."""
        try:
            scratch = self._idle.pop()
        except IndexError:
            scratch = hyperscan.Scratch(self._database)
        try:
            self._database.scan(data, on_match, scratch=scratch)
        finally:
            self._idle.append(scratch)

    def few_ends(self, data: bytes) -> list[tuple[int, int]] | None:
        """Each expression's number and end, in the order of `scan`. None if they are too many to hold."""
        ends: list[tuple[int, int]] = []

        def stop_if_full(number: int, _start: int, end: int, _flags: int, _context: Any) -> bool:
            ends.append((number, end))
            return len(ends) > _FEW

        try:
            self.scan(data, stop_if_full)
        except hyperscan.ScanTerminated:
            return None
        return ends


def _stored(entry: CacheEntry) -> hyperscan.Database | None:
    if content := entry.read():
        with suppress(hyperscan.error):  # It was compiled for another processor, or by another version.
            database = hyperscan.loadb(content, hyperscan.HS_MODE_BLOCK)
            hyperscan.Scratch(database)
            return database
    return None


def _compiled(expressions: Sequence[bytes], entry: CacheEntry) -> hyperscan.Database:
    database = hyperscan.Database()
    database.compile(list(expressions), ids=list(range(len(expressions))))
    entry.write(hyperscan.dumpb(database))
    return database
