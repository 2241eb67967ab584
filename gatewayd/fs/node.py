"""A file that was found but not yet opened, and the one way to open it (promises 1 and 2).

A `Node` pins an inode with an O_PATH descriptor, which reads nothing and does not wake a FIFO or a
device. The guards judge `Node.path`; `open` then reopens that very inode, so no later rename or link
can put another file in its place, and `confirm` asks the kernel where the inode is now.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from stat import S_ISDIR, S_ISREG

from gatewayd.errors import Changed

PIN = os.O_PATH | os.O_NOFOLLOW
_RECENT_NS = 2 * 10**9

_own_descriptors = os.open("/proc/self/fd", os.O_PATH)


def _after_fork() -> None:
    # In a child, the inherited handle would still name the parent's descriptors.
    fresh = os.open("/proc/self/fd", os.O_PATH)
    os.dup2(fresh, _own_descriptors, inheritable=False)
    os.close(fresh)


os.register_at_fork(after_in_child=_after_fork)


class Absence(Enum):
    """Why a path led to no file."""

    MISSING = "missing"
    ESCAPED = "escaped"
    LOOP = "loop"
    FORBIDDEN = "forbidden"


class Nowhere:
    """A path that led to no file. `trail` is as in `Node`."""

    __slots__ = ("path", "trail", "why")

    def __init__(self, path: str, why: Absence, trail: Sequence[str]) -> None:
        self.path = path
        self.why = why
        self.trail = trail

    def close(self) -> None:
        pass


class Node:
    """`path` is absolute, without links. `trail` has the other spellings that led here; they must be judged too."""

    __slots__ = ("_pin", "_reader", "path", "stat", "trail")

    def __init__(self, pin: int, path: str, stat: os.stat_result, trail: Sequence[str] = ()) -> None:
        self._pin = pin
        self._reader = -1
        self.path = path
        self.stat = stat
        self.trail = trail

    def close(self) -> None:
        os.close(self._pin)
        if self._reader >= 0:
            os.close(self._reader)

    @property
    def is_folder(self) -> bool:
        return S_ISDIR(self.stat.st_mode)

    def link_target(self) -> str:
        return os.readlink("", dir_fd=self._pin)

    def open(self) -> int:
        """A descriptor for reading, which `close` closes."""
        if self._reader < 0:
            if not (S_ISREG(self.stat.st_mode) or S_ISDIR(self.stat.st_mode)):
                raise AssertionError("only regular files and folders are opened")
            try:
                # Without O_NONBLOCK, whoever holds a lease on the file could stall us for 45 s.
                self._reader = os.open(str(self._pin), os.O_RDONLY | os.O_NONBLOCK, dir_fd=_own_descriptors)
            except BlockingIOError:
                raise Changed from None
        return self._reader

    def read(self, offset: int, length: int) -> bytes:
        """Exactly these bytes of the open file. Never mmap: a truncation would kill the process."""
        data = os.pread(self._reader, length, offset)
        if len(data) != length:
            raise Changed
        return data

    def confirm(self) -> os.stat_result:
        """Check, after reading, that the file is still where it was judged to be. Returns its status now."""
        now = os.fstat(self._pin)
        if now.st_nlink > self.stat.st_nlink and S_ISREG(now.st_mode):
            raise Changed
        if time.time_ns() - now.st_ctime_ns < _RECENT_NS:
            self._outwait_unlink()
        self._confirm_place()
        return now

    def _confirm_place(self) -> None:
        # A folder on the way may have been moved out of the root, or to a denied name, after we passed it.
        # A removed name reads "... (deleted)". A filesystem that ignores case may answer in another case.
        place = os.readlink(str(self._pin), dir_fd=_own_descriptors)
        if place != self.path and place.casefold() != self.path.casefold():
            raise Changed

    def _outwait_unlink(self) -> None:
        """Let a removal of this name, if one is under way, finish.

        Removing a hard link to a secret lowers the link count to 1 a moment before the name is marked deleted.
        The kernel holds the folder's lock throughout, and reading the folder waits for that lock.
        """
        if S_ISREG(self.stat.st_mode):
            try:
                folder = os.open(os.path.dirname(self.path), os.O_RDONLY | os.O_DIRECTORY)
            except PermissionError:
                return  # A folder that we may enter but not read: the place is still confirmed.
            except OSError:
                raise Changed from None
            try:
                with suppress(OSError):  # From its end, where the filesystem allows, there is nothing to copy.
                    os.lseek(folder, 0, os.SEEK_END)
                with os.scandir(folder) as entries:
                    next(entries, None)
            finally:
                os.close(folder)
