"""Making, linking and removing names (promises 8 and 9)."""

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from stat import S_ISDIR, S_ISLNK, S_ISREG

from gatewayd import limits
from gatewayd.access.authorize import Grant
from gatewayd.fs import changes
from gatewayd.fs.node import Node, Removed
from gatewayd.fs.paths import join
from gatewayd.text.decode import HEAD_BYTES, is_binary
from gatewayd.view.databases import Databases
from gatewayd.view.inodes import Inode, Side, identity
from gatewayd.view.links import admits_links, same_treatment
from gatewayd.view.masked import MaskedFiles
from gatewayd.view.names import Entry, Folder, own_folder
from gatewayd.view.protocol import Attributes
from gatewayd.view.readability import Readability
from gatewayd.view.tree import Tree, refusal
from gatewayd.view.versions import Version, Versions
from gatewayd.view.writing import CAPPED

_ORPHANS = "orphaned private files"
ANCHOR = refusal("sandbox.link", "A rule names a path through this one, so a link here stays as it is.")
TO_DENIED = refusal("sandbox.move", "A real file cannot be moved to a denied or protected name.")


def error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Name:
    """One name in a folder, for the length of one request."""

    def __init__(self, folder: Folder, name: str, cleanup: ExitStack) -> None:
        if folder.inode.top.read_only:
            raise error(errno.EROFS)
        self.folder, self.name, self.rest, self.path = folder, name, folder.inode.rest_of(name), join(folder.path, name)
        self.side, self.grant, _ = ruling = folder.ruling(name)
        self.real = self.side is Side.REAL
        """Whether a new entry goes to the workspace."""
        self.entry = folder.find(name, ruling)
        if self.entry and self.entry.side is Side.PASSAGE:
            raise refusal("sandbox.passage", "A denied folder stays as it is.")
        self.node = self.entry and folder.side(real=self.entry.real).child(name)
        if self.node:
            cleanup.callback(self.node.close)

    @property
    def inode(self) -> Inode | None:
        return (self.folder.inode.children or {}).get(self.name)

    @property
    def home(self) -> Node:
        return self.folder.side(real=self.real)

    def existing(self) -> tuple[Entry, Node]:
        if not (self.entry and self.node):
            raise error(errno.ENOENT)
        return self.entry, self.node


class Entries:
    def __init__(
        self,
        tree: Tree,
        versions: Versions,
        masked: MaskedFiles,
        databases: Databases,
        on_own_name: Callable[[str], None],
    ) -> None:
        self._tree, self._versions, self._masked, self._databases = tree, versions, masked, databases
        self._readability = Readability(tree, versions)
        self._on_own_name = on_own_name

    @contextmanager
    def name(self, parent: Inode, name: str) -> Iterator[Name]:
        with self._tree.folder(parent) as folder, ExitStack() as cleanup:
            yield Name(folder, name, cleanup)

    def make(self, parent: Inode, name: str, mode: int, target: str | None = None) -> Attributes:
        """A symbolic link if there is a `target`."""
        with self.name(parent, name) as new:
            if new.entry:
                raise error(errno.EEXIST)
            if new.real and target is not None and self._tree.names.anchors_a_rule(new.path):
                raise ANCHOR
            if new.real:
                self._databases.before_change(parent, name, None, first=True)
            made = (
                changes.make(new.home, name, mode) if target is None else changes.make_symlink(new.home, name, target)
            )
            with made:
                if new.real and S_ISREG(mode):
                    self._versions.emptied(made.stat, new=True)
                return self._entered(new, made.stat)

    def link(self, inode: Inode, parent: Inode, name: str) -> Attributes:
        tree = self._tree
        with self.name(parent, name) as new, tree.pin(inode) as node:
            if inode.real or new.real:
                grant = tree.grant(inode) if inode.real else None
                if grant and not new.real:
                    raise TO_DENIED
                if grant and new.grant and S_ISREG(node.stat.st_mode):
                    self._readability.check_file(node, grant, new.grant)
                # Whatever is saved under one name later would show under the other too.
                if not (grant and new.grant and inode.side is Side.REAL and same_treatment(grant, new.grant)):
                    raise error(errno.EXDEV)
                if S_ISLNK(node.stat.st_mode) and tree.names.anchors_a_rule(new.path):
                    raise ANCHOR
                node.confirm()
                self._masked.originals.linked(inode.rest, new.rest)
                if not tree.links.foreign(node):
                    tree.links.linked(node.stat.st_ino, inode.rest, new.rest)
            with self._versions.keeping_track(node):
                changes.link(node, new.home, name)
            tree.changed(inode, node.stat)
            inode.linked = True
            tree.device.forget_attributes(inode.id)
            return self._entered(new, node.stat)

    def remove(self, parent: Inode, name: str, *, is_folder: bool) -> None:
        with self.name(parent, name) as old:
            entry, node = old.existing()
            if node.is_folder != is_folder:
                raise error(errno.EISDIR if node.is_folder else errno.ENOTDIR)
            with self.giving_up(old):
                if old.real or not entry.real:
                    changes.remove(old.home, name, is_folder=is_folder)
            self.hide_real(old)
            if old.real:
                self._tree.journal.changed("remove", old.path)

    def before_leaving(self, name: Name, grant: Grant, *, moving: bool = False) -> Version | None:
        """Before a real file leaves its name: nobody outside has it locked, and its original is kept."""
        node = name.existing()[1]
        known = self._versions.of(node.stat)
        self._databases.before_change(name.folder.inode, name.name, node, first=not (known and known.written))
        # Scanning it would take long, and could save nothing: it is only moved, or it has no masks.
        if node.stat.st_size > limits.EDIT_BYTES and (moving or is_binary(node.read_some(0, HEAD_BYTES))):
            return None
        version = self._versions.before_change(node, grant)
        self._masked.keep_original(name.rest, node, version)
        return version

    @contextmanager
    def giving_up(self, name: Name) -> Iterator[None]:
        """Around whatever removes or replaces the entry at a name, if there is one."""
        tree, node, inode = self._tree, name.node, name.inode
        if not (name.entry and node):
            yield
            return
        foreign = name.entry.real and tree.links.foreign(node)
        if node.is_folder:
            self._empty(name)
        elif name.real and S_ISLNK(node.stat.st_mode) and tree.names.anchors_a_rule(name.path):
            raise ANCHOR
        elif name.real and name.grant and S_ISREG(node.stat.st_mode) and not foreign:
            if tree.is_capped(node.stat, name.grant):
                raise CAPPED
            self.before_leaving(name, name.grant)
        if name.real:
            (name.home if self._versions.of(node.stat) else node).confirm()
        with self._versions.keeping_track(node):
            yield
        if inode and inode.named:
            # Someone else's link would have one name less, and could then pass for an ordinary file.
            usable = not foreign or bool(name.grant and admits_links(name.grant))
            tree.inodes.unname(inode, Removed(node) if usable and inode.identity == identity(node.stat) else None)

    def _empty(self, name: Name) -> None:
        """Clear what the sandbox cannot see out of a folder that looks empty to it, unless that is denied."""
        inode = self._tree.inodes.child(name.folder.inode, name.name, name.existing()[0].stat)
        inode.side, inode.real = name.existing()[0][:2]
        try:
            with self._tree.folder(inode) as folder:
                names = folder.candidates()
                if any(folder.find(each, folder.ruling(each)) for each in names):
                    raise error(errno.ENOTEMPTY)
                if name.real and folder.real and (real := {entry.name for entry in folder.real.entries()}):
                    if real != {"__pycache__"}:
                        raise error(errno.ENOTEMPTY)
                    _remove_bytecode(folder.real)
            if name.existing()[0].real:
                self.clear_private(name)
        finally:
            self._tree.inodes.forget(inode.id, 1)

    def clear_private(self, name: Name) -> None:
        """What the private folder has beneath a name that shows none of it: its real folders went outside."""
        if (own := name.folder.own) and (left := own.child(name.name)):
            with left:
                try:
                    _remove_bytecode(left)
                    changes.remove(own, name.name, is_folder=True)
                except OSError:
                    with own_folder(name.folder.inode.top, _ORPHANS) as orphans:
                        changes.rename(own, name.name, orphans, f"{time.time_ns()}-{name.name[:64]}")

    def hide_real(self, name: Name) -> None:
        if name.side is Side.PROTECTED and name.folder.real and (stat := name.folder.real.stat_of(name.name)):
            self._tree.removals.add(name.rest, stat)
            self._tree.journal.kept_private(name.path)
            if name.entry and name.entry.real and not S_ISDIR(stat.st_mode) and name.folder.own:
                with suppress(FileNotFoundError):  # An older copy would show again.
                    changes.remove(name.folder.own, name.name)

    def _entered(self, new: Name, stat: os.stat_result) -> Attributes:
        found = self._tree.enter(new.folder.inode, new.name, Entry(new.side, new.real, stat, new.grant))
        self._tree.changed(self._tree.inodes[found.node], stat)
        self.note(new, None)
        return found

    def note(self, new: Name, moved_from: str | None) -> None:
        journal = self._tree.journal
        if new.real:
            journal.changed(*(("move", moved_from, new.path) if moved_from else ("write", new.path)))
            return
        if moved_from:
            journal.changed("remove", moved_from)
        if new.folder.real and new.name != "__pycache__":
            journal.kept_private(new.path, new.folder.ruling(new.name).refusal)
            self._on_own_name(new.rest)


def _remove_bytecode(folder: Node) -> None:
    """Empty a folder of its folders and of its .pyc files. Any other file makes it `ENOTEMPTY`."""
    for entry in list(folder.entries()):
        if node := folder.child(entry.name):
            with node:
                if S_ISDIR(node.stat.st_mode):
                    _remove_bytecode(node)
                elif not entry.name.endswith(".pyc"):
                    raise error(errno.ENOTEMPTY)
                changes.remove(folder, entry.name, is_folder=node.is_folder)
