"""Moving names (promises 8 and 9).

Nothing may become more readable by it. That is refused with `EACCES`, never `EXDEV`, on which `mv` would copy the
stand-ins and delete the values. `EXDEV` is for what is safe to copy: the sandbox's own files.
"""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from stat import S_ISLNK, S_ISREG

from gatewayd import limits
from gatewayd.access.authorize import Grant
from gatewayd.access.content import stamp_of
from gatewayd.fs import changes
from gatewayd.fs.node import Node
from gatewayd.fs.paths import join
from gatewayd.secrets.restore import Restored
from gatewayd.secrets.standins import reader
from gatewayd.view.entries import ANCHOR, TO_DENIED, Entries, Name, error
from gatewayd.view.inodes import Inode, Side, identity
from gatewayd.view.masked import MaskedFiles
from gatewayd.view.names import own_folder
from gatewayd.view.originals import may_hold_stand_in
from gatewayd.view.readability import Readability
from gatewayd.view.reading import Gate
from gatewayd.view.tree import Tree
from gatewayd.view.versions import Version, Versions, overlaid


class Moves:
    def __init__(self, tree: Tree, versions: Versions, reading: Gate, masked: MaskedFiles, entries: Entries) -> None:
        self._tree, self._versions, self._reading = tree, versions, reading
        self._masked, self._entries = masked, entries
        self._readability = Readability(tree, versions)

    def rename(self, parent: Inode, name: str, new_parent: Inode, new_name: str, flags: int) -> None:
        if flags & ~changes.NO_REPLACE:
            raise error(errno.EINVAL)  # As on other filesystems that cannot exchange two names.
        with ExitStack() as cleanup:
            old = cleanup.enter_context(self._entries.name(parent, name))
            if old.existing()[1].is_folder and old.real:
                cleanup.enter_context(self._tree.turns.frozen())
            new = cleanup.enter_context(self._entries.name(new_parent, new_name))
            entry, node = old.existing()
            if new.node and os.path.samestat(node.stat, new.node.stat):
                return
            if new.node and flags:
                raise error(errno.EEXIST)
            moved = old.inode
            if old.real and new.real:
                self._move_real(old, new, flags)
            elif not (entry.real or new.real):
                with self._entries.giving_up(new):
                    changes.rename(old.home, name, new.home, new_name, flags)
            else:
                self._move_across(old, new, flags)
            self._entries.hide_real(old)
            if new.side is Side.PROTECTED and node.is_folder:
                self._entries.hide_real(new)
            if moved and (stat := new.home.stat_of(new_name)):
                self._tree.inodes.move(moved, new_parent, new_name)
                if identity(stat) != moved.identity:
                    self._tree.device.forget_attributes(moved.id)
                moved.side, moved.real, moved.identity = new.side, new.real, identity(stat)
                self._tree.changed(moved, stat)
            self._entries.note(new, old.path if old.real else None)

    def _move_real(self, old: Name, new: Name, flags: int) -> None:
        node = old.existing()[1]
        assert old.grant and new.grant
        if S_ISLNK(node.stat.st_mode) and any(map(self._tree.names.anchors_a_rule, (old.path, new.path))):
            raise ANCHOR
        version = None
        if node.is_folder:
            self._readability.check_folder(node, new.folder.inode, new.path)
        elif S_ISREG(node.stat.st_mode):
            self._readability.check_file(node, old.grant, new.grant)
            if self._is_readable_whole(node, old.grant):
                version = self._entries.before_leaving(old, old.grant, moving=True)
        with self._entries.giving_up(new):
            restored = self._restored(old, version, new)
            if node.is_folder:
                self._entries.clear_private(new)
            self._masked.originals.moved(old.rest, new.rest)
            self._tree.links.moved(node.stat.st_ino, new.rest)
            old.home.confirm()
            new.home.confirm()
            if restored and version and restored.returned != list(version.spans):
                self._put(new, restored, node.stat, flags)
                changes.remove(old.home, old.name)
            else:
                with self._versions.keeping_track(node):
                    changes.rename(old.home, old.name, new.home, new.name, flags)
        if node.is_folder and old.folder.own and old.folder.own.stat_of(old.name):
            changes.rename(old.folder.own, old.name, new.folder.side(real=False), new.name)
            with own_folder(new.folder.inode.top, new.rest) as own:
                if real := new.home.child(new.name):
                    with real:
                        self._publish(own, real, new.rest)

    def _move_across(self, old: Name, new: Name, flags: int) -> None:
        """One of the two is private, so the file is copied."""
        entry, node = old.existing()
        regular = S_ISREG(node.stat.st_mode)
        # A file that the sandbox has just made is nobody else's loss: `sed -i` saves its own `.env` that way.
        if old.real and not (regular and (new.side is Side.PROTECTED or self._versions.is_new(node.stat))):
            raise TO_DENIED
        if not regular or (node.stat.st_size > limits.EDIT_BYTES and not entry.real):
            raise error(errno.EXDEV)
        content: Iterator[bytes] = changes.pieces(node)
        if entry.real and old.grant and old.inode:
            if not self._is_readable_whole(node, old.grant):
                raise TO_DENIED
            content = iter([self._reading.whole(old.inode, node)])
        with self._entries.giving_up(new), self._entries.giving_up(old):
            if new.real and new.grant:
                text, held = b"".join(content), self._masked.held(new.rest)
                self._put(new, self._masked.restored(text, held, new.grant), node.stat, flags)
            else:
                changes.put(new.home, new.name, content, node.stat, flags).close()
            if old.real or not entry.real:
                changes.remove(old.home, old.name)
            if moved := old.inode:
                self._tree.inodes.unname(moved)  # It lives on, under the new name.

    def _restored(self, old: Name, version: Version | None, new: Name) -> Restored | None:
        """A file that takes the place of one with masked values, as an editor's temporary file does, gets them."""
        node = old.existing()[1]
        if not (version and version.readable and new.grant and node.stat.st_size <= limits.EDIT_BYTES):
            return None
        if not (held := self._masked.held(new.rest)):
            return None
        held = {**held, **self._masked.held(old.rest)}
        return self._masked.restored(
            overlaid(self._versions.verified(node, version), 0, version.spans), held, new.grant
        )

    def _put(self, new: Name, restored: Restored, like: os.stat_result, flags: int) -> None:
        if may_hold_stand_in(restored.data):
            self._masked.originals.suspect(new.rest)
        with changes.put(new.home, new.name, [restored.data], like, flags) as node:
            version = Version(stamp_of(node.stat), hashlib.sha256(restored.data), restored.returned, written=True)
            self._versions.put(node.stat, version)
        self._masked.originals.hold(new.rest, restored.returned, reader(restored.data))

    def _is_readable_whole(self, node: Node, grant: Grant) -> bool:
        return not (self._tree.links.bar(node, grant) or self._tree.is_capped(node.stat, grant))

    def _publish(self, own: Node, real: Node, rest: str) -> None:
        """After a folder's move: what was private at the old path and is not at the new one goes to the workspace."""
        for entry in list(own.entries()):
            if self._tree.names.ruling(join(real.path, entry.name)).side is Side.REAL and (
                node := own.child(entry.name)
            ):
                with node, suppress(FileExistsError):
                    if node.is_folder:
                        with real.child(entry.name) or changes.make(real, entry.name, node.stat.st_mode) as inner:
                            if inner.is_folder:
                                self._publish(node, inner, f"{rest}/{entry.name}")
                    elif S_ISREG(node.stat.st_mode):
                        self._masked.originals.suspect(f"{rest}/{entry.name}")
                        changes.put(real, entry.name, changes.pieces(node), node.stat, changes.NO_REPLACE).close()
                        changes.remove(own, entry.name)
