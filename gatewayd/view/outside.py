"""Telling the kernel what changed outside, so that its long cache times never show stale content.

The `after_` and `when_` methods look under the tree's lock. `tell` is called without it: the notice of a name waits
for the requests in that folder, and those wait for the lock.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice

from gatewayd import limits
from gatewayd.access.content import stamp_of
from gatewayd.view.databases import Databases
from gatewayd.view.inodes import Inode, Side, identity
from gatewayd.view.names import ALWAYS_OWN
from gatewayd.view.tree import Tree


class Outside:
    def __init__(self, tree: Tree, databases: Databases) -> None:
        self._tree, self._databases = tree, databases

    def tell(self) -> None:
        tree = self._tree
        with tree.turns.lock:
            listings, tree.outdated_listings = tree.outdated_listings, set()
            names = list(tree.outdated_names)
        for number in listings:
            tree.device.forget_listing(number)
        for folder, name in names:
            # Waiting for a slow change would hold up all other news, and nothing is looked up there meanwhile.
            if folder not in tree.locked_folders:
                tree.outdated_names.discard((folder, name))
                tree.device.forget_name(folder, name)

    def after_changes(self, names: Iterable[tuple[tuple[int, str], bool]]) -> None:
        """For names in watched folders, each with whether it came or went. The view's own changes are heard of too."""
        for (watch, name), renamed in names:
            for folder in self._tree.inodes.by_watch.get(watch, ()) if name not in ALWAYS_OWN else ():
                self._after_change(folder, name, renamed)

    def _after_change(self, folder: Inode, name: str, renamed: bool) -> None:
        tree, stat = self._tree, None
        inode = (folder.children or {}).get(name) if name else folder
        if node := folder.top.root.exactly(folder.rest_of(name) if name else folder.rest):
            stat = node.stat
            node.close()
        if inode and stat and identity(stat) == inode.identity:
            if inode.ours and inode.stamp == stamp_of(stat):
                return
            self._databases.changed_outside(inode)
            if inode.stamp == stamp_of(stat):
                tree.outdate(inode)  # Through a shared mmap, or within a tick of the clock.
            tree.device.forget_attributes(inode.id)
        elif inode and inode.real and name:
            tree.inodes.unname(inode)
            tree.device.forget_attributes(inode.id)
            tree.outdated_names.add((folder.id, name))
        elif stat and renamed and not inode:
            tree.outdated_names.add((folder.id, name))
        if renamed:
            tree.outdate(folder)

    def after_new_rules(self, inodes: Iterable[Inode]) -> None:
        """After a reload, or a new known value."""
        for inode in inodes:
            self._tree.outdate(inode)
            self._tree.device.forget_attributes(inode.id)
            if inode.real and inode.side is not Side.PASSAGE and self._tree.ruling(inode.path).side is Side.OWN:
                self._tree.drop_name(inode)

    def after_losing_track(self, inodes: Iterable[Inode]) -> None:
        for inode in inodes:
            self._tree.device.forget_attributes(inode.id)  # One that has been replaced is then found stale.
            if inode.children is not None:
                self._tree.outdate(inode)
                with suppress(OSError), self._tree.folder(inode) as folder:
                    new = folder.candidates() - inode.children.keys() - ALWAYS_OWN
                    self._tree.outdated_names.update((inode.id, name) for name in new)

    def when_crowded(self) -> None:
        """The kernel forgets an inode only when it is short of memory itself, or is told to."""
        inodes = self._tree.inodes.by_id.values()
        if (excess := len(inodes) - limits.VIEW_INODES) > 0:
            # Folders last, since one may be somebody's working directory.
            files = (inode for inode in inodes if inode.children is None)
            folders = (inode for inode in inodes if inode.children == {})
            for inode in islice(chain(files, folders), excess + limits.VIEW_INODES // 10):
                self._tree.drop_name(inode)
