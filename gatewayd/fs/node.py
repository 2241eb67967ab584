"""A file that was found but not yet opened, and the one way to open it (promises 1 and 2).

A `Node` pins an inode with an O_PATH descriptor, which reads nothing and does not wake a FIFO or a
device. The guards judge `Node.path`; `open` then reopens that very inode, so no later rename or link
can put another file in its place, and `confirm` asks the kernel where the inode is now.
"""

import errno
import fcntl
import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum
from stat import S_ISDIR, S_ISREG
from typing import TYPE_CHECKING, Self

from gatewayd.errors import Changed
from gatewayd.fs.paths import join

if TYPE_CHECKING:
    from gatewayd.fs.root import Root

PIN = os.O_PATH | os.O_NOFOLLOW
_RECENT_NS = 2 * 10**9
_TICK_NS = 50 * 10**6
_REMOVED = " (deleted)"

own_descriptors = os.open("/proc/self/fd", os.O_PATH)


def _after_fork() -> None:
    # In a child, the inherited handle would still name the parent's descriptors.
    fresh = os.open("/proc/self/fd", os.O_PATH)
    os.dup2(fresh, own_descriptors, inheritable=False)
    os.close(fresh)


os.register_at_fork(after_in_child=_after_fork)


class Absence(Enum):
    """Why a path led to no file."""

    MISSING = "missing"
    ESCAPED = "escaped"
    LOOP = "loop"
    FORBIDDEN = "forbidden"


ABSENCES = {
    errno.ENOENT: Absence.MISSING,
    errno.ENOTDIR: Absence.MISSING,
    errno.ENAMETOOLONG: Absence.MISSING,
    errno.EACCES: Absence.FORBIDDEN,
    errno.EPERM: Absence.FORBIDDEN,
}


def settled(stat: os.stat_result) -> bool:
    """Whether a further change is sure to move the file's times. Clocks are coarse: 2 s on some filesystems."""
    return time.time_ns() - stat.st_ctime_ns > (_TICK_NS if stat.st_ctime_ns % 10**9 else 3 * 10**9)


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

    __slots__ = ("_reader", "_root", "path", "pin", "stat", "trail")

    def __init__(self, root: "Root", pin: int, path: str, stat: os.stat_result, trail: Sequence[str] = ()) -> None:
        self._root = root
        self.pin = pin
        self._reader = -1
        self.path = path
        self.stat = stat
        self.trail = trail

    def close(self) -> None:
        os.close(self.pin)
        if self._reader >= 0:
            os.close(self._reader)

    @property
    def is_folder(self) -> bool:
        return S_ISDIR(self.stat.st_mode)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stat_of(self, name: str) -> os.stat_result | None:
        """The status of this folder's entry, if it is there."""
        try:
            return os.stat(name, dir_fd=self.pin, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def entries(self) -> Iterator[os.DirEntry[str]]:
        """Every entry of this folder, in no order."""
        with os.scandir(self.open()) as found:
            yield from found

    def stat_now(self) -> os.stat_result:
        return os.fstat(self.pin)

    def child(self, name: str) -> "Node | None":
        """An entry of this folder, if it is still there."""
        try:
            pin = os.open(name, PIN, dir_fd=self.pin)
        except OSError as error:
            if error.errno not in ABSENCES:
                raise
            return None
        return Node(self._root, pin, join(self.path, name), os.fstat(pin))

    def link_target(self) -> str:
        return os.readlink("", dir_fd=self.pin)

    def open(self) -> int:
        """A descriptor for reading, which `close` closes."""
        if self._reader < 0:
            if not (S_ISREG(self.stat.st_mode) or S_ISDIR(self.stat.st_mode)):
                raise AssertionError("only regular files and folders are opened")
            try:
                # Without O_NONBLOCK, whoever holds a lease on the file could stall us for 45 s.
                self._reader = os.open(str(self.pin), os.O_RDONLY | os.O_NONBLOCK, dir_fd=own_descriptors)
            except BlockingIOError:
                raise Changed from None
        return self._reader

    def read(self, offset: int, length: int) -> bytes:
        """Exactly these bytes of the open file. Never mmap: a truncation would kill the process."""
        data = os.pread(self._reader, length, offset)
        if len(data) != length:
            raise Changed
        return data

    def read_some(self, offset: int, length: int) -> bytes:
        """As many of these bytes as the file has."""
        return os.pread(self.open(), length, offset) if length > 0 else b""

    def again(self) -> "Node":
        """The same file, for somebody else to close."""
        twin = object.__new__(type(self))
        Node.__init__(twin, self._root, os.dup(self.pin), self.path, self.stat)
        return twin

    def times_vouch(self) -> bool:
        """Whether any change to the open file's bytes from now on will move its times.

        A write sets them as it begins and may go on for long, and a store through a shared mmap may move none.
        """
        if not settled(self.stat):
            return False
        try:
            # The kernel grants a read lease only while nobody has the file open for writing.
            fcntl.fcntl(self._reader, fcntl.F_SETSIG, signal.SIGURG)  # The default, SIGIO, would end the process.
            fcntl.fcntl(self._reader, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(self._reader, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return False
        except OSError:
            # Leases are for a file's owner. This seek takes the inode's lock, so it outwaits a write under way.
            with suppress(OSError):
                os.lseek(self._reader, 0, os.SEEK_DATA)
        return True

    def confirm(self) -> os.stat_result:
        """Check, after reading, that the file is still where it was judged to be. Returns its status now."""
        now = os.fstat(self.pin)
        if now.st_nlink > self.stat.st_nlink and S_ISREG(now.st_mode):
            raise Changed
        if time.time_ns() - now.st_ctime_ns < _RECENT_NS:
            self._outwait_unlink()
        # A folder on the way may have been moved out of the root, or to a denied name, after we passed it.
        place = os.readlink(str(self.pin), dir_fd=own_descriptors)
        if place.endswith(_REMOVED):
            self._confirm_by_name(now)
        elif place != self.path and place.casefold() != self.path.casefold():  # Some filesystems ignore case.
            self._refresh_root()
            raise Changed
        return now

    def _confirm_by_name(self, before: os.stat_result) -> None:
        """The kernel's mark of a removed name may also be part of a real one, or be on a bind mount's source.

        So the name is looked up again, over a time in which no link to the file was made or removed.
        """
        self._refresh_root()
        if not settled(before) and self._root.holds(self):
            time.sleep(_TICK_NS / 10**9)
        if not (settled(before) and self._root.holds(self)):
            raise Changed
        self._outwait_unlink()
        after = os.fstat(self.pin)
        if (after.st_ctime_ns, after.st_nlink) != (before.st_ctime_ns, self.stat.st_nlink):
            raise Changed

    def _refresh_root(self) -> None:
        with suppress(OSError):  # It may be the root that moved.
            self._root.refresh()

    def _outwait_unlink(self) -> None:
        """Let a removal of this name, if one is under way, finish.

        Removing a hard link to a secret lowers the link count to 1 a moment before the name is marked deleted.
        The kernel holds the folder's lock throughout, and reading the folder waits for that lock.
        """
        if not S_ISREG(self.stat.st_mode) or self.path == self._root.path:
            return
        folder = self._root.exactly(os.path.dirname(self.path)[len(self._root.path) :].lstrip("/"))
        if folder is None:
            raise Changed
        with folder, suppress(PermissionError, FileNotFoundError):  # One that we may only enter is still confirmed.
            if not folder.is_folder:
                raise Changed
            with suppress(OSError):  # From its end, where the filesystem allows, there is nothing to copy.
                os.lseek(folder.open(), 0, os.SEEK_END)
            with os.scandir(folder.open()) as entries:
                next(entries, None)


class Removed(Node):
    """A file that has lost its name, but that somebody may still have open. It has no place to confirm."""

    __slots__ = ()

    def __init__(self, node: Node) -> None:
        super().__init__(node._root, os.dup(node.pin), node.path, node.stat_now())

    def confirm(self) -> os.stat_result:
        return self.stat_now()
