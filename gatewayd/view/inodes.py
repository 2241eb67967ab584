"""What the kernel has been told of: one `Inode` for each name that it has looked up and not yet forgotten."""

import errno
import os
from collections.abc import Iterator
from enum import Enum
from itertools import count
from stat import S_IFDIR, S_IFMT
from typing import NamedTuple

from gatewayd import limits
from gatewayd.access.shared import Stamp
from gatewayd.fs.node import Removed
from gatewayd.fs.paths import join
from gatewayd.fs.root import Root
from gatewayd.fs.watch import Watcher


class Side(Enum):
    """Where a name lives."""

    REAL = "real"
    OWN = "own"
    """Denied, so it is the sandbox's own."""
    PROTECTED = "protected"
    """Real until the sandbox changes it."""
    PASSAGE = "passage"
    """A denied folder, shown only because something in it is allowed."""


class Top(NamedTuple):
    """The workspace, or a root of `host_reads`."""

    root: Root
    own: Root | None
    """The sandbox's private folder for it."""
    read_only: bool


Identity = tuple[int, int, int]


def identity(stat: os.stat_result) -> Identity:
    return stat.st_dev, stat.st_ino, S_IFMT(stat.st_mode)


class Inode:
    __slots__ = (
        "children", "id", "identity", "linked", "lookups", "name", "ours", "outdated", "parent", "real",
        "recorded", "removed", "rest", "side", "stamp", "top", "watch",
    )  # fmt: skip

    def __init__(self, number: int, top: Top, parent: "Inode | None", name: str, stat: os.stat_result) -> None:
        self.id, self.top, self.parent, self.name = number, top, parent, name
        self.rest: str = parent.rest_of(name) if parent else ""
        """Its path beneath the top."""
        self.identity = identity(stat)
        self.side, self.real = Side.REAL, True
        self.lookups = 0
        self.children: dict[str, Inode] | None = {} if self.identity[2] == S_IFDIR else None
        self.watch: int | None = None
        self.stamp: Stamp | None = None
        """As the kernel last heard of it."""
        self.ours = False
        """Whether that stamp is of the view's own making."""
        self.recorded: object = None
        """The version whose reading is on record."""
        self.outdated = False
        """Whether the kernel may have content that it should not."""
        self.linked = False
        """Whether the file has, or has had, another name."""
        self.removed: Removed | None = None

    @property
    def path(self) -> str:
        """Absolute, as the policy judges it."""
        return join(self.top.root.path, self.rest)

    def rest_of(self, child: str) -> str:
        return f"{self.rest}/{child}" if self.rest else child

    @property
    def named(self) -> bool:
        return self.parent is None or (self.parent.children or {}).get(self.name) is self


def stale() -> OSError:
    """On this, the kernel looks the path up again."""
    return OSError(errno.ESTALE, "it has been replaced")


class Inodes:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._numbers = count(2)
        self.by_id: dict[int, Inode] = {}
        self.by_watch: dict[int, set[Inode]] = {}
        self._removed: dict[int, Inode] = {}

    def __getitem__(self, number: int) -> Inode:
        if (inode := self.by_id.get(number)) is None:
            raise stale()
        return inode

    def top(self, top: Top, stat: os.stat_result, number: int = 0) -> Inode:
        inode = Inode(number or next(self._numbers), top, None, "", stat)
        self.by_id[inode.id] = inode
        return inode

    def child(self, parent: Inode, name: str, stat: os.stat_result) -> Inode:
        """The inode of what is at this name now, which the kernel is about to hear of."""
        assert parent.children is not None
        inode = parent.children.get(name)
        if inode is None or inode.identity != identity(stat):
            inode = parent.children[name] = Inode(next(self._numbers), parent.top, parent, name, stat)
            self.by_id[inode.id] = inode
            # Somebody may have the file open by a name that it has lost.
            inode.linked = any(other.identity == inode.identity for other in self._removed.values() if other.linked)
        inode.lookups += 1
        return inode

    def move(self, inode: Inode, parent: Inode, name: str) -> None:
        self.unname(inode)
        assert parent.children is not None
        parent.children[name], inode.parent, inode.name = inode, parent, name
        for each in subtree(inode):
            assert each.parent
            each.rest = each.parent.rest_of(each.name)

    def unname(self, inode: Inode, removed: Removed | None = None) -> None:
        """No `OPEN` is seen, so a removed file is kept until the kernel forgets it."""
        if inode.parent and inode.parent.children and inode.named:
            del inode.parent.children[inode.name]
        if removed:
            inode.removed, self._removed[inode.id] = removed, inode
            if len(self._removed) > limits.REMOVED_FILES:
                self._let_go(next(iter(self._removed.values())))

    def forget(self, number: int, lookups: int) -> None:
        if (inode := self.by_id.get(number)) and inode.parent:
            inode.lookups -= lookups
            if inode.lookups <= 0:
                del self.by_id[number]
                self.unname(inode)
                self._let_go(inode)
                self.unwatch(inode)

    def unwatch(self, inode: Inode) -> None:
        if (watch := inode.watch) is not None:
            inode.watch = None
            self.by_watch[watch].discard(inode)
            if not self.by_watch[watch]:
                del self.by_watch[watch]
                self._watcher.remove(watch)

    def _let_go(self, inode: Inode) -> None:
        if inode.removed:
            inode.removed.close()
            inode.removed = None
            del self._removed[inode.id]


def subtree(inode: Inode) -> Iterator[Inode]:
    """It and all that are known beneath it, each after its parent."""
    ahead = [inode]
    while ahead:
        yield (each := ahead.pop())
        ahead += (each.children or {}).values()
