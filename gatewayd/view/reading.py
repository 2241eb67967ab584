"""The gate: no byte of a real file goes out before its version is scanned and on record (promises 3 and 8)."""

import errno
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gatewayd import limits
from gatewayd.access.asker import Attempt, Release
from gatewayd.access.authorize import Grant
from gatewayd.access.content import stamp_of
from gatewayd.access.shared import Stamp
from gatewayd.access.target import Target
from gatewayd.audit.state_key import keyed_digest
from gatewayd.audit.writer import AuditWriter
from gatewayd.cache import Cache
from gatewayd.errors import Changed, Reason, Refused
from gatewayd.fs.node import Node
from gatewayd.secrets.restore import Span
from gatewayd.text.decode import UTF8
from gatewayd.text.snapshot import Bytes, Snapshot, take
from gatewayd.view.clean import CleanFiles
from gatewayd.view.inodes import Inode
from gatewayd.view.tree import Tree
from gatewayd.view.versions import Version, Versions, overlaid


class _Released(NamedTuple):
    """A version that is on record. The kernel asks for a large one in many pieces."""

    stamp: Stamp
    snapshot: Snapshot
    end: int
    spans: Sequence[Span]

    def piece(self, source: Bytes, offset: int, size: int) -> bytes:
        size = min(size, self.end - offset)
        return overlaid(source.read(offset, size), offset, self.spans) if size > 0 else b""


class Gate:
    def __init__(self, tree: Tree, versions: Versions, audit: AuditWriter, folder: Path) -> None:
        self._tree, self._versions, self._audit, self._folder = tree, versions, audit, folder
        self.forget()

    def forget(self) -> None:
        """When the policy or the known values have changed."""
        self._released = Cache[_Released](16 * limits.MIB)
        self._clean = CleanFiles(self._folder / "clean", self._tree.asker)

    def whole(self, inode: Inode, node: Node) -> bytes:
        """For a private copy. That is read without a record, so it is made through the gate."""
        if node.stat.st_size > limits.EDIT_BYTES:
            raise OSError(errno.EFBIG, inode.name)
        data = self.read(inode, 0, limits.EDIT_BYTES)
        with self._versions.undisturbed(node):
            return data

    def read(self, inode: Inode, offset: int, size: int) -> bytes:
        with self._tree.pin(inode) as node:
            if not inode.real:
                return node.read_some(offset, size)
            grant, names = self._tree.grant(inode), self._tree.names
            try:
                data = self._again(inode, node, offset, size)
                data = self._first(inode, node, grant, offset, size) if data is None else data
            except Refused as refusal:
                if refusal.reason is Reason.AUDIT_UNAVAILABLE:
                    raise OSError(errno.EIO, refusal.message) from None
                self._tree.journal.tally.denied.add(inode.path)
                raise
            # The policy or the known values may have changed meanwhile, and so may the file's other names.
            if self._tree.names is not names or self._tree.links.bar(node, grant):
                self._released.drop(inode.id)
                raise Changed
            return data

    def _again(self, inode: Inode, node: Node, offset: int, size: int) -> bytes | None:
        """More of a version that is on record, also if the file has been appended to since."""
        if (released := self._released.get(inode.id)) is None:
            return None
        node.open()
        grown = node.stat.st_size > released.stamp[0] and offset > 0 and offset + size <= released.end
        if grown or released.stamp == stamp_of(node.stat):
            try:
                return released.piece(Bytes(released.snapshot, node.read), offset, size)
            except Changed:
                pass
        self._released.drop(inode.id)
        return None

    def _first(self, inode: Inode, node: Node, grant: Grant, offset: int, size: int) -> bytes:
        version = self._versions.of(node.stat)
        if version and version.written and version.readable:
            return self._written(inode, node, grant, version, offset, size)
        target, clean = self._versions.target(node, grant), self._clean
        with self._versions.aside(node), target:
            released, source, release = self._found_clean(target, node, clean) or self._scanned(target, node)
            data = released.piece(source, offset, size)
        if release.sha256 and not release.unmasked:
            clean.add(released.end, release.sha256, dependency=grant.dependency)
        self._record(inode, node, grant, (released.snapshot.digest, released.end, len(released.spans)), release)
        self._remember(inode, released, size)
        return data

    def _scanned(self, target: Target, node: Node) -> tuple[_Released, Bytes, Release]:
        content = target.content(binary=True, advise=False)
        spans = self._versions.hidden_in(content)[1] if content.masked else []
        released = _Released(stamp_of(node.stat), content.bytes.snapshot, content.end, spans)
        return released, content.bytes, content.release(content.end)

    def _found_clean(self, target: Target, node: Node, clean: CleanFiles) -> tuple[_Released, Bytes, Release] | None:
        size = node.stat.st_size
        if not clean.may_have(size) or size > target.grant.max_file_bytes:
            return None
        target.existing(advise=False)
        node.open()
        taken = take(node.read, size, UTF8, None, self._tree.asker.deadline)
        if not clean.has(taken.digest, dependency=target.grant.dependency):
            return None
        return (
            _Released(stamp_of(node.stat), taken, size, ()),
            Bytes(taken, node.read),
            Release(bytes=size, sha256=taken.digest),
        )

    def _written(self, inode: Inode, node: Node, grant: Grant, version: Version, offset: int, size: int) -> bytes:
        node.open()
        length, spans = node.stat.st_size, version.spans
        end = length if version.new else min(length, grant.max_file_bytes)
        digest = version.sha.hexdigest() if version.sha else None
        if digest is None:
            stop = max(offset, min(offset + size, end))
            first, pages = self._versions.around(node, version, offset, stop)
            data = overlaid(pages[offset - first : stop - first], offset, spans)
        else:
            with self._versions.aside(node):
                taken = take(node.read, length, UTF8, None, self._tree.asker.deadline)
            if taken.digest != digest:
                if version.stamp == stamp_of(node.stat):
                    self._versions.drop(node.stat)
                raise Changed
            released = _Released(stamp_of(node.stat), taken, end, spans)
            data = released.piece(Bytes(taken, node.read), offset, size)
        if spans:
            keyed = digest and keyed_digest(self._tree.asker.shared.digest_key, digest)
            release = Release(bytes=end, keyed_digest=keyed, masked=version.rules or None)
        else:
            release = Release(bytes=end, sha256=digest if end == length else None)
        # Reading back a file that is still being written, as a database is, takes one record and not one a page.
        self._record(inode, node, grant, version, release)
        if digest:
            self._remember(inode, released, size)
        return data

    def _record(self, inode: Inode, node: Node, grant: Grant, version: object, release: Release) -> None:
        if inode.recorded == version:
            return
        tree, stat = self._tree, node.stat
        attempt = Attempt("read", grant.shown, resolved_path=inode.path, device=stat.st_dev, inode=stat.st_ino)
        attempt.rule, attempt.host = grant.allowed_by, grant.host or None
        event = tree.asker.event(attempt, release)
        with tree.turns.aside():
            self._audit.append([event])
        inode.recorded = version
        tree.journal.tally.read.add(inode.path)
        if release.masked:
            tree.journal.tally.masked.add(inode.path)

    def _remember(self, inode: Inode, released: _Released, size: int) -> None:
        if released.end > size:
            weight = 500 + 250 * len(released.snapshot.blocks) + 150 * len(released.spans)
            self._released.put(inode.id, released, weight)
