"""Walking from a root to a file without being led out of it (promise 1).

The kernel never follows a link for us: each component is opened with O_NOFOLLOW relative to its
parent's descriptor, and a link among the folders is read as text and walked from the root again.
"""

import errno
import os
from collections.abc import Callable
from stat import S_ISDIR, S_ISLNK

from gatewayd import limits
from gatewayd.fs.node import PIN, Absence, Node, Nowhere
from gatewayd.fs.paths import beneath, join

_STEPS = 4096
_ABSENCES = {
    errno.ENOENT: Absence.MISSING,
    errno.ENOTDIR: Absence.MISSING,
    errno.ENAMETOOLONG: Absence.MISSING,
    errno.EACCES: Absence.FORBIDDEN,
    errno.EPERM: Absence.FORBIDDEN,
}


def resolve(root: str, rest: str, respell: Callable[[str], str]) -> Node | Nowhere:
    """Find `rest` beneath `root`, a real path. A link as the last component is returned, not followed.

    `respell` turns another spelling of the root in an absolute link's text into the real one.
    """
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
        for _ in range(_STEPS):
            if here < 0:
                here, is_folder = _pin(root, None, bool(ahead))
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
                parent = here
                here, is_folder = _pin(ahead[-1], parent, len(ahead) > 1)
                os.close(parent)
                behind.append(ahead.pop())
            if is_folder:
                continue
            stat = os.fstat(here)
            if not ahead:
                node, here = Node(here, join(root, "/".join(behind)), stat, trail), -1
                return node
            if S_ISDIR(stat.st_mode):
                continue
            if not behind or not S_ISLNK(stat.st_mode):
                return Nowhere(spelling(), Absence.MISSING, trail)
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
        if error.errno not in _ABSENCES:
            raise
        return Nowhere(spelling(), _ABSENCES[error.errno], trail)
    finally:
        if here >= 0:
            os.close(here)


def _pin(name: str, parent: int | None, expect_folder: bool) -> tuple[int, bool]:
    """A descriptor of the entry itself, and whether it is known to be a folder, which spares a system call."""
    if expect_folder:
        try:
            return os.open(name, PIN | os.O_DIRECTORY, dir_fd=parent), True
        except NotADirectoryError:
            pass
    return os.open(name, PIN, dir_fd=parent), False


def child(folder: Node, name: str) -> Node | None:
    """An entry of a folder, if it is still there."""
    try:
        pin = os.open(name, PIN, dir_fd=folder.open())
    except OSError as error:
        if error.errno not in _ABSENCES:
            raise
        return None
    return Node(pin, join(folder.path, name), os.fstat(pin))


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _leave(descriptor: int) -> int:
    os.close(descriptor)
    return -1
