"""Index entries with their stat data. Git lists that data but has no command that sets it, so we write the file."""

import hashlib
import re
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gatewayd.history.git import Git

_STAGE_AND_ASSUME_VALID = 0xB000
_EXTENDED = 0x4000
_INTENT_TO_ADD = 1 << 29
_SKIP_WORKTREE = 1 << 30
_LISTED = re.compile(rb"(\d+) (\w+) (\d)\t([^\0]*)\0(.*\n.*\n.*\n.*\n.*)\tflags: (\w+)\n")
_NUMBER = re.compile(rb"\d+")


class IndexEntry(NamedTuple):
    path: bytes
    mode: bytes
    oid: bytes
    stage: int
    flags: int
    stat: bytes

    @property
    def staged(self) -> bool:
        """It would be in a commit, with conflicts settled for our side."""
        return self.stage in (0, 2) and not self.flags & _INTENT_TO_ADD


def read_index(git: Git) -> list[IndexEntry]:
    return [
        IndexEntry(path, mode, oid, int(stage), int(flags, 16), stat)
        for mode, oid, stage, path, stat, flags in _LISTED.findall(git.run("ls-files", "--stage", "--debug", "-z"))
    ]


def digest(entries: Iterable[IndexEntry]) -> bytes:
    """Of what is staged. A refresh, as editors make all the time, does not change it."""
    return hashlib.sha256(b"".join(b"%b\0%b %b %d\0" % entry[:4] for entry in entries)).digest()


def index_file(entries: Sequence[IndexEntry], object_format: str) -> bytes:
    """The format is that of gitformat-index(5), without extensions."""
    pieces = []
    version = 2
    for entry in entries:
        *times_and_inode, uid, gid, size = map(int, _NUMBER.findall(entry.stat))
        flags = entry.flags & _STAGE_AND_ASSUME_VALID | min(len(entry.path), 0xFFF)
        piece = struct.pack(">10I", *times_and_inode, int(entry.mode, 8), uid, gid, size)
        piece += bytes.fromhex(entry.oid.decode())
        if extended := (entry.flags & (_INTENT_TO_ADD | _SKIP_WORKTREE)) >> 16:
            version = 3
            piece += struct.pack(">HH", flags | _EXTENDED, extended) + entry.path
        else:
            piece += struct.pack(">H", flags) + entry.path
        pieces.append(piece + bytes(8 - len(piece) % 8))
    body = struct.pack(">4sII", b"DIRC", version, len(entries)) + b"".join(pieces)
    return body + hashlib.new(object_format, body).digest()
