"""The signed records that match a filter, from one log or many, in order. Memory does not grow with the logs."""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
import stringzilla

from gatewayd.audit.hand_overs import HandOvers
from gatewayd.audit.segment import BLOCK_BYTES, RECORD, VERSION, Damage, Segment, segments_in
from gatewayd.audit.tools import damage
from gatewayd.audit.tools.filters import Filter
from gatewayd.audit.tools.folders import logs_in
from gatewayd.audit.tools.pruned import read_trace
from gatewayd.limits import KIB, MIB

_MERGE_BYTES = 16 * MIB
"""Shared out among the logs, each of which has a block in memory while they are merged."""
_DAY = re.compile(rb'"time":"(\d{4}-\d\d-\d\d)')
_UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)


class Reader:
    """Each call of `lines` goes on from where the last one ended. Damage is reported, and the rest is still read."""

    def __init__(
        self, folder: Path, wanted: Filter, report: Callable[[Damage], None], advance: Callable[[int], None]
    ) -> None:
        self._folder = folder
        self._wanted = wanted
        self._report = report
        self._advance = advance
        self._sizes: dict[Path, int] = {}
        self._done: dict[Path, tuple[int, int]] = {}
        """For each segment, the offset and the record's number up to which it was read."""

    def lines(self) -> Iterator[bytes]:
        found = logs_in(self._folder).values()
        block_bytes = min(BLOCK_BYTES, max(4 * KIB, _MERGE_BYTES // len(found)))
        logs = [self._log(paths, block_bytes) for paths in found]
        return map(itemgetter(1), heapq.merge(*logs, key=itemgetter(0)) if len(logs) > 1 else logs[0])

    def gaps(self) -> Iterator[str]:
        """A sentence for each log that no longer has all of the period that is asked for."""
        for folder in logs_in(self._folder):
            with suppress(FileNotFoundError, Damage):  # `lines` reports damage.
                header = Segment(segments_in(folder)[0]).header
                if not header or not header.first or self._wanted.exact.get("log", header.log) != header.log:
                    continue
                pruned = read_trace(folder, header.log, HandOvers.beside(folder).onward(header.key))
                if not pruned or pruned.size < header.first:
                    yield f"log {header.log}: its records before number {header.first} are not here"
                elif self._wanted.since <= (pruned.newest or pruned.time):
                    gone = f"records up to {pruned.newest[:19]}Z" if pruned.newest else "earliest records"
                    yield f"log {header.log}: its {header.first:,} {gone} were pruned on {pruned.time[:10]}"

    def _log(self, paths: Sequence[Path], block_bytes: int) -> Iterator[tuple[str, bytes]]:
        for path in paths:
            try:
                if self._sizes.get(path) != (size := path.stat().st_size):
                    self._sizes[path] = size
                    yield from self._segment(Segment(path), block_bytes, last=path is paths[-1])
            except FileNotFoundError:
                pass  # Pruned just now.
            except Damage as found:
                self._report(found)
            self._advance(1)

    def _segment(self, segment: Segment, block_bytes: int, *, last: bool) -> Iterator[tuple[str, bytes]]:
        try:
            segment.check_tail(last=last)
        except Damage as found:
            self._report(found)
        header, head = segment.header, segment.head
        if not head:
            return
        offset, seq = self._done.get(segment.path, (0, header.first if header else 0))
        self._done[segment.path] = segment.signed_bytes, head.size
        # A quick test, which shows accidents. Only the full check shows an edit.
        looks_whole = header and header.segment == VERSION and header.signs(head)
        for block in segment.blocks(offset, block_bytes):
            records = stringzilla.count(block, b"\n" + RECORD) + block.startswith(RECORD)
            seq += records
            day = _DAY.search(block)
            if day and not self._wanted.covers_day(day[1].decode()) and stringzilla.count(block, day[0]) == records:
                continue
            if (rows := self._decode_block(block)) is None:
                looks_whole, rows = False, [self._decode_line(line) for line in block.split(b"\n")]
            if chosen := self._wanted.select(rows):
                lines = block.split(b"\n")
                yield from [(rows[n].time, lines[n]) for n in chosen]
        if not looks_whole or seq != head.size:
            damage.check(segment)

    def _decode_block(self, block: bytes) -> list[Any] | None:
        with suppress(*_UNREADABLE):
            rows = self._wanted.decoder.decode_lines(block)
            if block.isascii() and len(rows) == stringzilla.count(block, b"\n"):
                return rows
        return None

    def _decode_line(self, line: bytes) -> Any:
        with suppress(*_UNREADABLE):
            return self._wanted.decoder.decode(line if line.isascii() else b"")
        return self._wanted.decoder.decode(b"{}")
