"""The kernel's FUSE protocol, as <linux/fuse.h> defines it. This module knows nothing of files or policy.

No library lets `OPEN` be answered `ENOSYS` while `READ` still names its inode. That is what lets the kernel
serve every repeated open and read by itself.
"""

import errno
import os
from contextlib import suppress
from enum import IntEnum
from functools import cache
from struct import Struct
from typing import NamedTuple

MAX_WRITE = 1024 * 1024
BUFFER_BYTES = MAX_WRITE + 8192
ROOT = 1


class Op(IntEnum):
    LOOKUP = 1
    FORGET = 2
    GETATTR = 3
    SETATTR = 4
    READLINK = 5
    SYMLINK = 6
    MKNOD = 8
    MKDIR = 9
    UNLINK = 10
    RMDIR = 11
    RENAME = 12
    LINK = 13
    READ = 15
    WRITE = 16
    STATFS = 17
    FSYNC = 20
    INIT = 26
    FSYNCDIR = 30
    INTERRUPT = 36
    DESTROY = 38
    BATCH_FORGET = 42
    READDIRPLUS = 44
    RENAME2 = 45


_IN_HEADER = Struct("<IIQQ16x")
_OUT_HEADER = Struct("<IiQ")
_INIT_IN = Struct("<IIII")
_INIT_OUT = Struct("<IIIIHHIIH34x")
_ATTR = Struct("<QQQqqqIIIIIII4xI4x")
_ENTRY_OUT = Struct("<Q8xQQII")
_ATTR_OUT = Struct("<QI4x")
_DIRENT = Struct("<QQII")
_STATFS_OUT = Struct("<QQQQQIII28x")

IO_IN = Struct("<8xQII8xI4x")
"""Of READ, WRITE and READDIRPLUS: offset, size, the request's flags, and those that the file was opened with."""
SETATTR_IN = Struct("<I12xQ8xqq8xII4xI4xII4x")
"""Which fields count; size; the seconds and then the nanoseconds of atime and mtime; mode, uid and gid."""
MAKE_IN = {Op.MKDIR: Struct("<I4x"), Op.MKNOD: Struct("<I12x")}
RENAME_IN = {Op.RENAME: Struct("<Q"), Op.RENAME2: Struct("<QI4x")}
NUMBER = Struct("<Q")
FORGET_ONE = Struct("<QQ")
WRITE_OUT = Struct("<I4x")

SET_MODE, SET_UID, SET_GID, SET_SIZE, SET_ATIME, SET_MTIME, _, SET_ATIME_NOW, SET_MTIME_NOW = (1 << n for n in range(9))
WRITE_FROM_CACHE = GETATTR_OF_OPEN_FILE = 1

# ASYNC_READ, BIG_WRITES, AUTO_INVAL_DATA, DO_READDIRPLUS, PARALLEL_DIROPS, MAX_PAGES and CACHE_SYMLINKS.
_WANTED = sum(1 << bit for bit in (0, 5, 12, 13, 18, 22, 23))
_NO_OPEN = 1 << 17 | 1 << 24  # NO_OPEN_SUPPORT and NO_OPENDIR_SUPPORT, since Linux 5.1.
_MINOR = 31
_INVAL_INODE, _INVAL_ENTRY = 2, 3
_gone = suppress(OSError)
"""Whoever asked is gone, or the kernel no longer knows what a notice names."""
_NO_ATTRIBUTES = bytes(_ATTR.size)


class Attributes(NamedTuple):
    node: int
    seconds: float
    """How long the kernel may rely on these."""
    name_seconds: float
    """And on the name's leading here."""
    inode: int
    size: int
    mode: int
    uid: int
    gid: int
    mtime_ns: int
    stat: os.stat_result

    def packed(self) -> bytes:
        stat = self.stat
        (atime, a), (mtime, m) = divmod(stat.st_atime_ns, 10**9), divmod(self.mtime_ns, 10**9)
        ctime, c = divmod(stat.st_ctime_ns, 10**9)
        return _ATTR.pack(
            self.inode, self.size, stat.st_blocks, atime, mtime, ctime, a, m, c, self.mode, stat.st_nlink,
            self.uid, self.gid, stat.st_blksize,
        )  # fmt: skip


@cache
def _split(seconds: float) -> tuple[int, int]:
    return divmod(int(seconds * 10**9), 10**9)


def entry(found: Attributes) -> bytes:
    (name_seconds, name_ns), (seconds, ns) = _split(found.name_seconds), _split(found.seconds)
    return _ENTRY_OUT.pack(found.node, name_seconds, seconds, name_ns, ns) + found.packed()


def no_entry(seconds: float) -> bytes:
    """An absence that the kernel may remember."""
    whole, ns = _split(seconds)
    return _ENTRY_OUT.pack(0, whole, 0, ns, 0) + _NO_ATTRIBUTES


def attributes(found: Attributes) -> bytes:
    return _ATTR_OUT.pack(*_split(found.seconds)) + found.packed()


def listed_size(name: bytes) -> int:
    return _ENTRY_OUT.size + _ATTR.size + _DIRENT.size + (len(name) + 7 & ~7)


def listed(name: bytes, position: int, found: Attributes) -> bytes:
    """One entry of a listing. `position` is where the listing goes on after it."""
    dirent = _DIRENT.pack(found.inode, position, len(name), found.mode >> 12)
    return b"".join((entry(found), dirent, name, bytes(-len(name) % 8)))


def statfs(s: os.statvfs_result) -> bytes:
    return _STATFS_OUT.pack(s.f_blocks, s.f_bfree, s.f_bavail, s.f_files, s.f_ffree, s.f_bsize, s.f_namemax, s.f_frsize)


def greeting(body: bytes) -> bytes:
    major, minor, readahead, offered = _INIT_IN.unpack_from(body)
    if major != 7 or offered & _NO_OPEN != _NO_OPEN:
        raise OSError(errno.EPROTO, "the kernel's FUSE is too old")
    return _INIT_OUT.pack(7, min(minor, _MINOR), readahead, offered & _WANTED, 64, 48, MAX_WRITE, 1, MAX_WRITE // 4096)


def names(body: bytes) -> list[str]:
    """The names in a request. The kernel sends only single components, and nothing else is believed."""
    found = os.fsdecode(body).split("\0")[:-1]
    if not found or any(name in ("", ".", "..") or "/" in name for name in found):
        raise OSError(errno.EINVAL, "not a name")
    return found


class Device:
    """An open /dev/fuse that is mounted."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def receive(self, buffer: memoryview) -> tuple[int, int, int, bytes] | None:
        """The next request's opcode, number, node and body. None once the mount is gone."""
        while True:
            try:
                os.readv(self._descriptor, (buffer,))
            except FileNotFoundError:
                continue  # It was interrupted before we got it.
            except OSError:
                return None
            length, opcode, unique, node = _IN_HEADER.unpack_from(buffer)
            return opcode, unique, node, buffer[_IN_HEADER.size : length].tobytes()

    def reply(self, unique: int, body: bytes, error: int = 0) -> None:
        with _gone:
            os.writev(self._descriptor, (_OUT_HEADER.pack(_OUT_HEADER.size + len(body), error, unique), body))

    def forget_attributes(self, node: int) -> None:
        """The kernel drops the content too if it then finds another mtime or size. This never waits."""
        self.reply(0, Struct("<Qqq").pack(node, -1, 0), _INVAL_INODE)

    def forget_listing(self, node: int) -> None:
        self.reply(0, Struct("<Qqq").pack(node, 0, 0), _INVAL_INODE)

    def forget_name(self, folder: int, name: str) -> None:
        """This waits for the requests that hold the folder's lock. Never call it from a request."""
        encoded = os.fsencode(name)
        self.reply(0, Struct("<QI4x").pack(folder, len(encoded)) + encoded + b"\0", _INVAL_ENTRY)
