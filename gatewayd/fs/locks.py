"""The locks that other processes hold on a workspace's files, and our own against them."""

import fcntl
import os
import struct
from pathlib import Path

from gatewayd.fs.node import Node, own_descriptors

_WHOLE_FILE = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


def range_locked(descriptor: int) -> bool:
    """Whether anyone holds a lock of fcntl(2) on the file."""
    return bool(struct.unpack_from("h", fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, _WHOLE_FILE))[0] != fcntl.F_UNLCK)


def locked(node: Node) -> bool:
    """Whether anyone holds a lock of either kind on the file."""
    try:
        fcntl.flock(node.open(), fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(node.open(), fcntl.LOCK_UN)
        return range_locked(node.open())
    except BlockingIOError:
        return True
    except OSError:
        return False  # We may not read it, or its filesystem has no locks.


class Lock:
    """Keeps every other process from locking any part of a file. Raises BlockingIOError if one has done so."""

    def __init__(self, node: Node) -> None:
        self._descriptor = os.open(str(node.pin), os.O_RDWR | os.O_NONBLOCK, dir_fd=own_descriptors)
        try:
            fcntl.fcntl(self._descriptor, fcntl.F_OFD_SETLK, _WHOLE_FILE)
        except OSError:
            self.release()
            raise

    def release(self) -> None:
        os.close(self._descriptor)


def locked_through_views() -> set[int]:
    """The inode numbers of the files that programs have locked on filesystems without a disk, as a view is."""
    rows = [row.split() for row in Path("/proc/locks").read_text().splitlines()]
    return {int(row[-3].rpartition(":")[2]) for row in rows if row[1] == "POSIX" and row[-3].startswith("00:")}
