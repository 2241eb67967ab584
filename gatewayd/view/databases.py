"""A database is used from one side of the view at a time (promise 9).

Locks and shared memory do not cross a FUSE mount: the kernel would forward locks only to a server that hears of
every close. So a change from inside is `EBUSY` while anyone outside holds a lock on the file or on its database. And
while a program inside has an SQLite database locked, the view holds the real lock for it.
"""

import errno
import os
import re
import time
from stat import S_ISREG

from gatewayd.access.content import stamp_of
from gatewayd.fs import locks
from gatewayd.fs.node import Node
from gatewayd.view.inodes import Inode
from gatewayd.view.tree import Tree

_COMPANION = re.compile(r"-(wal|shm|journal)$")
_SQLITE = b"SQLite format 3\0"
_FOLDER_LOCKS = ("LOCK", "lock.mdb")
"""LevelDB, RocksDB and LMDB lock a file beside their data."""
_LINGER_SECONDS = 0.3
_REMEMBERED = 10_000


class Databases:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._held: dict[str, tuple[locks.Lock, int, float]] = {}
        """By path: our lock, the inode's number, and when it was last needed."""
        self._read: set[Inode] = set()
        self._ever_held: set[str] = set()
        self._outdated: dict[str, int] = {}
        """Changed outside while a program inside was relying on its lock."""

    def before_change(self, folder: Inode, name: str, file: Node | None, *, first: bool) -> None:
        """`first` says that the sandbox has not changed this version of the file before."""
        rest = folder.rest_of(_COMPANION.sub("", name))
        if held := self._held.get(rest):
            self._held[rest] = *held[:2], time.monotonic()
        elif _COMPANION.search(name) or rest in self._ever_held:
            if database := folder.top.root.exactly(rest):
                with database:
                    self._hold(folder, rest, database)
        elif file and first and file.stat.st_size and file.stat.st_mode & 0o444:
            if file.read_some(0, len(_SQLITE)) == _SQLITE:
                self._hold(folder, rest, file)
            elif locks.locked(file) or any(self._locked(folder, beside) for beside in _FOLDER_LOCKS):
                raise self._busy(folder, rest)

    def note_read(self, inode: Inode, data: bytes) -> None:
        if data.startswith(_SQLITE):
            self._read.add(inode)

    def changed_outside(self, inode: Inode) -> None:
        if inode in self._read and inode.identity[1] in locks.locked_through_views():
            self._outdated[inode.rest] = inode.identity[1]

    def release_idle(self, *, every: bool = False) -> None:
        self._read = {inode for inode in self._read if inode.lookups > 0}
        if self._held or self._outdated:
            in_use = set() if every else locks.locked_through_views()
            self._outdated = {rest: number for rest, number in self._outdated.items() if number in in_use}
            for rest, (lock, number, used) in list(self._held.items()):
                if every or (number not in in_use and time.monotonic() - used > _LINGER_SECONDS):
                    lock.release()
                    del self._held[rest]

    def _hold(self, folder: Inode, rest: str, database: Node) -> None:
        if not S_ISREG(database.stat.st_mode):
            return
        try:
            lock = locks.Lock(database)
        except BlockingIOError:
            raise self._busy(folder, rest) from None
        except OSError:
            return  # Read-only, or on a filesystem without locks.
        # The program may have read pages that have changed since.
        known = (folder.children or {}).get(os.path.basename(rest))
        if rest in self._outdated or (known in self._read and known and known.stamp != stamp_of(database.stat_now())):
            lock.release()
            raise self._busy(folder, rest)
        if len(self._ever_held) < _REMEMBERED:
            self._ever_held.add(rest)
        self._held[rest] = lock, database.stat.st_ino, time.monotonic()

    def _busy(self, folder: Inode, rest: str) -> OSError:
        self._tree.journal.tally.busy.add(f"{folder.top.root.path}/{rest}")
        return OSError(errno.EBUSY, "it is in use outside")

    def _locked(self, folder: Inode, name: str) -> bool:
        if (node := folder.top.root.exactly(folder.rest_of(name))) is None:
            return False
        with node:
            return S_ISREG(node.stat.st_mode) and locks.locked(node)
