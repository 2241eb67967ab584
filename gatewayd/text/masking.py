"""Which bytes of an indexed file are masked (promise 5).

A block is scanned once, with a margin on both sides, before any of its text is shown or searched.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import stringzilla

from gatewayd.deadline import Deadline
from gatewayd.limits import KIB
from gatewayd.text.decode import Encoding
from gatewayd.text.index import Block, Index, Read
from gatewayd.text.scanner import Mask, Scanner, marker, merged

MARGIN = 64 * KIB
_RUN = 4
_KEPT_MASKS = 20_000
# A found value is also masked where it recurs without the context that gave it away. A short one is not:
# with the password "postgres", the masks themselves would tell it.
_ECHO_BYTES = range(12, 513)
_ECHOES = 256

_helpers = ThreadPoolExecutor(2, "gatewayd-scan")
_start = attrgetter("start")


class Masking:
    """One request's scans of one file."""

    def __init__(self, index: Index, read: Read, scanner: Scanner, kind: str, deadline: Deadline) -> None:
        self._index = index
        self._read = read
        self._scanner = scanner
        self._kind = kind
        self._deadline = deadline
        self._unkept: dict[int, tuple[Mask, ...]] = {}
        self._ahead = 1

    def inherit(self, old_end: int) -> None:
        """After an append: keep the scans that did not reach the old end of the file, and what they found."""
        for block in self._index.blocks:
            if block.end + MARGIN > old_end:
                block.masks = None
            elif block.masks:
                self._index.kept_masks += len(block.masks)
                self._note(block.masks)

    def scan_all(self, *, until_found: bool) -> None:
        self._ahead = 2 * _RUN
        for number, block in enumerate(self._index.blocks):
            if until_found and self._index.rules:
                return
            if block.masks is None and number not in self._unkept:
                self._scan_from(number)

    def scan_suspects(self) -> None:
        for number, block in enumerate(self._index.blocks):
            if self._index.rules:
                return
            if block.suspect and block.masks is None:
                self._ahead = 1
                self._scan_from(number)

    def masks(self, number: int, raw: bytes) -> list[Mask]:
        """Those that touch a block, whose bytes are `raw`."""
        block = self._index.blocks[number]
        if block.masks is None and number not in self._unkept:
            self._scan_from(number)
        found = self._unkept[number] if block.masks is None else block.masks
        return merged([*found, *self._echoes(block, raw)]) if self._index.rules else []

    def _scan_from(self, first: int) -> None:
        """Scan a block and, the longer a request has gone on, the more of those after it."""
        blocks = self._index.blocks
        limit = min(len(blocks), first + self._ahead)
        end = next((n for n in range(first + 1, limit) if blocks[n].masks is not None), limit)
        self._ahead = min(2 * self._ahead, 2 * _RUN)
        self._unkept = {}
        if end - first <= _RUN // 2:
            self._keep(first, end, self._scan(first, end))
            return
        middle = (first + end) // 2
        helper = _helpers.submit(self._scan, middle, end)
        try:
            self._keep(first, middle, self._scan(first, middle))
        finally:
            # A helper that has started reads from our descriptor, so it must finish before we leave.
            theirs = None if helper.cancel() else helper.result()
        self._keep(middle, end, self._scan(middle, end) if theirs is None else theirs)

    def _scan(self, first: int, end: int) -> list[Mask]:
        self._deadline.check()
        blocks = self._index.blocks
        start, data = self._bytes(blocks[first].start - MARGIN, blocks[end - 1].end + MARGIN)
        masks = self._scanner.scan(data, self._kind, self._deadline)
        width = 2 if self._index.encoding.wide else 1
        # In UTF-16, a mask covers whole code units.
        return [Mask(start + a - a % width, start + b + b % width, rule) for a, b, rule in masks]

    def _keep(self, first: int, end: int, masks: list[Mask]) -> None:
        index = self._index
        for number, block in enumerate(index.blocks[first:end], first):
            own = tuple(mask for mask in masks if mask.end > block.start and mask.start < block.end)
            self._note(own)  # First, so that no other thread sees a scanned block in a file without findings.
            if not own or index.kept_masks + len(own) <= _KEPT_MASKS:
                index.kept_masks += len(own)
                block.masks = own
            else:
                self._unkept[number] = own

    def _note(self, masks: tuple[Mask, ...]) -> None:
        index = self._index
        if not masks:
            return
        index.rules |= {mask.rule for mask in masks}
        short = [mask for mask in masks if mask.end - mask.start in _ECHO_BYTES]
        if short and len(index.values) < _ECHOES:
            offset, data = self._bytes(short[0].start, short[-1].end)
            for start, end, rule in short:
                if len(index.values) < _ECHOES:
                    index.values[data[start - offset : end - offset]] = rule

    def _echoes(self, block: Block, raw: bytes) -> Iterator[Mask]:
        values = self._index.values.copy()
        offset = block.start
        if values and not (block.starts_line and block.ends_line):
            offset, raw = self._bytes(block.start - _ECHO_BYTES.stop, block.end + _ECHO_BYTES.stop)
        for value, rule in values.items():
            found = stringzilla.find(raw, value)
            while found >= 0:
                start, end = offset + found, offset + found + len(value)
                if end > block.start and start < block.end and not (self._index.encoding.wide and start % 2):
                    yield Mask(start, end, rule)
                found = stringzilla.find(raw, value, found + len(value))

    def _bytes(self, start: int, end: int) -> tuple[int, bytes]:
        """A stretch of the file, clipped to the index and checked against it, and where it starts."""
        blocks = self._index.blocks
        start = max(0, start)
        covering = blocks[bisect_right(blocks, start, key=_start) - 1 : bisect_left(blocks, end, key=_start)]
        pieces = [block.load(self._read)[max(0, start - block.start) : end - block.start] for block in covering]
        return start, b"".join(pieces)


def masked_text(block: Block, raw: bytes, masks: list[Mask], encoding: Encoding) -> tuple[bytes, bool]:
    """`raw` as UTF-8 with a marker on each line of each mask, and whether decoding it lost anything."""
    pieces = []
    lossy = False
    done = 0
    for mask in masks:
        start, end, rule = mask.start - block.start, mask.end - block.start, mask.rule
        if start >= len(raw):
            break
        text, lost = encoding.to_utf8(raw[done : max(done, start)])
        lossy |= lost
        hidden = encoding.to_utf8(raw[max(0, start) : end])[0].split(b"\n")
        markers = [marker(rule) if line else b"" for line in hidden]
        if start < 0 and not block.starts_line:
            markers[0] = b""  # The block before has shown this line's marker.
        pieces += [text, b"\n".join(markers)]
        done = end
    text, lost = encoding.to_utf8(raw[done:])
    return b"".join([*pieces, text]), lossy or lost
