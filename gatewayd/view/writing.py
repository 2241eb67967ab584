"""Changing a file's bytes, mode and times (promises 8 and 9).

A write to a path that holds no masked value goes straight to the disk. Any other is applied to the text that the
sandbox sees, and the values are then put back wherever a fresh scan would hide them again. The disk is changed in an
order in which no value is ever uncovered, whenever the process dies.
"""

import errno
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from stat import S_IMODE, S_ISREG

from gatewayd import limits
from gatewayd.access.authorize import Grant
from gatewayd.access.content import detection_for, holds_credential, stamp_of
from gatewayd.errors import Changed
from gatewayd.fs import changes
from gatewayd.fs.node import Node
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.findings import STRETCH, Scan, findings_in
from gatewayd.secrets.restore import Held, Restored, put_back
from gatewayd.text.decode import HEAD_BYTES, UTF8
from gatewayd.view.databases import Databases
from gatewayd.view.inodes import Inode, Side, identity, stale
from gatewayd.view.links import admits_links
from gatewayd.view.originals import Originals, may_hold_stand_in
from gatewayd.view.readability import Readability
from gatewayd.view.reading import Reading
from gatewayd.view.tree import Tree, refusal
from gatewayd.view.versions import QUICK_BYTES, Version, Versions, overlaid

Time = tuple[int, int]

_CAPPED = refusal("limits.max_file_bytes", "A file over its cap is read-only.")
_TOO_LARGE = refusal("limits.edit_bytes", "A masked file of this size can only be appended to, emptied or removed.")
_LINKED = refusal("hard-link", "A change does not pass through a hard link that someone else made.")


class Writing:
    def __init__(
        self,
        tree: Tree,
        versions: Versions,
        reading: Reading,
        originals: Originals,
        databases: Databases,
        held_in_history: Callable[[str], Mapping[bytes, Held]],
    ) -> None:
        self._tree, self._versions, self._reading = tree, versions, reading
        self._originals, self._databases, self._held_in_history = originals, databases, held_in_history

    def write(self, inode: Inode, offset: int, data: bytes, *, append: bool) -> None:
        with self._changeable(inode) as node:
            size = node.stat.st_size
            if append and offset != size:
                offset = size
                self._tree.device.forget_attributes(inode.id)
            if not inode.real:
                with changes.writing(node, append=append) as descriptor:
                    changes.write(descriptor, data, offset)
                return
            grant = self._tree.grant(inode)
            version = self.before_change(None if append else inode.parent, inode.name, node, grant)
            standing_in = may_hold_stand_in(version.tail + data)
            if standing_in:
                self._originals.suspect(inode.rest)
            if not version.readable:
                raise holds_credential()
            if version.spans and offset + len(data) > max(size + len(data), limits.EDIT_BYTES):
                raise _TOO_LARGE
            if self._is_harmless(inode, node, grant, version, offset, data, standing_in):
                self._pass_through(node, version, offset, data, append)
            else:
                end = offset + len(data)
                self._edit(
                    inode, node, grant, version, lambda old: old[:offset].ljust(offset, b"\0") + data + old[end:]
                )
            version.tail = (version.tail + data[-8:])[-8:]

    def truncate(self, inode: Inode, size: int) -> None:
        with self._changeable(inode, emptied=not size) as node:
            if inode.real:
                grant = self._tree.grant(inode)
                version = self.before_change(inode.parent, inode.name, node, grant)
                if size and not version.readable:
                    raise holds_credential()
                if size > limits.EDIT_BYTES and version.spans:
                    raise _TOO_LARGE
                if size and version.spans:
                    self._edit(inode, node, grant, version, lambda old: old[:size].ljust(size, b"\0"))
                    return
                self.keep_original(inode.rest, node, version)
            with changes.writing(node) as descriptor:
                changes.truncate(descriptor, size)
            if inode.real and size:
                self._pass_through(node, version, size, b"", append=False, resized=True)
            elif inode.real:
                self._versions.emptied(node.stat_now(), new=version.new)

    def set_attributes(self, inode: Inode, mode: int | None, times: tuple[Time, Time] | None) -> os.stat_result:
        """`times` are those of the last access and the last change."""
        if not times:
            with self._tree.pin(inode) as node:
                if mode is None or S_IMODE(node.stat.st_mode) == S_IMODE(mode):
                    return node.stat  # No cause for a copy.
        with self._changeable(inode) as node, self._versions.across(node):
            if times:
                changes.set_times(node, *times)
            if mode is not None:
                if inode.real and node.is_folder and mode & 0o500 != 0o500:
                    with self._tree.turns.frozen():
                        Readability(self._tree, self._versions).check_closing(node)
                changes.set_mode(node, mode)
        return node.stat

    def before_change(self, folder: Inode | None, name: str, node: Node, grant: Grant) -> Version:
        """Call it before a real file is written, replaced or removed. Without its `folder`, locks are not heeded."""
        known = self._versions.of(node.stat)
        if node.stat.st_size > grant.max_file_bytes and not (known and known.new):
            raise _CAPPED
        if folder:
            self._databases.before_change(folder, name, node, first=not (known and known.written))
        return known or self._versions.before_change(node, grant)

    def keep_original(self, rest: str, node: Node, version: Version) -> None:
        if not version.findings:
            return
        held = self._originals.held(rest)
        node.open()
        if not all(
            s.stand_in in held and held[s.stand_in].value == node.read(s.start, s.end - s.start) for s in version.spans
        ):
            with self._versions.aside(node):
                copy = self._originals.copy(rest, changes.pieces(node))
            self._originals.keep(rest, copy, version.findings)
            self._tree.turns.wait_to_change()
            if stamp_of(node.confirm()) != version.stamp:
                raise Changed
        version.findings = ()

    def held(self, rest: str) -> Mapping[bytes, Held]:
        """The values that may return to a path. What it holds on disk is among them once its original is kept."""
        kept = self._originals.held(rest)
        return {**history, **kept} if (history := self._held_in_history(rest)) else kept

    def restored(self, text: bytes, held: Mapping[bytes, Held], grant: Grant) -> Restored:
        asker = self._tree.asker

        def scan(data: bytes) -> Sequence[Finding]:
            binary = UTF8.unless_bom(data).is_binary(data[:HEAD_BYTES])
            if binary or grant.content != "mask" or len(data) > grant.max_file_bytes:
                return ()
            return findings_in(data, asker.shared.scanner, detection_for(asker, grant, binary=False), asker.deadline)

        return put_back(text, held, scan)

    def visible(self, node: Node, version: Version) -> bytes:
        """All of a real file that is not too large, as the sandbox sees it."""
        return overlaid(self._verified(node, version), 0, version.spans)

    def private_copy(self, inode: Inode, node: Node, grant: Grant) -> bytes:
        """A copy in the private folder is read without a record, so it is made through the gate."""
        if node.stat.st_size > min(grant.max_file_bytes, limits.EDIT_BYTES):
            raise _CAPPED
        data = self._reading.read(inode, 0, limits.EDIT_BYTES)
        self._tree.turns.wait_to_change()
        if stamp_of(node.confirm()) != stamp_of(node.stat):
            raise Changed
        return data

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
                    raise refusal("sandbox.protect", "This stays as it is.")
                if (
                    S_ISREG(node.stat.st_mode)
                    and node.stat.st_size > grant.max_file_bytes
                    and not tree.is_new(node.stat)
                ):
                    raise _CAPPED
                linked = not tree.links.accounts_for(node) if inode.removed else tree.links.foreign(node)
                if inode.side is Side.PROTECTED or linked:
                    node, shared = self._unshared(inode, node, grant, emptied), node
                    shared.close()
            yield node
            tree.changed(inode, node.stat_now())
            if inode.real and not inode.removed:
                tree.journal.changed("write", inode.path)
        finally:
            node.close()

    def _unshared(self, inode: Inode, node: Node, grant: Grant, emptied: bool) -> Node:
        if inode.removed or not (inode.parent and S_ISREG(node.stat.st_mode)):
            raise _LINKED if inode.side is Side.REAL else stale()
        if self._tree.links.foreign(node) and not admits_links(grant):
            raise _LINKED
        real = inode.side is Side.REAL
        content = changes.pieces(node) if real else [] if emptied else [self.private_copy(inode, node, grant)]
        with self._tree.folder(inode.parent) as folder:
            node.confirm()
            copy = changes.put(folder.side(real=real), inode.name, content, node.stat)
        inode.real, inode.identity = real, identity(copy.stat)
        if not real:
            self._tree.journal.kept_private(inode.path)
        self._tree.device.forget_attributes(inode.id)
        return copy

    def _is_harmless(
        self, inode: Inode, node: Node, grant: Grant, version: Version, offset: int, data: bytes, standing_in: bool
    ) -> bool:
        """Whether a write can neither uncover a value, nor lose one, nor bring one back."""
        size = node.stat.st_size
        if not version.spans and (not self.held(inode.rest) or max(size, offset + len(data)) > limits.EDIT_BYTES):
            return True
        if offset != size or size < STRETCH // 4 or (standing_in and size + len(data) <= limits.EDIT_BYTES):
            return False
        # An append to a large file, such as a log: only what was found near its end could be affected.
        start = max(0, size - limits.SCAN_MARGIN_BYTES) // STRETCH * STRETCH
        if not version.spans or version.spans[-1].end <= start:
            return True
        if size + len(data) > grant.max_file_bytes:
            return False
        asker, detection = self._tree.asker, detection_for(self._tree.asker, grant, binary=False)

        def found(more: bytes) -> set[tuple[int, int]]:
            def read(at: int, length: int) -> bytes:
                return node.read_some(at, min(length, size - at)) + more[max(0, at - size) : max(0, at + length - size)]

            scan = Scan(asker.shared.scanner, detection, read, size + len(more), asker.deadline)
            return {each[:2] for each in scan.from_stretch(start // STRETCH)}

        with self._tree.turns.aside():
            after = found(data)
            harmless = {span[:2] for span in version.spans if span.end > start} <= after or found(b"") <= after
        self._tree.turns.wait_to_change()
        if stamp_of(node.confirm()) != version.stamp:
            raise Changed
        return harmless

    def _pass_through(
        self, node: Node, version: Version, offset: int, data: bytes, append: bool, resized: bool = False
    ) -> None:
        size, sha = node.stat.st_size, None
        final = offset if resized else max(size, offset + len(data))
        if version.sha and offset == size:
            (sha := version.sha.copy()).update(data)
        elif version.sha and max(size, final) <= 2 * QUICK_BYTES and not resized:
            old = self._verified(node, version)
            sha = hashlib.sha256(old[:offset].ljust(offset, b"\0") + data + old[offset + len(data) :])
        if not resized:
            with changes.writing(node, append=append) as descriptor:
                changes.write(descriptor, data, offset)
        version.sha, version.written = sha, True
        if (now := node.stat_now()).st_size == final:
            self._versions.put(now, version)

    def _edit(self, inode: Inode, node: Node, grant: Grant, version: Version, change: Callable[[bytes], bytes]) -> None:
        if node.stat.st_size > limits.EDIT_BYTES:
            raise _TOO_LARGE
        self.keep_original(inode.rest, node, version)
        old, held = self._verified(node, version), self.held(inode.rest)
        text = change(overlaid(old, 0, version.spans))
        with self._versions.aside(node):
            new, returned, _ = restored = self.restored(text, held, grant)
        self._tree.turns.wait_to_change()
        if stamp_of(node.confirm()) != version.stamp:
            raise Changed
        leaving = sorted(set(version.spans) - set(returned))
        if leaving:
            self._originals.suspect(inode.rest)
        with changes.writing(node) as descriptor:
            # First the values that may not stay become stand-ins, then the text changes, and then the others return.
            hidden = overlaid(old, 0, leaving)
            between = overlaid(new, 0, sorted(set(returned) - set(version.spans)))
            _patch(descriptor, old, hidden)
            _patch(descriptor, hidden, between)
            if len(new) < len(old):
                changes.truncate(descriptor, len(new))
            _patch(descriptor, between, new)
            if old == new:
                changes.set_times(node, changes.UNCHANGED, changes.NOW)
        version.spans, version.sha, version.written = returned, hashlib.sha256(new), True
        self._versions.put(node.stat_now(), version)
        self._originals.returned(inode.rest, restored)

    def _verified(self, node: Node, version: Version) -> bytes:
        data = b"".join(changes.pieces(node))
        if version.sha and hashlib.sha256(data).digest() != version.sha.digest():
            self._versions.drop(node.stat)
            raise Changed
        return data


def _patch(descriptor: int, old: bytes, new: bytes) -> None:
    """Write, at once, the stretch in which two versions differ."""
    start = _alike(old, new)
    end = len(new) - (_alike(old[: len(new)][::-1], new[::-1]) if len(old) >= len(new) else 0)
    changes.write(descriptor, new[start:end], start)


def _alike(one: bytes, other: bytes) -> int:
    """How many bytes they start with in common."""
    size = min(len(one), len(other))
    differences = int.from_bytes(one[:size]) ^ int.from_bytes(other[:size])
    return size - (differences.bit_length() + 7) // 8
