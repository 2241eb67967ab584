"""The lines of a segment, and the check that they are what was signed.

A segment is a header, then batches. A batch is records and then a head: the signed size and root of
the tree. The first record of a batch holds a hash of the line before it, as does a header. So one
valid head vouches for every byte before it, and a check costs one signature a segment.
"""

import json
import re
from base64 import b64decode
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
import stringzilla

from gatewayd.audit.notes import Checkpoint, Verifier, b64
from gatewayd.audit.tree import Tree
from gatewayd.errors import SetupError

VERSION = 1
NAME = re.compile(r"\d{12,}\.jsonl")
LARGEST = 256 * 2**20
RECORD = b'{"v":'
_PREV = b',"prev":"'
_HEAD = re.compile(rb'\{"head":(0|[1-9]\d{0,18}),"root":"([A-Za-z0-9+/]{43}=)","sig":"([A-Za-z0-9+/]{86}==)"\}')
_encode = msgspec.json.Encoder().encode


def file_name(first: int) -> str:
    return f"{first:012}.jsonl"


def segments_in(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if NAME.fullmatch(path.name)), key=lambda path: int(path.stem))


def logs_in(folder: Path) -> dict[Path, list[Path]]:
    """The segments of each log at or beneath a folder: a state directory, or many gathered from other hosts."""
    folders = sorted({path.parent for path in folder.rglob("*.jsonl") if NAME.fullmatch(path.name)})
    if not folders:
        raise SetupError(f"there is no audit log in {folder}, or you may not read it; check --state-dir")
    return {each: segments_in(each) for each in folders}


def link(line: bytes) -> str:
    return sha256(line).hexdigest()[:32]


def encode_fields(fields: object) -> bytes:
    """A record's own fields, in ASCII, so that no reader of the log meets a raw control character."""
    encoded = _encode(fields)
    if not encoded.isascii() or b"\x7f" in encoded:
        encoded = json.dumps(msgspec.to_builtins(fields), separators=(",", ":")).encode().replace(b"\x7f", b"\\u007f")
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


class Segment:
    """A segment as it was when read. `signed` ends with its last head; `tail` is the unsigned rest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                data = file.read(min(path.stat().st_size, LARGEST + 1))
        except OSError as error:
            raise Damage(path, 1, f"cannot be read: {error.strerror}") from None
        if len(data) > LARGEST:
            raise Damage(path, 1, "larger than any segment that gatewayd writes")
        self.head: Head | None = None
        end = data.rfind(b"\n")
        while end > 0 and not self.head:
            start = data.rfind(b'\n{"head":', 0, end)
            self.head = Head.parse(data[start + 1 : data.find(b"\n", start + 1)]) if start >= 0 else None
            end = data.find(b"\n", start + 1) if self.head else start
        signed_bytes = end + 1 if self.head else 0
        self.tail = data[signed_bytes:]
        self.signed = data[:signed_bytes]
        self.header = Header.parse(data[: data.find(b"\n")]) if self.head else None

    @cached_property
    def lines(self) -> list[bytes]:
        return self.signed.split(b"\n")[:-1]

    def records(self) -> list[bytes]:
        return [line for line in self.lines if line.startswith(RECORD)]

    def tree_at(self, size: int) -> Tree:
        assert self.header
        tree = Tree(self.header.first, self.header.edge)
        tree.extend(self.records()[: size - tree.size])
        return tree

    def checkpoint(self) -> str:
        """The last head as a signed note."""
        assert self.header and self.head
        text = Checkpoint(self.header.log, self.head.size, self.head.root).text()
        return Verifier.parse(self.header.key).note(text, self.head.signature)

    def check_tail(self, *, last: bool) -> None:
        """Raises `Damage` unless the tail is what a crash can leave: part of one batch, at the end of the log."""
        if self.tail.count(b"}\r\n"):
            cause = "its line endings were changed to CRLF; copy the log as binary"
        elif (self.tail and not last) or re.search(rb'(?m)^\{"head":.*\n.', self.tail):
            cause = "no valid head signs the lines from here on"
        else:
            return
        raise Damage(self.path, self.signed.count(b"\n") + 1, cause)

    def looks_whole(self, values: int) -> bool:
        """A quick test, given how many JSON values it holds. It shows accidents; only `check` shows an edit."""
        header, head, signed = self.header, self.head, self.signed
        if not (header and head and header.segment == VERSION and signed.isascii()):
            return False
        counts = stringzilla.count(signed, b"\n"), stringzilla.count(signed, b"\n" + RECORD)
        return counts == (values, head.size - header.first) and _signed(header, head)

    def check(self) -> tuple[Header, Tree]:
        """The header, and the tree at the last head. Raises `Damage` unless that head vouches for every line."""
        header, head, lines = self.header, self.head, self.lines
        if not header or not head:
            raise Damage(self.path, 1, "the header is missing or damaged")
        if header.segment != VERSION:
            raise Damage(self.path, 1, f"the format is version {header.segment}; this gatewayd reads {VERSION}")
        tree = self.tree_at(2**64)
        linked = [_follows(lines[n], line) for n, line in enumerate(lines[:-1], 1) if not line.startswith(RECORD)]
        # The header has a `prev` too. One more than that means that a head was removed.
        chained = all(linked) and stringzilla.count(self.signed, _PREV) == len(linked) + 1
        if not chained or (head.size, head.root) != (tree.size, tree.root()) or not _signed(header, head):
            raise self._locate(header)
        return header, tree

    def _locate(self, header: Header) -> Damage:
        """The slow way: line by line, to say where the first damage is."""
        tree = Tree(header.first, header.edge)
        batch = 2
        for number, line in enumerate(self.lines[1:], 2):
            if line.startswith(RECORD):
                found = re.match(rb'\{"v":\d+,"log":"\w+","seq":(\d{1,19}),', line)
                if not found or int(found[1]) != tree.size:
                    seen = f"record {int(found[1])}" if found else "a damaged record"
                    return Damage(self.path, number, f"{seen} stands where record {tree.size} belongs")
                if number == batch and not _follows(line, self.lines[number - 2]):
                    return Damage(self.path, number - 1, "this line or the next was changed")
                if number != batch and _PREV in line:
                    return Damage(self.path, number, "the head before this record is missing")
                tree.extend([line])
            elif not (head := Head.parse(line)) or number == batch:
                return Damage(self.path, number, f"record {tree.size} is missing, or this line does not belong")
            elif (head.size, head.root) != (tree.size, tree.root()):
                records = f"{tree.size - number + batch} to {max(head.size, tree.size) - 1}"
                return Damage(self.path, batch, f"records {records} are not the ones that line {number} signed")
            else:
                batch = number + 1
        return Damage(self.path, len(self.lines), "the signature is not valid")


def _follows(record: bytes, line: bytes) -> bool:
    return record.startswith(RECORD) and record.find(_PREV + link(line).encode(), 0, 128) > 0


def _signed(header: Header, head: Head) -> bool:
    return Verifier.parse(header.key).signed(Checkpoint(header.log, head.size, head.root).text(), head.signature)
