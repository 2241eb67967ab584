"""A file as one request sees it: indexed, capped, masked and decoded.

`Document.chunks` is the only source of text. Each block that it yields was checked against the index
that holds the digest (promise 4), and was masked before it was decoded (promise 5).
"""

import os
import time
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from operator import attrgetter

import stringzilla

from gatewayd.cache import Cache
from gatewayd.deadline import Deadline
from gatewayd.errors import Changed, Reason, Refused
from gatewayd.limits import KIB, MIB
from gatewayd.text import masking
from gatewayd.text.decode import Binary, Encoding
from gatewayd.text.index import BOM, Block, Index, Read, line_ending
from gatewayd.text.masking import Masking, masked_text
from gatewayd.text.scanner import Scanner, marker

SCANNED_WHOLE = 16 * MIB
_SNIFFED = 8 * KIB
_ALWAYS_CHECKED = 1 * MIB


class Library:
    """What requests share: the scanner, and the indexes of recently read files."""

    def __init__(self, scanner: Scanner, indexes: Cache[Index] | None = None) -> None:
        self.scanner = scanner
        self.indexes = indexes or Cache[Index](32 * MIB)

    def apart(self) -> "Library":
        return Library(self.scanner.apart(), self.indexes)


class Document:
    """Raises `Changed`, here or later, if the file is not what its index says. Call `finish` last."""

    lossy = False
    _first: bytes | None = None
    _held = (-1, b"")
    _scans: Masking | None = None

    def __init__(
        self,
        library: Library,
        read: Read,
        stat: os.stat_result,
        deadline: Deadline,
        encoding: Encoding,
        cap: int,
        secrets: str,
        kind: str,
        afresh: bool = False,
    ) -> None:
        self._library = library
        self._read = read
        self._kind = kind
        self._masked = secrets != "allow"
        self._stamp = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        self._key = (stat.st_dev, stat.st_ino, encoding.name, kind)
        self.deadline = deadline
        self.size = size = stat.st_size
        self.capped = size > cap
        self._end = cap if self.capped else size
        whole = size <= SCANNED_WHOLE or secrets == "deny"
        self._index = index = self._current_index(size if whole else min(size, cap + masking.MARGIN), encoding, afresh)
        self.encoding = index.encoding
        if self._masked and index.scanned not in (secrets, "whole"):
            self._opening_scan(secrets, whole)
        if secrets == "deny" and index.rules:
            raise Refused(Reason.DENIED, "The file holds a credential, so the policy denies it.", "secrets.content")
        self._measure()

    @property
    def credentials(self) -> frozenset[str]:
        """The rules that have found something in the file so far."""
        return self._index.rules if self._masked else frozenset()

    @property
    def digest(self) -> str:
        """Empty where it is withheld. Ask after reading, which may find a credential."""
        return "" if self.capped or self.credentials else self._index.digest

    def masks_in(self, text: bytes) -> int:
        return sum(text.count(marker(rule)) for rule in self.credentials)

    def chunks(self, first: int, last: int, column: int = 1) -> Iterator[tuple[int, bytes]]:
        """Valid UTF-8 from a column of line `first` to the end of line `last`, in pieces, each with its first line.

        The last piece ends with a newline. A CRLF is kept, and never split.
        """
        if first > last:
            return
        blocks = self._index.blocks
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
                text, skip = _without_characters(text, skip)
            if last <= block.lines_before + block.newlines and last < self.total_lines:
                yield line, text[: after_lines(text, last - line + 1)]
                return
            if number == self._count - 1 and self._unfinished:
                text += b"\r\n" if text.endswith(b"\r") else b"\n"
            if text:
                yield line, text

    def finish(self, now: os.stat_result) -> None:
        """Given the file's status after reading: if it moved, the bytes must still be there, as after an append."""
        if (now.st_size, now.st_mtime_ns, now.st_ctime_ns) != self._stamp:
            index = self._index
            if now.st_size < self.size or index.intact(self._read, now.st_size, self.deadline) < len(index.blocks):
                raise Changed
        if self._scans:
            self._remember(self._index)

    def _remember(self, index: Index) -> None:
        self._library.indexes.put(self._key, index, index.weight())

    def _masking(self) -> Masking:
        if not self._scans:
            read = self._read if self._first is None else partial(_at_hand, self._first)
            self._scans = Masking(self._index, read, self._library.scanner, self._kind, self.deadline)
        return self._scans

    def _reread(self, offset: int, length: int) -> bytes:
        """Reads, sparing a file of one block a second trip to the disk."""
        if offset or length != self.size:
            return self._read(offset, length)
        if self._first is None:
            self._first = self._read(0, length)
        return self._first

    def _current_index(self, extent: int, encoding: Encoding, afresh: bool) -> Index:
        old = self._library.indexes.get(self._key)
        if old and old.stamp == self._stamp and old.extent == extent and not afresh:
            return old
        # A small file is checked against its index every time. A large one is, unless its times vouch for it.
        stamp = self._stamp if extent > _ALWAYS_CHECKED and _settled(self._stamp[2]) else None
        intact = old.intact(self._reread, extent, self.deadline) if old else 0
        if old and old.extent == extent and intact == len(old.blocks):
            old.stamp = stamp
            return old
        self._library.indexes.drop(self._key)
        head = self._reread(0, extent if extent <= 32 * _SNIFFED else 2 * _SNIFFED)[: 2 * _SNIFFED]
        encoding = encoding.unless_bom(head)
        if (encoding.to_utf8(head)[0] if encoding.wide else head).find(b"\0", 0, _SNIFFED) >= 0:
            raise Binary
        grown = old if old and old.extent <= extent and 0 < len(old.blocks) - 1 <= intact else None
        index = Index(self._reread, extent, encoding, grown, self.deadline)
        if grown:
            Masking(index, self._read, self._library.scanner, self._kind, self.deadline).inherit(grown.blocks[-1].start)
        index.stamp = stamp
        self._remember(index)
        return index

    def _opening_scan(self, secrets: str, whole: bool) -> None:
        try:
            if whole:
                self._masking().scan_all(until_found=secrets == "deny")
            else:
                self._masking().scan_suspects()
            self._index.scanned = "whole" if secrets == "mask" and whole else secrets
        except Changed:
            self._index.stamp = None
            raise
        finally:
            self._remember(self._index)

    def _measure(self) -> None:
        blocks = self._index.blocks
        self._count = bisect_left(blocks, self._end, key=attrgetter("start")) if self.capped else len(blocks)
        self.line_ending = self._index.line_ending
        self.total_lines, self._unfinished = 0, False
        if not self._count:
            return
        last = blocks[self._count - 1]
        newlines, self._unfinished = last.newlines, not last.ends_line
        if self.capped:
            text = self._text(self._count - 1)
            newlines = text.count(b"\n")
            self._unfinished = not text.endswith(b"\n") if text else not last.starts_line
            crlfs = sum(block.crlfs for block in blocks[: self._count - 1]) + text.count(b"\r\n")
            self.line_ending = line_ending(last.lines_before + newlines, crlfs)
        self.total_lines = last.lines_before + newlines + self._unfinished

    def _text(self, number: int) -> bytes:
        if self._held[0] == number:
            return self._held[1]
        index = self._index
        block = index.blocks[number]
        try:
            # A file of one block was checked a moment ago, and those very bytes are at hand.
            raw = self._first if self._first and len(index.blocks) == 1 else block.load(self._read)
            clean = block.masks == () and not index.rules
            masks = self._masking().masks(number, raw) if self._masked and not clean else []
        except Changed:
            index.stamp = None
            raise
        cut = block.end > self._end
        if cut:
            raw = raw[: self._end - block.start]
            raw = raw[: self.encoding.whole_characters(raw)].removesuffix(self.encoding.carriage_return)
        if masks:
            text, lossy = masked_text(block, raw, masks, self.encoding)
        elif block.plain:
            text, lossy = raw, False
        else:
            text, lossy = self.encoding.to_utf8(raw)
            block.plain = text is raw and not cut
        self.lossy |= lossy
        self._held = (number, text if number else text.removeprefix(BOM))
        return self._held[1]


def _at_hand(content: bytes, offset: int, length: int) -> bytes:
    return content[offset : offset + length]


def _lines_through(block: Block) -> int:
    return block.lines_before + block.newlines


def _settled(ctime_ns: int) -> bool:
    """Whether a further write is sure to move the file's times. Clocks are coarse: 2 s on some filesystems."""
    return time.time_ns() - ctime_ns > (50 * 10**6 if ctime_ns % 10**9 else 3 * 10**9)


def after_lines(text: bytes, count: int) -> int:
    """The offset that follows the first `count` lines of `text`, which has that many."""
    start, step = 0, 8 * KIB
    while count > (passed := stringzilla.count(text, b"\n", start, start + step)) and start < len(text):
        start, count = start + step, count - passed
    stretch = text[start : start + step]
    return start + len(stretch) - len(stretch.split(b"\n", count)[-1])


def _without_characters(text: bytes, count: int) -> tuple[bytes, int]:
    """`text` without the first `count` characters of its first line, and how many the line's next piece must drop."""
    line, newline, _ = text.partition(b"\n")
    if newline:
        line = line.removesuffix(b"\r")
    elif (length := stringzilla.utf8_count(line)) <= count:
        return b"", count - length
    return line.decode()[count:].encode() + text[len(line) :], 0
