"""Changing a file's bytes, mode and times (promises 8 and 9).

A write to a path that holds no masked value goes straight to the disk; `masked` takes the others. No change passes
through someone else's hard link, or reaches a protected file: a copy takes its place first.
"""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from stat import S_IMODE, S_ISREG

from gatewayd import limits
from gatewayd.access.authorize import Grant
from gatewayd.access.content import holds_credential
from gatewayd.errors import Changed
from gatewayd.fs import changes
from gatewayd.fs.node import Node
from gatewayd.secrets.findings import STRETCH
from gatewayd.view.databases import Databases
from gatewayd.view.inodes import Inode, Side, identity, stale
from gatewayd.view.masked import TOO_LARGE, MaskedFiles, last_stretches
from gatewayd.view.originals import may_hold_stand_in
from gatewayd.view.readability import Readability, searchable
from gatewayd.view.reading import Gate
from gatewayd.view.tree import Tree, refusal
from gatewayd.view.versions import SMALL_BYTES, Version, Versions

Time = tuple[int, int]

CAPPED = refusal("limits.max_file_bytes", "A file over its cap is read-only.")
_LINKED = refusal("hard-link", "A change does not pass through a hard link that someone else made.")
_PROTECTED = refusal("sandbox.protect", "This stays as it is.")
_SETTLING_BYTES = 16 * limits.KIB
"""The rest of a stand-in, and what shows it to be a credential, come within so much after its start."""


class Writing:
    def __init__(
        self, tree: Tree, versions: Versions, reading: Gate, masked: MaskedFiles, databases: Databases
    ) -> None:
        self._tree, self._versions, self._reading = tree, versions, reading
        self._masked, self._databases = masked, databases

    def write(self, inode: Inode, offset: int, data: bytes, *, append: bool) -> None:
        with self._changeable(inode) as node:
            if append and offset != node.stat.st_size:
                offset = node.stat.st_size
                self._tree.device.forget_attributes(inode.id)
            if not inode.real:
                _write(node, offset, data, append)
            elif append and node.stat.st_size > STRETCH and self._versions.outdated(node.stat):
                self._append_beside_others(inode, node, data)
            else:
                try:
                    self._write_real(inode, node, offset, data, append)
                except Changed:
                    if not append:
                        raise
                    self._append_beside_others(inode, node, data)

    def truncate(self, inode: Inode, size: int) -> None:
        with self._changeable(inode, emptied=not size) as node:
            if not inode.real:
                _truncate(node, size)
                return
            grant, version = self._tree.grant(inode), self._version(inode, node)
            if not size:
                self._masked.keep_original(inode.rest, node, version)
                _truncate(node, 0)
                self._versions.emptied(node.stat_now(), new=version.new)
            elif not version.readable:
                raise holds_credential()
            elif not version.spans:
                self._resize(node, version, size)
            elif size > limits.EDIT_BYTES:
                raise TOO_LARGE
            else:
                self._masked.edit(inode.rest, node, grant, version, lambda old: old[:size].ljust(size, b"\0"))

    def set_attributes(self, inode: Inode, mode: int | None, times: tuple[Time, Time] | None) -> os.stat_result:
        """`times` are those of the last access and the last change."""
        # `tar x` and `cp -a` set these on every folder that they pass, and must not fail on one that stays as it is.
        stays = inode.real and inode.side is not Side.REAL and not S_ISREG(inode.identity[2])
        if stays or not times:
            with self._tree.pin(inode) as node:
                if stays or mode is None or S_IMODE(node.stat.st_mode) == S_IMODE(mode):
                    return node.stat
        with self._changeable(inode) as node, self._versions.keeping_track(node):
            if times:
                changes.set_times(node, *times)
            if mode is not None:
                if inode.real and node.is_folder and not searchable(mode):
                    with self._tree.turns.frozen():
                        Readability(self._tree, self._versions).check_closing(node)
                changes.set_mode(node, mode)
        return node.stat

    def _version(self, inode: Inode, node: Node, *, heed_locks: bool = True) -> Version:
        known = self._versions.of(node.stat)
        if heed_locks and inode.parent:
            self._databases.before_change(inode.parent, inode.name, node, first=not (known and known.written))
        return known or self._versions.before_change(node, self._tree.grant(inode))

    def _write_real(self, inode: Inode, node: Node, offset: int, data: bytes, append: bool) -> None:
        version = self._version(inode, node, heed_locks=not append)
        size, end = node.stat.st_size, offset + len(data)
        if not version.readable:
            raise holds_credential()
        held = self._masked.held(inode.rest)
        if may_hold_stand_in(version.tail + data, held):
            self._masked.originals.suspect(inode.rest)
            version.unsettled_until = end + _SETTLING_BYTES

        def change(old: bytes, start: int = 0) -> bytes:
            return old[: offset - start].ljust(offset - start, b"\0") + data + old[end - start :]

        if not self._is_harmless(inode, node, version, offset, data, bool(held)):
            if end > limits.EDIT_BYTES:
                raise TOO_LARGE
            self._masked.edit(inode.rest, node, self._tree.grant(inode), version, change)
        else:
            if version.sha and offset == size:
                _write(node, offset, data, append)
                version.sha.update(data)
            elif version.sha and max(size, end) <= SMALL_BYTES:
                new = change(self._versions.verified(node, version))
                _write(node, offset, data, append)
                version.sha = hashlib.sha256(new)
            else:
                first, old = self._versions.around(node, version, offset, end)
                _write(node, offset, data, append)
                version.pages.note(first, change(old, first))
            self._versions.wrote(node, version, max(size, end))
        version.tail = (version.tail + data[-8:])[-8:]

    def _resize(self, node: Node, version: Version, size: int) -> None:
        if version.sha and max(size, node.stat.st_size) <= SMALL_BYTES:
            kept = self._versions.verified(node, version)[:size].ljust(size, b"\0")
            _truncate(node, size)
            version.sha = hashlib.sha256(kept)
        else:
            first, old = self._versions.around(node, version, size, size)
            _truncate(node, size)
            if size < node.stat.st_size:
                version.pages.forget_from(first)
                version.pages.note(first, old[: size - first])
        self._versions.wrote(node, version, size)

    def _is_harmless(self, inode: Inode, node: Node, version: Version, offset: int, data: bytes, holds: bool) -> bool:
        """Whether a write can neither uncover a value, nor lose one, nor bring one back."""
        size = node.stat.st_size
        too_large = max(size, offset + len(data)) > limits.EDIT_BYTES
        if not version.spans and (too_large or not holds):
            return True
        if offset != size or size < SMALL_BYTES or (offset < version.unsettled_until and not too_large):
            return False
        # An append to a large file, such as a log.
        if not version.spans or version.spans[-1].end <= last_stretches(size) * STRETCH:
            return True
        return not self._masked.append_uncovers(node, self._tree.grant(inode), data)

    def _append_beside_others(self, inode: Inode, node: Node, data: bytes) -> None:
        """A file that is growing outside too is never the same for long enough to be known whole."""
        node.stat = node.confirm()
        if self._masked.append_uncovers(node, self._tree.grant(inode), data):
            raise holds_credential()
        if may_hold_stand_in(data):
            self._masked.originals.suspect(inode.rest)
        _write(node, 0, data, append=True)

    @contextmanager
    def _changeable(self, inode: Inode, *, emptied: bool = False) -> Iterator[Node]:
        """The file to change: if need be, a copy that has taken its place."""
        tree = self._tree
        if inode.top.read_only:
            raise OSError(errno.EROFS, inode.name)
        node = tree.pin(inode)
        try:
            if inode.real and inode.parent:
                grant = tree.grant(inode) if inode.side is not Side.PASSAGE else None
                if grant is None or (inode.side is Side.PROTECTED and not S_ISREG(node.stat.st_mode)):
                    raise _PROTECTED
                if tree.is_capped(node.stat, grant):
                    raise CAPPED
                linked = not tree.links.accounts_for(node) if inode.removed else tree.links.foreign(node)
                if inode.side is Side.PROTECTED or linked:
                    node, shared = self._copied(inode, node, grant, emptied), node
                    shared.close()
                elif not self._versions.of(node.stat):
                    node.confirm()  # Or it could be a link to anything, whose name went before its links were counted.
            yield node
            tree.changed(inode, node.stat_now())
            if inode.real and not inode.removed:
                tree.journal.changed("write", inode.path)
        finally:
            node.close()

    def _copied(self, inode: Inode, node: Node, grant: Grant, emptied: bool) -> Node:
        if inode.removed or not (inode.parent and S_ISREG(node.stat.st_mode)):
            raise _LINKED if inode.side is Side.REAL else stale()
        if self._tree.links.bar(node, grant):
            raise _LINKED
        real = inode.side is Side.REAL
        content = changes.pieces(node) if real else [] if emptied else [self._reading.whole(inode, node)]
        with self._tree.folder(inode.parent) as folder:
            node.confirm()
            copy = changes.put(folder.side(real=real), inode.name, content, node.stat)
        inode.real, inode.identity = real, identity(copy.stat)
        if not real:
            self._tree.journal.kept_private(inode.path)
        self._tree.device.forget_attributes(inode.id)
        return copy


def _write(node: Node, offset: int, data: bytes, append: bool) -> None:
    with changes.writing(node, append=append) as descriptor:
        changes.write(descriptor, data, offset)


def _truncate(node: Node, size: int) -> None:
    with changes.writing(node) as descriptor:
        changes.truncate(descriptor, size)
