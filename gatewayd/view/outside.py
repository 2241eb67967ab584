"""Telling the kernel what changed outside, so that its long cache times never show stale content.

Each function looks under the tree's lock and returns notices, which are sent without it: a notice waits for the
requests that concern its node, and those wait for the lock.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from gatewayd import limits
from gatewayd.access.content import stamp_of
from gatewayd.view.databases import Databases
from gatewayd.view.inodes import Inode, Side, identity
from gatewayd.view.names import ALWAYS_OWN
from gatewayd.view.tree import Tree

Notices = list[Callable[[], None]]


def after_changes(tree: Tree, databases: Databases, names: Iterable[tuple[tuple[int, str], bool]]) -> Notices:
    """For names in watched folders, each with whether it came or went. The view's own changes are heard of too."""
    device, notices, relisted = tree.device, Notices(), set()
    for (watch, name), renamed in names:
        for folder in tree.inodes.by_watch.get(watch, ()) if name not in ALWAYS_OWN else ():
            inode = (folder.children or {}).get(name) if name else folder
            stat = None
            if node := folder.top.root.exactly(f"{folder.rest}/{name}".strip("/")):
                stat = node.stat
                node.close()
            if inode and stat and identity(stat) == inode.identity:
                if inode.ours and inode.stamp == stamp_of(stat):
                    continue
                databases.changed_outside(inode)
                unseen = inode.recorded and inode.stamp and inode.stamp[:2] == stamp_of(stat)[:2]
                notices.append(partial(device.forget_content if unseen else device.forget_attributes, inode.id))
            elif inode and inode.real and name:
                tree.inodes.unname(inode)
                notices += [partial(device.forget_attributes, inode.id), partial(device.forget_name, folder.id, name)]
            elif stat and renamed and not inode:
                notices.append(partial(device.forget_name, folder.id, name))
            if renamed:
                relisted.add(folder.id)
    return notices + [partial(device.forget_content, number) for number in relisted]


def after_new_rules(tree: Tree, inodes: list[Inode], *, lost_changes: bool) -> Notices:
    """After a reload or a new known value, or when the watcher has lost track."""
    device, notices = tree.device, Notices()
    for inode in inodes:
        if inode.real and inode.parent and inode.named:
            gone = inode.side is not Side.PASSAGE and tree.names.ruling(inode.path).side is Side.OWN
            if gone or (lost_changes and inode.children is None):
                notices.append(partial(device.forget_name, inode.parent.id, inode.name))
        if lost_changes and inode.children is not None:
            with suppress(OSError), tree.folder(inode) as folder:
                new = folder.candidates() - inode.children.keys() - ALWAYS_OWN
                notices += [partial(device.forget_name, inode.id, name) for name in new]
        cached = inode.recorded or inode.children is not None
        notices.append(partial(device.forget_content if cached else device.forget_attributes, inode.id))
    return notices


def when_outdated(tree: Tree) -> Notices:
    outdated, tree.outdated = tree.outdated, set()
    return [partial(tree.device.forget_content, number) for number in outdated]


def when_crowded(tree: Tree) -> Notices:
    """The kernel forgets an inode only when it is short of memory itself, or is told to."""
    if (excess := len(tree.inodes.by_id) - limits.VIEW_INODES) <= 0:
        return []
    # Folders last, since one may be somebody's working directory.
    files = (inode for inode in tree.inodes.by_id.values() if inode.children is None and inode.named)
    folders = (inode for inode in tree.inodes.by_id.values() if inode.children == {} and inode.named)
    oldest = islice(chain(files, folders), excess + limits.VIEW_INODES // 10)
    return [partial(tree.device.forget_name, inode.parent.id, inode.name) for inode in oldest if inode.parent]
