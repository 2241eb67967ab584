"""The view's names and attributes, and the state that its other parts share. Call it only under `turns.lock`."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from gatewayd.access.asker import Asker
from gatewayd.access.authorize import Grant
from gatewayd.access.content import stamp_of
from gatewayd.cache import Cache
from gatewayd.errors import Reason, Refused
from gatewayd.fs.node import Node, Removed
from gatewayd.fs.paths import join
from gatewayd.fs.watch import Watcher
from gatewayd.view.inodes import Inode, Inodes, Side, stale
from gatewayd.view.journal import Journal
from gatewayd.view.links import OwnLinks
from gatewayd.view.names import ALWAYS_OWN, Entry, Folder, Names, Removals, Ruling, pin
from gatewayd.view.protocol import Attributes, Device
from gatewayd.view.turns import Turns

WATCHED_SECONDS = 86_400.0
UNWATCHED_SECONDS = 0.5


def refusal(rule: str, message: str) -> Refused:
    return Refused(Reason.DENIED, message, rule)


class Tree:
    def __init__(
        self, asker: Asker, hidden: Sequence[str], folder: Path, device: Device, owner: tuple[int, int] | None
    ) -> None:
        """With `owner`, that user and group are given for every file, since the sandbox knows no others."""
        self.names = Names(asker, hidden)
        workspace = asker.shared.root(asker.policy.roots.workspace)
        self.device = device
        self.turns = Turns()
        self.watcher = Watcher()
        self.inodes = Inodes(self.watcher)
        self.fixed: dict[tuple[int, str], Inode] = {}
        """By their folder's id and their name: the entries that something is mounted on or from."""
        self.outdated_listings: set[int] = set()
        self.outdated_names: set[tuple[int, str]] = set()
        """Both are yet to be told to the kernel. A name is given with its folder's id."""
        self.locked_folders: list[int] = []
        """The kernel holds these locked for a change that is being handled."""
        self.journal = Journal()
        self.links = OwnLinks(folder / "links", workspace, self.ruling)
        self.removals = Removals(folder / "removed.json")
        self._owner = owner
        self._groups = {os.getgid(), *os.getgroups()}
        self._device_number = os.stat(workspace.path).st_dev
        self._listings = Cache[list[tuple[int, str]]](1_000_000)
        self.is_new: Callable[[os.stat_result], bool] = lambda _: False
        """Whether the sandbox made this file in this run, and nobody else has touched it."""

    @property
    def asker(self) -> Asker:
        return self.names.asker

    def ruling(self, path: str) -> Ruling:
        return self.names.ruling(path)

    def folder(self, inode: Inode) -> Folder:
        if inode.real and inode.parent and inode.side is not Side.PASSAGE:
            self.grant(inode)
        folder = Folder(inode, self.names, self.removals)
        # Before anything in it is looked at, so that no change falls in between.
        if folder.real and inode.watch is None and (watch := self.watcher.add(folder.real)) is not None:
            inode.watch = watch
            self.inodes.by_watch.setdefault(watch, set()).add(inode)
        return folder

    def grant(self, inode: Inode) -> Grant:
        """For a real inode, under the policy in force now."""
        side, grant, _ = self.names.ruling(inode.path)
        if grant is None:
            raise stale()
        inode.side = side
        return grant

    def pin(self, inode: Inode) -> Node:
        return Removed(inode.removed) if inode.removed else pin(inode)

    def lookup(self, parent: Inode, name: str) -> Attributes | float:
        """What is at a name, or else for how many seconds its absence holds."""
        with self.folder(parent) as folder:
            ruling = folder.ruling(name)
            if entry := folder.find(name, ruling):
                return self.enter(parent, name, entry)
            if ruling.refusal and folder.real:
                self.journal.refused("read", path := join(folder.path, name), ruling.refusal)
                if folder.real.stat_of(name):
                    self.journal.tally.denied.add(path)
        if old := (parent.children or {}).get(name):
            self.inodes.unname(old)
        return self._seconds(parent) if ruling.grant or name in ALWAYS_OWN else UNWATCHED_SECONDS

    def enter(self, parent: Inode, name: str, entry: Entry) -> Attributes:
        inode = self.inodes.child(parent, name, entry.stat)
        inode.side, inode.real = entry.side, entry.real
        return self.attributes(inode, entry.stat, entry.grant)

    def getattr(self, inode: Inode, stat: os.stat_result | None = None) -> Attributes:
        if stat is None:
            with self.pin(inode) as node:
                stat = node.stat
        return self.attributes(inode, stat, self.grant(inode) if inode.real and inode.children is None else None)

    def attributes(self, inode: Inode, stat: os.stat_result, grant: Grant | None) -> Attributes:
        size, mode, uid, gid = stat.st_size, stat.st_mode, stat.st_uid, stat.st_gid
        if (stamp := stamp_of(stat)) != inode.stamp:
            # By itself, the kernel drops content only if it finds another size or mtime.
            if inode.stamp and inode.stamp[:2] == stamp[:2]:
                self.outdate(inode)
            inode.stamp, inode.ours = stamp, False
        name_seconds = seconds = self._seconds(inode.parent) if inode.real else UNWATCHED_SECONDS
        if S_ISDIR(mode):
            seconds = self._seconds(inode)
        elif stat.st_nlink > 1 or inode.linked:
            # To the kernel each name is a file of its own, and a change by way of another is not heard of here.
            inode.linked = True
            name_seconds = seconds = UNWATCHED_SECONDS if grant and grant.dependency else 0
        if grant and self.is_capped(stat, grant):
            size, mode = grant.max_file_bytes, mode & ~0o222
        if self._owner:
            if uid != self._owner[0] and self._owner[0]:
                mode = mode & ~0o700 | (mode & 0o070) << 3 if gid in self._groups else mode & ~0o700 | (mode & 7) << 6
            uid, gid = self._owner
        # The view is one filesystem, so numbers from several must not meet.
        number = stat.st_ino ^ ((stat.st_dev ^ self._device_number) % 65_521 << 47)
        if inode.outdated:
            seconds = 0
        return Attributes(inode.id, seconds, name_seconds, number, size, mode, uid, gid, stat.st_mtime_ns, stat)

    def outdate(self, inode: Inode) -> None:
        """Have the kernel drop the content that it has cached.

        The notice for a file's content would wait for its reads, and a process that is killed while it waits never
        ends. So the name is dropped, and the content with it unless the file is open. For that, see `before_read`.
        """
        if inode.children is not None:
            self.outdated_listings.add(inode.id)
        elif inode.recorded:
            inode.outdated = True
            self.drop_name(inode)

    def before_read(self, inode: Inode) -> Attributes:
        """The kernel asks this for itself, so no program sees the other mtime that makes it drop outdated content."""
        found = self.getattr(inode)
        outdated, inode.outdated = inode.outdated, False
        return found._replace(mtime_ns=found.mtime_ns + 1) if outdated else found

    def drop_name(self, inode: Inode) -> None:
        if inode.parent and inode.named:
            self.outdated_names.add((inode.parent.id, inode.name))

    def is_capped(self, stat: os.stat_result, grant: Grant) -> bool:
        return stat.st_size > grant.max_file_bytes and S_ISREG(stat.st_mode) and not self.is_new(stat)

    def _seconds(self, folder: Inode | None) -> float:
        """A plug-in guard may change its mind without a word."""
        watched = folder is not None and folder.watch is not None and not self.asker.policy.plugins
        return WATCHED_SECONDS if watched else UNWATCHED_SECONDS

    def changed(self, inode: Inode, stat: os.stat_result) -> None:
        """The view itself has changed an inode. The kernel knows, so the watcher need not tell it."""
        inode.stamp, inode.ours = stamp_of(stat), True

    def readlink(self, inode: Inode) -> str:
        with self.pin(inode) as node:
            if inode.real:
                self.grant(inode)
            return node.link_target()

    @contextmanager
    def listing(self, inode: Inode, after: int) -> Iterator[Iterator[tuple[int, str, Entry]]]:
        """A folder's entries from a position on. No handle is kept, so a name's position is its hash."""
        with self.folder(inode) as folder:
            names = self._listings.get(inode.id) if after else None
            if names is None:
                names = sorted(
                    (hash(name) % 2**62 + 4, name) for name in folder.candidates() if (inode.id, name) not in self.fixed
                )
                self._listings.put(inode.id, names, min(len(names) + 1, 1_000_000))
            first = bisect_right(names, after, key=lambda each: each[0])
            if first == len(names):
                self._listings.drop(inode.id)
            ahead = (names[n] for n in range(first, len(names)))
            yield ((at, name, entry) for at, name in ahead if (entry := folder.find(name, folder.ruling(name))))
