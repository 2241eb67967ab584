"""A snapshot as text: capped, masked and decoded.

`Document.chunks` is the only source of text. Each block that it yields was checked against the snapshot
that holds the digest (promise 4), and was masked before it was decoded (promise 5).
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

import stringzilla

from gatewayd.deadline import Deadline
from gatewayd.limits import KIB
from gatewayd.text.snapshot import BOM, Block, Bytes

Mask = tuple[int, int, bytes]
"""From where up to where the file's bytes are hidden, and the marker to show."""


class Document:
    """The first `end` bytes of a snapshot. `masks` gives those that touch a stretch of them."""

    lossy = False
    """Whether any text so far had bytes that could not be decoded."""
    shortened = False
    """Whether any of the text that was asked for has been left out, as a `Notebook` does."""
    _held = (-1, b"")

    def __init__(
        self, source: Bytes, end: int, masks: Callable[[int, int], Sequence[Mask]] | None, deadline: Deadline
    ) -> None:
        self._source = source
        self._blocks = blocks = source.snapshot.blocks
        self._end = end
        self._masks = masks
        self.deadline = deadline
        self.encoding = source.snapshot.encoding
        capped = end < source.snapshot.extent
        self._count = bisect_left(blocks, end, key=attrgetter("start")) if capped else len(blocks)
        self.total_lines, self._unfinished, self.line_ending = 0, False, "lf"
        if not self._count:
            return
        last = blocks[self._count - 1]
        newlines, crs, crlfs, self._unfinished = last.newlines, last.crs_through, last.crlfs_through, not last.ends_line
        if capped:
            text = self._text(self._count - 1)
            newlines = text.count(b"\n")
            before = blocks[self._count - 2] if self._count > 1 else None
            crs = text.count(b"\r") + (before.crs_through if before else 0)
            crlfs = text.count(b"\r\n") + (before.crlfs_through if before else 0)
            self._unfinished = not text.endswith(b"\n") if text else not last.starts_line
        self.total_lines = last.lines_before + newlines + self._unfinished
        if crs:
            self.line_ending = _line_ending(last.lines_before + newlines, crlfs, bare_crs=crs - crlfs)

    def chunks(self, first: int, last: int, column: int = 1) -> Iterator[tuple[int, bytes]]:
        """Valid UTF-8 from a column of line `first` to the end of line `last`, in pieces, each with its first line.

        The last piece ends with a newline. A CRLF is kept, and never split.
        """
        if first > last:
            return
        blocks = self._blocks
        begin = bisect_left(blocks, first - 1, key=_lines_through) if first > 1 else 0
        skip = column - 1
        for number in range(begin, self._count):
            self.deadline.check()
            block = blocks[number]
            line = block.lines_before + 1
            text = self._text(number)
            if line < first:
                text, line = text[after_lines(text, first - line) :], first
            if skip:
                text, skip = without_characters(text, skip)
            if last <= block.lines_before + block.newlines and last < self.total_lines:
                yield line, text[: after_lines(text, last - line + 1)]
                return
            if number == self._count - 1 and self._unfinished:
                text += b"\r\n" if text.endswith(b"\r") else b"\n"
            if text:
                yield line, text

    def _text(self, number: int) -> bytes:
        if self._held[0] != number:
            block = self._blocks[number]
            raw = self._source.block(block)
            if block.end > self._end:
                raw = raw[: self._end - block.start]
                raw = raw[: self.encoding.whole_characters(raw)].removesuffix(self.encoding.carriage_return)
            if self._masks and (masks := self._masks(block.start, block.start + len(raw))):
                text = self._masked(block, raw, masks)
            else:
                text = raw if block.utf8 else self._decoded(raw)
            self._held = (number, text if number else text.removeprefix(BOM))
        return self._held[1]

    def _masked(self, block: Block, raw: bytes, masks: Sequence[Mask]) -> bytes:
        """`raw` with a marker on each line of each mask."""
        unit = len(self.encoding.newline)
        pieces = []
        done = 0
        for begins, ends, marker in masks:
            # In UTF-16, a mask covers whole code units.
            start, end = begins - begins % unit - block.start, ends + -ends % unit - block.start
            hidden = self.encoding.to_utf8(raw[max(done, start) : end])[0].split(b"\n")
            markers = [marker if line else b"" for line in hidden]
            if start < 0 and not block.starts_line:
                markers[0] = b""  # The block before has shown this line's marker.
            pieces += [self._decoded(raw[done : max(done, start)]), b"\n".join(markers)]
            done = end
        return b"".join([*pieces, self._decoded(raw[done:])])

    def _decoded(self, raw: bytes) -> bytes:
        text, lossy = self.encoding.to_utf8(raw)
        self.lossy |= lossy
        return text


def _line_ending(newlines: int, crlfs: int, bare_crs: int) -> str:
    """A few bare CRs among many lines are part of the text."""
    if bare_crs > newlines:
        return "mixed" if newlines else "cr"
    return "lf" if not crlfs else "crlf" if crlfs == newlines else "mixed"


def _lines_through(block: Block) -> int:
    return block.lines_before + block.newlines


def after_lines(text: bytes, count: int) -> int:
    """The offset that follows the first `count` lines of `text`, which has that many."""
    start, step = 0, 8 * KIB
    while count > (passed := stringzilla.count(text, b"\n", start, start + step)) and start < len(text):
        start, count = start + step, count - passed
    stretch = text[start : start + step]
    return start + len(stretch) - len(stretch.split(b"\n", count)[-1])


def without_characters(text: bytes, count: int) -> tuple[bytes, int]:
    """`text` without the first `count` characters of its first line, and how many the line's next piece must drop."""
    line, newline, _ = text.partition(b"\n")
    if newline:
        line = line.removesuffix(b"\r")
    elif (length := stringzilla.utf8_count(line)) <= count:
        return b"", count - length
    return line.decode()[count:].encode() + text[len(line) :], 0
