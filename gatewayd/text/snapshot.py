"""One version of a file's bytes: what one pass learns, so that later requests need only the blocks that they serve.

File times cannot prove a snapshot current. So each block has a fingerprint, and no block is used without a
check against it (promise 4). The fingerprint is a GMAC under a key that never leaves the process, so a
file's writer cannot aim for a collision.
"""

import hashlib
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter

import stringzilla
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct

from gatewayd.deadline import Deadline
from gatewayd.errors import Changed
from gatewayd.limits import KIB
from gatewayd.text.decode import Encoding

BLOCK = 256 * KIB
BOM = "\ufeff".encode()

Read = Callable[[int, int], bytes]
"""Given an offset and a length, exactly those bytes."""

# One nonce for good is safe here: it only matters to those who see tags, and these are never shown.
_fingerprint: Callable[[bytes], bytes] = partial(AESGCM(os.urandom(16)).encrypt, bytes(12), b"")
_start = attrgetter("start")


class Block(Struct, frozen=True, gc=False):
    """A stretch of a file. It ends after a newline unless a very long line forces a cut between characters."""

    start: int
    end: int
    fingerprint: bytes
    lines_before: int
    newlines: int
    crs_through: int
    crlfs_through: int
    starts_line: bool
    ends_line: bool
    utf8: bool
    """Whether its bytes are valid UTF-8 that needs no decoding."""

    def is_in(self, read: Read) -> bool:
        return _fingerprint(read(self.start, self.end - self.start)) == self.fingerprint


class Snapshot(Struct, frozen=True, gc=False):
    """The first `extent` bytes of a file."""

    extent: int
    encoding: Encoding
    blocks: Sequence[Block]
    digest: str
    utf8: bool
    """Whether every block is."""
    _before_last: "hashlib._Hash | None"
    """The hash of all blocks but the last, from which a longer snapshot goes on."""

    def is_of(self, whole: bytes | None) -> bool:
        """Whether these are its bytes. It tells only for a file of one block."""
        return whole is not None and len(self.blocks) == 1 and _fingerprint(whole) == self.blocks[0].fingerprint

    def intact(self, read: Read, size: int, deadline: Deadline) -> int:
        """How many leading blocks a file of this size still has."""
        for number, block in enumerate(self.blocks):
            deadline.check()
            if block.end > size or not block.is_in(read):
                return number
        return len(self.blocks)


def take(read: Read, extent: int, encoding: Encoding, shorter: Snapshot | None, deadline: Deadline) -> Snapshot:
    """`shorter` is known to be right but for its last block. If time runs out, the result stops short of `extent`."""
    blocks: list[Block] = []
    sha, before_last = hashlib.sha256(), None
    if shorter and shorter._before_last:
        blocks, sha = list(shorter.blocks[:-1]), shorter._before_last.copy()
    start = blocks[-1].end if blocks else 0
    while start < extent:
        raw = read(start, min(BLOCK, extent - start))
        if start + len(raw) < extent:
            raw = raw[: _cut(raw, encoding)]
        before_last = sha.copy() if start else None
        sha.update(raw)
        blocks.append(_describe(raw, encoding, blocks[-1] if blocks else None))
        start += len(raw)
        if start < extent and not deadline.allows_more():
            break
    return Snapshot(start, encoding, blocks, sha.hexdigest(), all(block.utf8 for block in blocks), before_last)


def _cut(raw: bytes, encoding: Encoding) -> int:
    newline, carriage_return = encoding.newline, encoding.carriage_return
    end = raw.rfind(newline, len(raw) // 2) + len(newline)
    if end >= len(newline) and end % len(newline) == 0:
        return end
    end = encoding.whole_characters(raw)
    return end - len(carriage_return) if raw.endswith(carriage_return, 0, end) else end


def _describe(raw: bytes, encoding: Encoding, last: Block | None) -> Block:
    text = encoding.to_utf8(raw)[0] if encoding.wide else raw
    start = last.end if last else 0
    crs = stringzilla.count(text, b"\r") if b"\r" in text else 0
    return Block(
        start,
        start + len(raw),
        _fingerprint(raw),
        lines_before=last.lines_before + last.newlines if last else 0,
        newlines=stringzilla.count(text, b"\n"),
        crs_through=(last.crs_through if last else 0) + crs,
        crlfs_through=(last.crlfs_through if last else 0) + (stringzilla.count(text, b"\r\n") if crs else 0),
        starts_line=last is None or last.ends_line,
        ends_line=text.endswith(b"\n") or (last is None and text == BOM),
        utf8=not encoding.to_utf8(raw)[1] if encoding.utf8 else not encoding.wide and raw.isascii(),
    )


class Bytes:
    """A snapshot's bytes, from the open file. Raises `Changed` if the file no longer has them."""

    __slots__ = ("_read", "_recent", "snapshot", "whole")

    def __init__(self, snapshot: Snapshot, read: Read, whole: bytes | None = None) -> None:
        """`whole` is the very bytes that the snapshot was just taken from, or compared with."""
        self.snapshot = snapshot
        self._read = read
        self.whole = whole
        self._recent: dict[int, bytes] = {}

    def block(self, block: Block) -> bytes:
        if self.whole is not None:
            return self.whole[block.start : block.end]
        if (raw := self._recent.get(block.start)) is None:
            raw = self._read(block.start, block.end - block.start)
            if _fingerprint(raw) != block.fingerprint:
                raise Changed
            # A few are kept, since a margin reaches into the neighbours. Replaced whole, since threads share it.
            self._recent = dict([*list(self._recent.items())[-2:], (block.start, raw)])
        return raw

    def read(self, offset: int, length: int) -> bytes:
        """As much of this stretch as the snapshot has."""
        blocks, end = self.snapshot.blocks, offset + length
        if self.whole is not None:
            return self.whole[offset:end]
        covering = blocks[bisect_right(blocks, offset, key=_start) - 1 : bisect_left(blocks, end, key=_start)]
        return b"".join([self.block(block)[max(0, offset - block.start) : end - block.start] for block in covering])
