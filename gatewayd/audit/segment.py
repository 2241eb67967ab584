"""The lines of a segment, and the check that they are what was signed.

A segment is a header, then batches. A batch is records and then a head: the signed size and root of
the tree. The first record of a batch holds a hash of the line before it, as does a header. So one
valid head vouches for every byte before it, and a check costs one signature a segment.

A segment is read a block at a time, so its size does not matter, and no descriptor is held in between.
"""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
import stringzilla

from gatewayd.audit.notes import Checkpoint, Verifier, b64
from gatewayd.audit.tree import Tree
from gatewayd.errors import SetupError, invalid
from gatewayd.limits import KIB, MIB

VERSION = 1
NAME = re.compile(r"\d{12,}\.jsonl")
RECORD = b'{"v":'
PREV = b',"prev":"'
RECORD_BYTES = 16 * MIB
BLOCK_BYTES = 1 * MIB
_HEAD = re.compile(rb'\{"head":(0|[1-9]\d{0,18}),"root":"([A-Za-z0-9+/]{43}=)","sig":"([A-Za-z0-9+/]{86}==)"\}')
_encode = msgspec.json.Encoder().encode


def file_name(first: int) -> str:
    return f"{first:012}.jsonl"


def segments_in(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if NAME.fullmatch(path.name)), key=lambda path: int(path.stem))


def link(line: bytes) -> str:
    return sha256(line).hexdigest()[:32]


def encode_fields(event: object) -> bytes:
    """A record's own fields, in ASCII, so that no reader of the log meets a raw control character."""
    try:
        encoded = _encode(event)
    except UnicodeEncodeError:
        # A file name that is not UTF-8. JSON readers reject a lone surrogate, so its escape is written as text.
        text = json.dumps(msgspec.to_builtins(event), ensure_ascii=False)
        encoded = re.sub("[\ud800-\udfff]", lambda found: rf"\\u{ord(found[0]):x}", text).encode()
        return encode_fields(json.loads(encoded))
    if not encoded.isascii() or b"\x7f" in encoded:
        encoded = json.dumps(msgspec.to_builtins(event), separators=(",", ":")).encode().replace(b"\x7f", b"\\u007f")
    if len(encoded) > RECORD_BYTES:
        raise invalid("This is too long for the audit log.")
    return encoded[1:]


def record_line(log: bytes, seq: int, prev: str, time: bytes, fields: bytes) -> bytes:
    linked = b'"prev":"%b",' % prev.encode() if prev else b""
    return b'{"v":%d,"log":"%b","seq":%d,%b"time":"%b",%b' % (VERSION, log, seq, linked, time, fields)


class Header(msgspec.Struct, forbid_unknown_fields=True):
    segment: int
    """The format's version."""
    log: str
    first: int
    prev: str
    key: str
    edge: list[bytes]
    """The tree before this segment, so that the segment can be checked, or continued, alone."""

    def line(self) -> bytes:
        return _encode(self)

    @classmethod
    def parse(cls, line: bytes) -> "Header | None":
        try:
            header = msgspec.json.decode(line, type=cls)
            Verifier.parse(header.key)
            Tree(header.first, header.edge)
        except (msgspec.MsgspecError, ValueError):
            return None
        return header if header.log.isascii() and header.log.isalnum() else None

    def signs(self, head: "Head") -> bool:
        return Verifier.parse(self.key).signed(Checkpoint(self.log, head.size, head.root).text(), head.signature)

    def checkpoint(self, head: "Head") -> str:
        """A head of this segment as a signed note."""
        return Verifier.parse(self.key).note(Checkpoint(self.log, head.size, head.root).text(), head.signature)


class Head(NamedTuple):
    size: int
    root: bytes
    signature: bytes

    def line(self) -> bytes:
        return f'{{"head":{self.size},"root":"{b64(self.root)}","sig":"{b64(self.signature)}"}}'.encode()

    @classmethod
    def parse(cls, line: bytes) -> "Head | None":
        found = _HEAD.fullmatch(line)
        head = cls(int(found[1]), b64decode(found[2]), b64decode(found[3])) if found else None
        return head if head and head.line() == line else None


class Damage(SetupError):
    def __init__(self, path: Path, line: int, what: str) -> None:
        super().__init__(f"{path}:{line}: {what}")


class Checked(NamedTuple):
    """A segment whose last head vouches for every line before it."""

    header: Header
    head: Head
    tree: Tree


class Segment:
    """A segment as it was when opened: signed up to the end of its last head, and then an unsigned tail.

    Everything here raises `Damage`, or FileNotFoundError once the segment has been pruned.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.head, self.signed_bytes = self._last_head()
        self.header = Header.parse(self.read(0, 8 * KIB).partition(b"\n")[0]) if self.head else None

    def read(self, start: int, end: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                file.seek(start)
                return file.read(end - start)
        except FileNotFoundError:
            raise
        except OSError as error:
            raise Damage(self.path, 1, f"cannot be read: {error.strerror}") from None

    def blocks(self, start: int = 0, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The signed part, in runs of whole lines."""
        wanted = size
        while start < self.signed_bytes:
            block = self.read(start, min(start + wanted, self.signed_bytes))
            if length := block.rfind(b"\n") + 1:
                block, start, wanted = block[:length], start + length, size
                yield block
            elif (wanted := 2 * wanted) > 4 * RECORD_BYTES:
                raise Damage(self.path, 1, "a line is longer than any that gatewayd writes, or was cut off")

    def lines(self) -> Iterator[bytes]:
        for block in self.blocks():
            yield from block.split(b"\n")[:-1]

    def records(self) -> Iterator[bytes]:
        return (line for line in self.lines() if line.startswith(RECORD))

    def check_tail(self, *, last: bool) -> None:
        """Raises `Damage` unless the tail is what a crash can leave: part of one batch, at the end of the log."""
        for start in range(self.signed_bytes, self.size, BLOCK_BYTES):
            block = self.read(start, min(start + BLOCK_BYTES + KIB, self.size))
            if b"}\r\n" in block:
                cause = "its line endings were changed to CRLF; copy the log as binary"
            elif not last or re.search(rb'(?m)^\{"head":.*\n.', block):
                cause = "no valid head signs the lines from here on"
            else:
                continue
            raise Damage(self.path, sum(block.count(b"\n") for block in self.blocks()) + 1, cause)

    def check(self) -> Checked:
        header, head = self.header, self.head
        if not header or not head:
            raise Damage(self.path, 1, "the header is missing or damaged")
        if header.segment != VERSION:
            raise Damage(self.path, 1, f"the format is version {header.segment}; this gatewayd reads {VERSION}")
        tree, before, chained = Tree(header.first, header.edge), RECORD, True
        links = -1  # The header has a `prev` too.
        for block in self.blocks():
            lines = block.split(b"\n")[:-1]
            tree.extend([line for line in lines if line.startswith(RECORD)])
            links += stringzilla.count(block, PREV)
            for line in lines:
                if not before.startswith(RECORD):
                    if follows(line, before):
                        links -= 1
                    elif not is_empty_batch(line, before, header):
                        chained = False
                before = line
        # A `prev` that is left over means that a head was removed.
        if not chained or links or (head.size, head.root) != (tree.size, tree.root()) or not header.signs(head):
            raise Damage(self.path, 1, "its lines are not the ones that were signed")
        return Checked(header, head, tree)

    def _last_head(self) -> tuple[Head | None, int]:
        for end in range(self.size, 0, -16 * KIB):
            start = max(0, end - 17 * KIB)  # The stretches overlap by more than a head.
            for found in reversed(list(re.finditer(rb'\n(\{"head":.*)(?=\n)', self.read(start, end)))):
                if head := Head.parse(found[1]):
                    return head, start + found.end() + 1
        return None, 0


def follows(record: bytes, line: bytes) -> bool:
    return record.startswith(RECORD) and record.find(PREV + link(line).encode(), 0, 128) > 0


def is_empty_batch(line: bytes, before: bytes, header: Header) -> bool:
    """Whether `line` only states the head again, which version 0.1.0 could do after an outage."""
    head = Head.parse(line)
    return head is not None and (line == before or (head.size == header.first and before == header.line()))
