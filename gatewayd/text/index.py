"""What one pass over a file learns, so that later requests need only the blocks that they serve.

File times cannot prove an index current: a store through a shared mmap moves none. So each block has
a fingerprint, and no block is used without a check against it (promise 4). The fingerprint is a GMAC
under a key that never leaves the process, so a file's writer cannot aim for a collision.
"""

import hashlib
import os
from collections.abc import Callable
from functools import partial

import msgspec
import stringzilla
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gatewayd.deadline import Deadline
from gatewayd.errors import Changed
from gatewayd.limits import KIB
from gatewayd.text.decode import Encoding
from gatewayd.text.scanner import Mask, may_hold_guessable

BLOCK = 256 * KIB
BOM = "\ufeff".encode()
_URL_BYTES = 1024

Read = Callable[[int, int], bytes]
Stamp = tuple[int, int, int]

# One nonce for good is safe here: it only matters to those who see tags, and these are never shown.
fingerprint: Callable[[bytes], bytes] = partial(AESGCM(os.urandom(16)).encrypt, bytes(12), b"")


class Block(msgspec.Struct, gc=False):
    """A stretch of a file. It ends after a newline unless a very long line forces a cut between characters."""

    start: int
    end: int
    fingerprint: bytes
    lines_before: int
    newlines: int
    crlfs: int
    starts_line: bool
    ends_line: bool
    suspect: bool
    """It may hold a password in a URL."""
    masks: tuple[Mask, ...] | None = None
    """By offset in the file. None until it is scanned."""
    plain: bool = False
    """It is known to be valid UTF-8."""

    def load(self, read: Read) -> bytes:
        raw = read(self.start, self.end - self.start)
        if fingerprint(raw) != self.fingerprint:
            raise Changed
        return raw


class Index:
    """The first `extent` bytes of a file. Threads share it: only what scans find is added later."""

    __slots__ = (
        "_resume", "blocks", "digest", "encoding", "extent", "kept_masks", "line_ending", "rules", "scanned", "stamp",
        "values",
    )  # fmt: skip

    def __init__(self, read: Read, extent: int, encoding: Encoding, grown: "Index | None", deadline: Deadline) -> None:
        """`grown` is an index of the same file that is known to be right but for its last block."""
        self.extent = extent
        self.encoding = encoding
        self.stamp: Stamp | None = None
        """The size and times at which the file was last seen whole, if they can be relied on to move."""
        self.scanned = ""
        """The strictest `secrets.content` whose opening scan is done."""
        self.rules: frozenset[str] = frozenset()
        self.values: dict[bytes, str] = {}
        self.kept_masks = 0
        self.blocks: list[Block] = []
        sha = hashlib.sha256()
        if grown and grown._resume:
            self.blocks = [msgspec.structs.replace(block) for block in grown.blocks[:-1]]
            sha = grown._resume.copy()
        self._resume: hashlib._Hash | None = None
        start, before = (self.blocks[-1].end, self.blocks[-1].load(read)) if self.blocks else (0, b"")
        while start < extent:
            deadline.check()
            raw = read(start, min(BLOCK, extent - start))
            if start + len(raw) < extent:
                raw = memoryview(raw)[: self._cut(raw)].tobytes()
            elif start:
                self._resume = sha.copy()
            sha.update(raw)
            self.blocks.append(self._describe(raw, start, before))
            start, before = start + len(raw), raw
        self.digest = sha.hexdigest()
        self.line_ending = line_ending(sum(b.newlines for b in self.blocks), sum(b.crlfs for b in self.blocks))

    def weight(self) -> int:
        return 800 + 250 * len(self.blocks) + 200 * self.kept_masks + 600 * len(self.values)

    def intact(self, read: Read, size: int, deadline: Deadline) -> int:
        """How many leading blocks the file still has."""
        for number, block in enumerate(self.blocks):
            deadline.check()
            if block.end > size or fingerprint(read(block.start, block.end - block.start)) != block.fingerprint:
                return number
        return len(self.blocks)

    def _cut(self, raw: bytes) -> int:
        newline, carriage_return = self.encoding.newline, self.encoding.carriage_return
        end = raw.rfind(newline, len(raw) // 2) + len(newline)
        if end >= len(newline) and end % len(newline) == 0:
            return end
        end = self.encoding.whole_characters(raw)
        return end - len(carriage_return) if raw.endswith(carriage_return, 0, end) else end

    def _describe(self, raw: bytes, start: int, before: bytes) -> Block:
        text = self.encoding.to_utf8(raw)[0] if self.encoding.wide else raw
        last = self.blocks[-1] if self.blocks else None
        starts_line = last is None or last.ends_line
        return Block(
            start,
            start + len(raw),
            fingerprint(raw),
            lines_before=last.lines_before + last.newlines if last else 0,
            newlines=stringzilla.count(text, b"\n"),
            crlfs=stringzilla.count(text, b"\r\n") if b"\r" in text else 0,
            starts_line=starts_line,
            ends_line=text.endswith(b"\n") or (last is None and text == BOM),
            suspect=may_hold_guessable(raw if starts_line else before[-_URL_BYTES:] + raw),
        )


def line_ending(newlines: int, crlfs: int) -> str:
    return "lf" if not crlfs else "crlf" if crlfs == newlines else "mixed"
