"""Making, removing, linking and moving names (promises 8 and 9).

Nothing may become more readable by it. That is refused with `EACCES`, never `EXDEV`, on which `mv` would copy the
stand-ins and delete the values. `EXDEV` is for what is safe to copy: the sandbox's own files.
"""

import errno
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from stat import S_ISDIR, S_ISLNK, S_ISREG

from gatewayd import limits
from gatewayd.access.authorize import Grant
from gatewayd.access.content import stamp_of
from gatewayd.fs import changes
from gatewayd.fs.node import Node, Removed
from gatewayd.fs.paths import join
from gatewayd.secrets.restore import Restored
from gatewayd.view.databases import Databases
from gatewayd.view.inodes import Inode, Side, identity
from gatewayd.view.links import admits_links, same_treatment
from gatewayd.view.names import Entry, Folder, own_folder
from gatewayd.view.originals import Originals, may_hold_stand_in
from gatewayd.view.protocol import Attributes
from gatewayd.view.readability import Readability
from gatewayd.view.tree import Tree, refusal
from gatewayd.view.versions import Version, Versions
from gatewayd.view.writing import Writing

_ANCHOR = refusal("sandbox.link", "A rule names a path through this one, so a link here stays as it is.")
_TO_DENIED = refusal("sandbox.move", "A real file cannot be moved to a denied or protected name.")


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class _Name:
    """One name in a folder, for the length of one request."""

    def __init__(self, folder: Folder, name: str, cleanup: ExitStack) -> None:
        if folder.inode.top.read_only:
            raise _error(errno.EROFS)
        self.folder, self.name, self.rest, self.path = folder, name, folder.rest(name), join(folder.path, name)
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
            raise _error(errno.ENOENT)
        return self.entry, self.node


class Moves:
    def __init__(
        self,
        tree: Tree,
        versions: Versions,
        writing: Writing,
        originals: Originals,
        databases: Databases,
        on_own_name: Callable[[str], None],
    ) -> None:
        self._tree, self._versions, self._writing = tree, versions, writing
        self._originals, self._databases = originals, databases
        self._readability = Readability(tree, versions)
        self._on_own_name = on_own_name

    @contextmanager
    def _name(self, parent: Inode, name: str) -> Iterator[_Name]:
        with self._tree.folder(parent) as folder, ExitStack() as cleanup:
            yield _Name(folder, name, cleanup)

    def make(self, parent: Inode, name: str, mode: int, target: str | None = None) -> Attributes:
        """A symbolic link if there is a `target`."""
        with self._name(parent, name) as new:
            if new.entry:
                raise _error(errno.EEXIST)
            if new.real and target is not None and self._tree.names.anchors_a_rule(new.path):
                raise _ANCHOR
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
        with self._name(parent, name) as new, tree.pin(inode) as node:
            if inode.real or new.real:
                grant = tree.grant(inode) if inode.real else None
                if grant and not new.real:
                    raise _TO_DENIED
                if grant and new.grant and S_ISREG(node.stat.st_mode):
                    self._readability.check_file(node, grant, new.grant)
                # Whatever is saved under one name later would show under the other too.
                if not (grant and new.grant and inode.side is Side.REAL and same_treatment(grant, new.grant)):
                    raise _error(errno.EXDEV)
                if S_ISLNK(node.stat.st_mode) and tree.names.anchors_a_rule(new.path):
                    raise _ANCHOR
                node.confirm()
                if not tree.links.foreign(node):
                    tree.links.linked(node.stat.st_ino, inode.rest, new.rest)
            with self._versions.across(node):
                changes.link(node, new.home, name)
            tree.changed(inode, node.stat)
            tree.device.forget_attributes(inode.id)
            return self._entered(new, node.stat)

    def remove(self, parent: Inode, name: str, *, is_folder: bool) -> None:
        with self._name(parent, name) as old:
            entry, node = old.existing()
            if node.is_folder != is_folder:
                raise _error(errno.EISDIR if node.is_folder else errno.ENOTDIR)
            with self._giving_up(old):
                if old.real or not entry.real:
                    changes.remove(old.home, name, is_folder=is_folder)
            self._hide_real(old)
            if old.real:
                self._tree.journal.changed("remove", old.path)

    def rename(self, parent: Inode, name: str, new_parent: Inode, new_name: str, flags: int) -> None:
        if flags & ~changes.NO_REPLACE:
            raise _error(errno.EINVAL)  # As on other filesystems that cannot exchange two names.
        with ExitStack() as cleanup:
            old = cleanup.enter_context(self._name(parent, name))
            if old.existing()[1].is_folder and old.real:
                cleanup.enter_context(self._tree.turns.frozen())
            new = cleanup.enter_context(self._name(new_parent, new_name))
            entry, node = old.existing()
            if new.node and os.path.samestat(node.stat, new.node.stat):
                return
            if new.node and flags:
                raise _error(errno.EEXIST)
            moved = old.inode
            if old.real and new.real:
                self._move_real(old, new, flags)
            elif not (entry.real or new.real):
                with self._giving_up(new):
                    changes.rename(old.home, name, new.home, new_name, flags)
            else:
                self._move_across(old, new, flags)
            self._hide_real(old)
            if new.side is Side.PROTECTED and node.is_folder:
                self._hide_real(new)
            if moved and (stat := new.home.stat_of(new_name)):
                self._tree.inodes.move(moved, new_parent, new_name)
                if identity(stat) != moved.identity:
                    self._tree.device.forget_attributes(moved.id)
                moved.side, moved.real, moved.identity = new.side, new.real, identity(stat)
                self._tree.changed(moved, stat)
            self._note(new, old.path if old.real else None)

    def _move_real(self, old: _Name, new: _Name, flags: int) -> None:
        node = old.existing()[1]
        assert old.grant and new.grant
        if S_ISLNK(node.stat.st_mode) and any(map(self._tree.names.anchors_a_rule, (old.path, new.path))):
            raise _ANCHOR
        version = None
        if node.is_folder:
            self._readability.check_folder(node, new.path)
        elif S_ISREG(node.stat.st_mode):
            self._readability.check_file(node, old.grant, new.grant)
            if self._is_readable_whole(node, old.grant):
                self._databases.before_change(old.folder.inode, old.name, node, first=not self._versions.of(node.stat))
                version = self._versions.before_change(node, old.grant)
                self._writing.keep_original(old.rest, node, version)
        with self._giving_up(new):
            restored = self._restored(old, version, new)
            self._originals.moved(old.rest, new.rest)
            self._tree.links.moved(node.stat.st_ino, new.rest)
            old.home.confirm()
            new.home.confirm()
            if restored and version and restored.returned != list(version.spans):
                self._put(new, restored, node.stat, flags)
                changes.remove(old.home, old.name)
            else:
                with self._versions.across(node):
                    changes.rename(old.home, old.name, new.home, new.name, flags)
        if node.is_folder and old.folder.own and old.folder.own.stat_of(old.name):
            changes.rename(old.folder.own, old.name, new.folder.side(real=False), new.name)
            with own_folder(new.folder.inode.top, new.rest) as own:
                if real := new.home.child(new.name):
                    with real:
                        self._publish(own, real)

    def _move_across(self, old: _Name, new: _Name, flags: int) -> None:
        """One of the two is private, so the file is copied."""
        entry, node = old.existing()
        regular = S_ISREG(node.stat.st_mode)
        # A file that the sandbox has just made is nobody else's loss: `sed -i` saves its own `.env` that way.
        if old.real and not (regular and (new.side is Side.PROTECTED or self._versions.is_new(node.stat))):
            raise _TO_DENIED
        if not regular:
            raise _error(errno.EXDEV)
        content: Iterator[bytes] = changes.pieces(node)
        if entry.real and old.grant and old.inode:
            if not self._is_readable_whole(node, old.grant):
                raise _TO_DENIED
            content = iter([self._writing.private_copy(old.inode, node, old.grant)])
        with self._giving_up(new), self._giving_up(old):
            if new.real and new.grant and node.stat.st_size <= limits.EDIT_BYTES:
                text, held = b"".join(content), self._writing.held(new.rest)
                self._put(new, self._writing.restored(text, held, new.grant), node.stat, flags)
            else:
                changes.put(new.home, new.name, content, node.stat, flags).close()
            if old.real or not entry.real:
                changes.remove(old.home, old.name)
            if moved := old.inode:
                self._tree.inodes.unname(moved)  # It lives on, under the new name.

    def _restored(self, old: _Name, version: Version | None, new: _Name) -> Restored | None:
        """A file that takes the place of one with masked values, as an editor's temporary file does, gets them."""
        node = old.existing()[1]
        if not (version and version.readable and new.grant and node.stat.st_size <= limits.EDIT_BYTES):
            return None
        if not (held := self._writing.held(new.rest)):
            return None
        held = {**held, **self._writing.held(old.rest)}
        return self._writing.restored(self._writing.visible(node, version), held, new.grant)

    def _put(self, new: _Name, restored: Restored, like: os.stat_result, flags: int) -> None:
        if may_hold_stand_in(restored.data):
            self._originals.suspect(new.rest)
        with changes.put(new.home, new.name, [restored.data], like, flags) as node:
            version = Version(stamp_of(node.stat), hashlib.sha256(restored.data), restored.returned, written=True)
            self._versions.put(node.stat, version)
        self._originals.returned(new.rest, restored)

    def _is_readable_whole(self, node: Node, grant: Grant) -> bool:
        linked = self._tree.links.foreign(node) and not admits_links(grant)
        return not linked and (node.stat.st_size <= grant.max_file_bytes or self._versions.is_new(node.stat))

    @contextmanager
    def _giving_up(self, name: _Name) -> Iterator[None]:
        """Around whatever removes or replaces the entry at a name, if there is one."""
        tree, node, inode = self._tree, name.node, name.inode
        if not (name.entry and node):
            yield
            return
        foreign = name.entry.real and tree.links.foreign(node)
        if node.is_folder:
            self._empty(name)
        elif name.real and S_ISLNK(node.stat.st_mode) and tree.names.anchors_a_rule(name.path):
            raise _ANCHOR
        elif name.real and name.grant and S_ISREG(node.stat.st_mode) and not foreign:
            version = self._writing.before_change(name.folder.inode, name.name, node, name.grant)
            self._writing.keep_original(name.rest, node, version)
        if name.real:
            name.home.confirm()
        with self._versions.across(node):
            yield
        if inode and inode.named:
            # Someone else's link would have one name less, and could then pass for an ordinary file.
            usable = not foreign or bool(name.grant and admits_links(name.grant))
            tree.inodes.unname(inode, Removed(node) if usable and inode.identity == identity(node.stat) else None)

    def _empty(self, name: _Name) -> None:
        """Clear what the sandbox cannot see out of a folder that looks empty to it, unless that is denied."""
        inode = self._tree.inodes.child(name.folder.inode, name.name, name.existing()[0].stat)
        inode.side, inode.real = name.existing()[0][:2]
        try:
            with self._tree.folder(inode) as folder:
                names = folder.candidates()
                if any(folder.find(each, folder.ruling(each)) for each in names):
                    raise _error(errno.ENOTEMPTY)
                if name.real and folder.real and (real := {entry.name for entry in folder.real.entries()}):
                    if real != {"__pycache__"}:
                        raise _error(errno.ENOTEMPTY)
                    _remove_beneath(folder.real, lambda file: file.endswith(".pyc"))
                if folder.own and name.existing()[0].real:
                    _remove_beneath(folder.own, lambda _: False)
                    changes.remove(name.folder.side(real=False), name.name, is_folder=True)
        finally:
            self._tree.inodes.forget(inode.id, 1)

    def _hide_real(self, name: _Name) -> None:
        if name.side is Side.PROTECTED and name.folder.real and (stat := name.folder.real.stat_of(name.name)):
            self._tree.removals.add(name.rest, stat)
            self._tree.journal.kept_private(name.path)
            if name.entry and name.entry.real and not S_ISDIR(stat.st_mode) and name.folder.own:
                with suppress(FileNotFoundError):  # An older copy would show again.
                    changes.remove(name.folder.own, name.name)

    def _publish(self, own: Node, real: Node) -> None:
        """After a folder's move: what was private at the old path and is not at the new one goes to the workspace."""
        for entry in list(own.entries()):
            if self._tree.names.ruling(join(real.path, entry.name)).side is Side.REAL and (
                node := own.child(entry.name)
            ):
                with node, suppress(FileExistsError):
                    if node.is_folder:
                        with real.child(entry.name) or changes.make(real, entry.name, node.stat.st_mode) as inner:
                            if inner.is_folder:
                                self._publish(node, inner)
                    elif S_ISREG(node.stat.st_mode):
                        changes.put(real, entry.name, changes.pieces(node), node.stat, changes.NO_REPLACE).close()
                        changes.remove(own, entry.name)

    def _entered(self, new: _Name, stat: os.stat_result) -> Attributes:
        found = self._tree.enter(new.folder.inode, new.name, Entry(new.side, new.real, stat, new.grant))
        self._tree.changed(self._tree.inodes[found.node], stat)
        self._note(new, None)
        return found

    def _note(self, new: _Name, moved_from: str | None) -> None:
        journal = self._tree.journal
        if new.real:
            journal.changed(*(("move", moved_from, new.path) if moved_from else ("write", new.path)))
            return
        if moved_from:
            journal.changed("remove", moved_from)
        if new.folder.real and new.name != "__pycache__":
            journal.kept_private(new.path, new.folder.ruling(new.name).refusal)
            self._on_own_name(new.rest)


def _remove_beneath(folder: Node, removable: Callable[[str], bool]) -> None:
    """Empty a folder of its folders and of the removable files. Any other file makes it `ENOTEMPTY`."""
    for entry in list(folder.entries()):
        if node := folder.child(entry.name):
            with node:
                if S_ISDIR(node.stat.st_mode):
                    _remove_beneath(node, removable)
                elif not removable(entry.name):
                    raise _error(errno.ENOTEMPTY)
                changes.remove(folder, entry.name, is_folder=node.is_folder)
