"""The only way to a file: from a root's own descriptor, without being led out of it (promise 1).

The kernel never follows a link for us. A link among the folders is read as text, and walked from the root again.
"""

import ctypes
import errno
import os
import struct
import threading
from collections.abc import Callable
from stat import S_ISDIR, S_ISLNK

from gatewayd import limits
from gatewayd.fs.node import ABSENCES, PIN, Absence, Node, Nowhere
from gatewayd.fs.paths import beneath, join

_STEPS = 4096
# openat2(2) with RESOLVE_NO_SYMLINKS, RESOLVE_BENEATH and RESOLVE_CACHED. It cannot block, so it keeps the GIL.
_OPENAT2 = 437
_HOW = struct.pack("QQQ", PIN | os.O_CLOEXEC, 0, 0x04 | 0x08 | 0x20)
_HOW_SIZE = ctypes.c_size_t(len(_HOW))
_syscall = ctypes.PyDLL(None, use_errno=True).syscall


class Root:
    """`path` is a real path. If another folder takes its place, as after a fresh clone, the root moves to that one."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._pin = -1
        self._lock = threading.Lock()

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._pin >= 0:
            close(self._pin)

    def refresh(self) -> None:
        """Pin what is at the root's path now. The descriptor keeps its number, so other threads may go on using it."""
        fresh = os.open(self.path, PIN)
        with self._lock:
            if self._pin < 0:
                self._pin = fresh
                return
        os.dup2(fresh, self._pin, inheritable=False)
        os.close(fresh)

    def resolve(self, rest: str, respell: Callable[[str], str] = str) -> Node | Nowhere:
        """Find `rest` beneath the root. A link as the last component is returned, not followed.

        `respell` turns another spelling of the root in an absolute link's text into the real one.
        """
        return self._at_once(rest) or self._walk(rest, respell)

    def exactly(self, rest: str) -> Node | None:
        """What is at `rest`, if no link leads there."""
        if (found := self._at_once(rest)) or ctypes.get_errno() == errno.ENOENT:
            return found
        if isinstance(walked := self._walk(rest, str), Node) and not walked.trail:
            return walked
        walked.close()
        return None

    def holds(self, node: Node) -> bool:
        """Whether the node's path leads to it now, through no link."""
        if (found := self.exactly(beneath(self.path, node.path) or "")) is None:
            return False
        with found:
            return os.path.samestat(found.stat, node.stat)

    def _at_once(self, rest: str) -> Node | None:
        """The usual path has no link and is in the kernel's cache. Whatever else is the case, the walk finds out."""
        pin = _syscall(_OPENAT2, self._pin, os.fsencode(rest) or b".", _HOW, _HOW_SIZE)
        return Node(self, pin, join(self.path, rest), os.fstat(pin)) if pin >= 0 else None

    def _walk(self, rest: str, respell: Callable[[str], str]) -> Node | Nowhere:
        root = self.path
        ahead = rest.split("/")[::-1] if rest else []
        behind: list[str] = []
        trail: list[str] = []
        links = 0

        def spelling() -> str:
            # Up to the first `..`, because whether the walk gets past it depends on what exists.
            names = behind + ahead[::-1]
            return join(root, "/".join(names[: names.index("..")] if ".." in names else names))

        here = -1
        try:
            self.refresh()
            for _ in range(_STEPS):
                if here < 0:
                    here = os.dup(self._pin)
                elif ahead[-1] == "..":
                    if not behind:
                        return Nowhere(root, Absence.ESCAPED, trail)
                    trail.append(spelling())
                    # Never open "..": the folder may have been moved since we entered it.
                    ahead[-1:] = behind[-2::-1]
                    behind.clear()
                    here = _leave(here)
                    continue
                else:
                    parent, here = here, os.open(ahead[-1], PIN, dir_fd=here)
                    os.close(parent)
                    behind.append(ahead.pop())
                stat = os.fstat(here)
                if not ahead:
                    node, here = Node(self, here, join(root, "/".join(behind)), stat, trail), -1
                    return node
                if S_ISDIR(stat.st_mode):
                    continue
                if not behind or not S_ISLNK(stat.st_mode):
                    raise NotADirectoryError(errno.ENOTDIR, "")
                trail.append(spelling())
                if (links := links + 1) > limits.LINKS:
                    break
                target: str | None = os.readlink("", dir_fd=here)
                if target and target.startswith("/"):
                    target = beneath(root, respell(join("/", "/".join(_names(target)))))
                    behind.clear()
                if target is None:
                    return Nowhere(root, Absence.ESCAPED, trail)
                ahead += (behind[:-1] + _names(target))[::-1]
                behind.clear()
                here = _leave(here)
            return Nowhere(spelling(), Absence.LOOP, trail)
        except OSError as error:
            if error.errno not in ABSENCES:
                raise
            return Nowhere(spelling(), ABSENCES[error.errno], trail)
        finally:
            if here >= 0:
                os.close(here)


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _leave(descriptor: int) -> int:
    os.close(descriptor)
    return -1
